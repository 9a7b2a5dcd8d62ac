"""One gradient step of a scene against one of its keyframes."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cogs_core.gaussians import BRIGHTEST, Gaussians, per_column
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.adam import GaussianAdam, RowAdam
from cogs_core.optimisation.loss import BLOCK
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement

RATES = per_column(mean=5e-4, log_scale=0.15, rotation=0.08, logit_opacity=0.25, color=2e-2)
_DECAY = 1.5e-4
EXPOSURE_RATES = [5e-3] * 3 + [1e-3] * 3
_LOWER = per_column(
    mean=-math.inf, log_scale=math.log(1e-4), rotation=-math.inf, logit_opacity=-7, color=0
)
_UPPER = per_column(
    mean=math.inf, log_scale=math.log(0.5), rotation=math.inf, logit_opacity=7, color=BRIGHTEST
)


class Gradient(NamedTuple):
    """One view's loss, and its gradients."""

    loss: Tensor  # [1]
    rows: Tensor  # [V]: the Gaussians in view
    d_gaussians: Tensor  # [V, COLUMNS]
    d_exposure: Tensor  # [1, 6]
    d_poses: Tensor  # [K, 4, 4], by the entries of `camera_from_anchors`


class Optimiser:
    """Optimises Gaussians and exposures. Pose gradients are returned for the caller to apply."""

    def __init__(self, scene: Scene, settings: Refinement, rng: np.random.Generator) -> None:
        self._scene, self._settings, self._rng = scene, settings, rng
        self._gaussians = GaussianAdam(scene.gaussians, _LOWER, _UPPER, _DECAY)
        self._exposures = RowAdam(scene.exposures)
        self._rates = scene.gaussians.new_tensor(RATES)
        self._exposure_rates = scene.gaussians.new_tensor(EXPOSURE_RATES)

    def gradient(
        self, keyframe: int, view: View, world_from_camera: Pose
    ) -> tuple[Gradient, Rendering]:
        """Compare the scene with a keyframe's view. Also return the render."""
        scene, back_end = self._scene, self._scene.back_end
        rows, (gaussians, anchors, relative) = scene.visible(
            world_from_camera, view.camera, view.occlusion_depth
        )
        free = [tensor.requires_grad_() for tensor in (gaussians, relative)]
        image = back_end.render(gaussians, anchors, relative, view.camera)
        left, top = self._rng.integers(BLOCK, size=2).tolist()
        loss = back_end.loss(image, scene.exposures[keyframe], view, self._settings, (left, top))
        d_gaussians, d_poses = torch.autograd.grad(image.planes, free, loss.d_image.planes)
        found = loss.value[None], rows, d_gaussians, loss.d_exposure[None], d_poses
        return Gradient(*found), image.detach()

    def descend(self, keyframe: int, gradient: Gradient, rate_scale: float) -> None:
        """Take a step, with the learning rates scaled by `rate_scale`."""
        scene, row = self._scene, gradient.rows.new_full([1], keyframe)
        rates = rate_scale * self._rates
        scene.back_end.adam_step(
            self._gaussians, scene.gaussians, gradient.rows, gradient.d_gaussians, rates
        )
        scene.back_end.adam_step(
            self._exposures,
            scene.exposures,
            row,
            gradient.d_exposure,
            rate_scale * self._exposure_rates,
        )

    def prune_and_add(self, kept: Tensor, added: dict[int, Gaussians]) -> None:
        """Keep some rows of the scene's Gaussians and add others, keeping Adam's state."""
        self._scene.keep(kept)
        self._scene.add_gaussians(added)
        self._gaussians.rearrange(kept, len(self._scene.gaussians) - len(kept))

    def follow_scene(self) -> None:
        """Give a fresh state to the keyframes and Gaussians that were appended to the scene."""
        scene = self._scene
        for adam, table in (self._gaussians, scene.gaussians), (self._exposures, scene.exposures):
            adam.rearrange(slice(None), len(table) - len(adam.counts))
