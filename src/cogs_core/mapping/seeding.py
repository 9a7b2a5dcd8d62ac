"""New Gaussians from a keyframe's pixels, where the scene does not explain them yet."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from cogs_core.arrays import Float32
from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION, Gaussians
from cogs_core.mapping.exposure import LOG_GAIN, OFFSET
from cogs_core.mapping.view import View
from cogs_core.rendering.conventions import ALPHA, DEPTH

_COVERED = 0.7  # alpha
_BEHIND = 0.05  # relative depth by which a render must miss the measured surface
_SCALE = 0.6  # standard deviation over spacing
_LOGIT_OPACITY = 1.5
_FALLBACK_DEPTH = 3.0  # metres, for a view that has none at all


def unexplained(image: Tensor, view: View) -> Tensor:
    """Return where [H, W] a render is empty, or lies behind what the camera measured."""
    behind = image[DEPTH] > (1 + _BEHIND) * image[ALPHA] * view.depth
    return view.visible & ((image[ALPHA] < _COVERED) | (behind & (view.depth > 0)))


def seed(
    view: View, exposure: Tensor, where: Tensor, spacing: int, depth: Tensor | None = None
) -> Gaussians:
    """Put a round Gaussian on every `spacing`th pixel of `where` [H, W], in the view's frame."""
    grid = np.s_[spacing // 2 :: spacing, spacing // 2 :: spacing]
    rows, columns = np.nonzero(where[grid].cpu().numpy())
    z = _fill_holes((view.depth if depth is None else depth)[grid].cpu().numpy())[rows, columns]
    u, v = columns * spacing + spacing // 2, rows * spacing + spacing // 2
    window = (spacing | 1,) * 2
    photo = np.stack([cv2.blur(plane, window)[v, u] for plane in view.color.cpu().numpy()], axis=1)
    gains = exposure.cpu().numpy()

    gaussians = np.zeros((len(z), COLUMNS), np.float32)
    gaussians[:, MEAN] = view.camera.unproject(u, v, z)
    gaussians[:, LOG_SCALE] = np.log(_SCALE * spacing * z / view.camera.fx)[:, None]
    gaussians[:, ROTATION.start] = 1
    gaussians[:, LOGIT_OPACITY] = _LOGIT_OPACITY
    gaussians[:, COLOR] = (photo / 255 - gains[OFFSET]) / np.exp(gains[LOG_GAIN])
    return gaussians


def _fill_holes(depth: Float32) -> Float32:
    """Give pixels without depth that of the nearest one with it."""
    if not depth.any():
        return np.full_like(depth, _FALLBACK_DEPTH)
    rows, columns = distance_transform_edt(depth == 0, return_distances=False, return_indices=True)
    return np.asarray(depth[rows, columns])
