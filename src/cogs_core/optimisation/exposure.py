"""A keyframe's affine exposure model: `exp(log gain) * colour + offset`, for each channel."""

import torch
from torch import Tensor

from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import Rendering

# An exposure is a row of six numbers; zeros change nothing.
LOG_GAIN = slice(0, 3)
OFFSET = slice(3, 6)
EXPOSURE_SIZE = 6

_MIN_SHARE = 0.02  # of the image that a gain must be measured on


def expose(color: Tensor, exposure: Tensor) -> Tensor:
    """Apply an exposure to colour [3, H, W]."""
    return color * exposure[LOG_GAIN, None, None].exp() + exposure[OFFSET, None, None]


def match_exposure(image: Rendering, view: View, where: Tensor) -> Tensor:
    """Return the exposure [6] that makes a render as bright as the view, within `where` [H, W].

    If too few pixels can be compared, it is the identity.
    """
    color, alpha, photo, where = (
        x[..., ::4, ::4] for x in (image.color, image.alpha, view.color, where)
    )
    where = where & (photo.amax(dim=0) < 250)
    if where.float().mean() < _MIN_SHARE:
        return torch.zeros(EXPOSURE_SIZE)
    drawn = (color / alpha.clamp(min=0.1))[:, where].mean(dim=1)
    gain = (photo[:, where].float().mean(dim=1) / 255 + 0.01) / (drawn + 0.01)
    return torch.cat([gain.log(), torch.zeros_like(gain)]).cpu()


def recolor(colors: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Return the colours [N, 3] that look under exposure `new` as `colors` did under `old`."""
    return (colors * old[LOG_GAIN].exp() + old[OFFSET] - new[OFFSET]) / new[LOG_GAIN].exp()


def recentre(colors: Tensor, exposures: Tensor, mean: Tensor) -> None:
    """Move the exposure `mean` out of `exposures` [..., 6] and into `colors` [N, 3], in place."""
    colors[:] = recolor(colors, mean, torch.zeros_like(mean))
    exposures[..., LOG_GAIN] -= mean[LOG_GAIN]
    exposures[..., OFFSET] -= mean[OFFSET] * exposures[..., LOG_GAIN].exp()
