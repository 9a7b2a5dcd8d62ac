"""The paper's joint refinement, and its ablations, as one loop."""

from collections.abc import Callable

import numpy as np
import torch

from cogs_core import poses
from cogs_core.gaussians import Gaussians, transform_gaussians
from cogs_core.mapping.optimiser import Optimiser, Step
from cogs_core.mapping.scene import Scene
from cogs_core.mapping.view import View
from cogs_core.settings import Refinement
from cogs_server.refinement.detail import missing_detail, supported, unfaded
from cogs_server.refinement.fusion import centre_exposures
from cogs_server.refinement.pose_optimiser import PoseOptimiser

_STEPS = {"fast": (200, 5), "normal": (1000, 12), "best": (4000, 100)}  # in all, and per keyframe
_FINAL_PACE = 0.03  # of the learning rates
_DETAIL_AT = 0.1, 0.25, 0.4  # shares of the steps
_SWEEP_AT = 0.0, 0.5  # the same, at which floaters are dropped
# Gaussians for each pixel of a keyframe: added at a time, and in the map before adding stops.
_GROWTH, _CROWDED = 0.005, 0.04


def planned_steps(settings: Refinement, keyframes: int) -> int:
    if settings.mode == "none" or keyframes == 0:
        return 0
    # A large map has many keyframes to share the work on each surface; a scrap has few surfaces.
    base, per_keyframe = _STEPS[settings.effort]
    return settings.steps or min(base + per_keyframe * keyframes, 8 * per_keyframe * keyframes)


class Refiner:
    """Minimises all keyframes' rendering loss over a scene's Gaussians, exposures and poses."""

    def __init__(
        self,
        scene: Scene,
        view_of: Callable[[int], View],
        cameras: PoseOptimiser,
        settings: Refinement,
        rng: np.random.Generator,
    ) -> None:
        self._scene, self._view_of, self._mode, self._rng = scene, view_of, settings.mode, rng
        self._map, self._cameras = Optimiser(scene, settings, rng), cameras
        self._planned, self._taken = planned_steps(settings, len(scene.exposures)), 0
        self._round: list[int] = []  # keyframes still to be visited
        self._detail_at, self._sweep_at = list(_DETAIL_AT), list(_SWEEP_AT)
        self._detail: dict[int, Gaussians] | None = None  # gathered over one round

    def step(self) -> None:
        progress = self._taken / self._planned
        if not self._round:
            self._begin_round(progress)
        keyframe, pace = self._round.pop(), _FINAL_PACE**progress
        view, pose = self._view_of(keyframe), self._cameras.world_from_cameras[keyframe]
        step = self._map.step(keyframe, view, pose, pace)
        if self._detail is not None:
            self._detail[keyframe] = self._find_detail(keyframe, view, step)
        if self._mode != "map-only":
            self._move_poses(keyframe, step, pace)
        self._taken += 1

    def snapshot(self) -> Scene:
        """Return the map as it stands, with its anchors at the refined poses."""
        scene = self._scene.subset(unfaded(self._scene.gaussians))
        scene.move_anchors(self._cameras.world_from_cameras)
        centre_exposures(scene)
        return scene

    def _move_poses(self, keyframe: int, step: Step, pace: float) -> None:
        # Pose-dependent Gaussians ride on their anchors, so a view pulls on every keyframe that it
        # draws from. In `world` mode they stay put, and it pulls only on itself.
        d_poses = step.d_anchors if self._mode == "pd" else step.d_anchors.zero_()
        d_poses[keyframe] += step.d_camera
        self._cameras.step(d_poses.cpu().numpy(), pace)
        if self._mode == "pd":
            self._scene.world_from_anchors = self._cameras.world_from_cameras

    def _begin_round(self, progress: float) -> None:
        scene = self._scene
        kept = unfaded(scene.gaussians)
        if self._sweep_at and progress >= self._sweep_at[0]:
            kept = kept[torch.isin(kept, supported(scene, self._view_of))]
            self._sweep_at.pop(0)
        self._map.reshape(kept, self._detail or {})
        self._detail = {} if self._detail_at and progress >= self._detail_at[0] else None
        self._detail_at = [share for share in self._detail_at if share > progress]
        self._round = self._rng.permutation(len(self._scene.exposures)).tolist()

    def _find_detail(self, keyframe: int, view: View, step: Step) -> Gaussians:
        scene, pixels = self._scene, view.depth.numel()
        crowded = len(scene.gaussians) > _CROWDED * pixels * len(scene.exposures)
        count = 0 if crowded else int(_GROWTH * pixels)
        detail = missing_detail(step.image, view, scene.exposures[keyframe], count, self._rng)
        pose = self._cameras.world_from_cameras[keyframe]
        return transform_gaussians(poses.invert(scene.world_from_anchors[keyframe]) @ pose, detail)
