"""Adding Gaussians where the map still misses a keyframe, and dropping those that have faded."""

import numpy as np
import torch
from torch import Tensor

from cogs_core.gaussians import LOGIT_OPACITY, Gaussians
from cogs_core.mapping.exposure import expose
from cogs_core.mapping.seeding import seed, unexplained
from cogs_core.mapping.view import View
from cogs_core.rendering.conventions import ALPHA, DEPTH, RGB

_FADED = -3.5  # logit of opacity
_SPACING = 2  # pixels
_SHARE = 0.02  # of a view's cells that get a Gaussian in one round
_LEAST_ERROR = 0.02
_SIZE, _OPACITY = 1.0, 0.0


def unfaded(gaussians: Tensor) -> Tensor:
    """Return the rows that still show."""
    return (gaussians[:, LOGIT_OPACITY] > _FADED).nonzero()[:, 0]


def missing_detail(image: Tensor, view: View, exposure: Tensor) -> Gaussians:
    """Return small Gaussians, in the view's frame, for the places that a render gets most wrong."""
    error = (expose(image[RGB], exposure).clamp(0, 1) - view.color / 255).abs().mean(dim=0)
    error = error * view.visible
    cells = error[_SPACING // 2 :: _SPACING, _SPACING // 2 :: _SPACING].flatten()
    threshold = (
        cells.topk(int(_SHARE * len(cells)) + 1, sorted=False).values.min().clamp(min=_LEAST_ERROR)
    )
    # On the map's own surface if it has one, which is less noisy than one view's depth.
    depth = torch.where(
        unexplained(image, view), view.depth, 0.995 * image[DEPTH] / image[ALPHA].clamp(min=0.1)
    )
    added = seed(view, exposure, error > threshold, _SPACING, depth)
    added[:, LOGIT_OPACITY] = _OPACITY
    added[:, 3:6] += np.log(_SIZE)
    return added
