"""Densifying where a render differs from its keyframe, and choosing the Gaussians to prune."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from cogs_core.gaussians import FADED, LOGIT_OPACITY, Gaussians
from cogs_core.optimisation.exposure import expose
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.seeding import seed, unexplained
from cogs_core.optimisation.view import View
from cogs_core.optimisation.visibility import classify_visibility
from cogs_core.rendering.outputs import Rendering

_SPACING = 2  # pixels
_MIN_ERROR = 0.01
_LOGIT_OPACITY = -1.0


def unfaded(gaussians: Tensor) -> Tensor:
    """Return the rows that still show."""
    return (gaussians[:, LOGIT_OPACITY] > FADED).nonzero()[:, 0]


def visibility_votes(
    scene: Scene, keyframes: Iterable[int], view_of: Callable[[int], View]
) -> Tensor:
    """Count for each row [N] the keyframes that observe it, less those that see through it."""
    votes = torch.zeros_like(scene.anchors)
    for keyframe in keyframes:
        seen = classify_visibility(scene, view_of(keyframe), scene.world_from_anchors[keyframe])
        votes[seen.on_surface] += 1
        votes[seen.floating] -= 1
    return votes


def densify(
    image: Rendering, view: View, exposure: Tensor, count: int, rng: np.random.Generator
) -> Gaussians:
    """Return about `count` small Gaussians, in the view's frame, where a render is most wrong."""
    error = (expose(image.color, exposure).clamp(0, 1) - view.color / 255).abs().mean(dim=0)
    weights = error * (view.visible & (error > _MIN_ERROR))
    # Sampled in proportion to the error; overlapping views would all pick the same maxima.
    uniform = torch.from_numpy(rng.random(weights.shape, np.float32)).to(weights.device)
    chosen = uniform * weights.sum() < weights * count * _SPACING**2
    # Seed just in front of the rendered surface, if any: it is less noisy than one view's depth.
    surface = 0.995 * image.accumulated_depth / image.alpha.clamp(min=0.1)
    added = seed(
        view,
        exposure,
        chosen,
        _SPACING,
        view.dense_depth().where(unexplained(image, view), surface),
    )
    added[:, LOGIT_OPACITY] = _LOGIT_OPACITY
    return added
