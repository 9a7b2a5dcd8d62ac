"""The directions in which a view cannot tell that the camera moved, as along a blank wall.

The alignment's own information does not show them, since it takes sensor noise for texture.
"""

import numpy as np

from cogs_core.arrays import Float32, Float64
from cogs_core.geometry.camera import Intrinsics
from cogs_core.kernels.compiling import kernel
from cogs_core.kernels.vectors import dot, scale
from cogs_core.registration.pyramid import GRADIENT, INVERSE_DEPTH, NORMAL, Pyramid

_LEVEL = 2
_TEXTURE = 0.004  # intensity gradient, per pixel of the level, that noise does not reach
_ACROSS = 0.4  # cosine between a direction and the normal of a face or an edge that resists it
_ENOUGH = 0.002  # share of the image that must resist


def degenerate_directions(pyramid: Pyramid) -> Float64:
    """Return unit vectors [0 to 3, 3] in the camera frame."""
    camera, pixels = pyramid.levels[_LEVEL]
    holds = _holds(pixels, camera.intrinsics)
    axes = np.linalg.eigh(holds.T @ holds).eigenvectors.T
    resisting = (abs(axes @ holds.T) > _ACROSS).sum(axis=1)
    return np.asarray(axes[resisting < _ENOUGH * camera.width * camera.height])


@kernel
def _holds(pixels: Float32, intrinsics: Intrinsics) -> Float64:
    """Return the directions [N, 3] in which each pixel's face, and its edge, resist motion."""
    fx, fy, cx, cy = intrinsics
    holds, count = np.empty((2 * pixels.shape[0] * pixels.shape[1], 3)), 0
    for v in range(pixels.shape[0]):
        for u in range(pixels.shape[1]):
            pixel = pixels[v, u]
            if np.isnan(pixel[INVERSE_DEPTH]):
                continue
            if not np.isnan(pixel[NORMAL]):
                holds[count] = pixel[NORMAL], pixel[NORMAL + 1], pixel[NORMAL + 2]
                count += 1
            du, dv = pixel[GRADIENT], pixel[GRADIENT + 1]
            if du * du + dv * dv > _TEXTURE**2:
                slope = fx * du, fy * dv, -du * (u - cx) - dv * (v - cy)
                holds[count] = scale(slope, dot(slope, slope) ** -0.5)
                count += 1
    return holds[:count]
