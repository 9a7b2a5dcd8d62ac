"""A submap under construction: the Gaussians of a few consecutive keyframes."""

import numpy as np
import torch

from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import match_exposure
from cogs_core.optimisation.optimiser import Optimiser
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.seeding import replace_coarse, seed, unexplained
from cogs_core.optimisation.view import View
from cogs_core.settings import Settings
from cogs_core.wire.gaussian_codec import encode_gaussians
from cogs_core.wire.messages import Anchored, SegmentId, SubmapMessage


class Submap:
    def __init__(
        self, segment: SegmentId, number: int, settings: Settings, device: torch.device
    ) -> None:
        self.segment, self.number = segment, number
        self._settings = settings
        self._scene = Scene(device)
        self._keyframes: list[tuple[int, View]] = []
        self._rng = np.random.default_rng(number)
        self._steps_left = 0

    def __len__(self) -> int:
        return len(self._keyframes)

    def add_keyframe(self, number: int, view: View, segment_from_camera: Pose) -> None:
        """Seed Gaussians on whatever the keyframe sees that is new."""
        scene = self._scene
        image = replace_coarse(scene, view, segment_from_camera)
        missing = unexplained(image, view)
        exposure = match_exposure(image, view, view.visible & ~missing)
        spacing = self._settings.submaps.seed_spacing
        scene.add_keyframes(segment_from_camera[None], exposure[None])
        scene.add_gaussians({len(self): seed(view, exposure, missing, spacing)})
        self._keyframes.append((number, view))
        self._optimiser = Optimiser(scene, self._settings.refinement, self._rng)
        self._steps_left = self._settings.submaps.steps_per_keyframe

    def optimise(self) -> bool:
        """Take one step, if any is left, on the newest keyframe and a random one in turn."""
        if self._steps_left == 0:
            return False
        self._steps_left -= 1
        index = int(self._rng.integers(len(self))) if self._steps_left % 2 else len(self) - 1
        pose = self._scene.world_from_anchors[index]
        gradient, _ = self._optimiser.gradient(index, self._keyframes[index][1], pose)
        self._optimiser.descend(index, gradient, rate_scale=1.0)
        return True

    def message(self) -> SubmapMessage:
        exposures, blocks = self._scene.exposures.tolist(), self._scene.by_anchor()
        parts = [
            Anchored(number, exposure, encode_gaussians(block))
            for (number, _), exposure, block in zip(self._keyframes, exposures, blocks, strict=True)
        ]
        return SubmapMessage(self.segment, self.number, parts)
