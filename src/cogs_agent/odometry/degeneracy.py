"""Degenerate directions: translations that a view does not constrain, as along a blank wall.

The alignment's information matrix does not reveal them, since it counts sensor noise as texture.
"""

import numpy as np

from cogs_core.arrays import Float32, Float64
from cogs_core.geometry.camera import Intrinsics
from cogs_core.kernels.compiling import kernel
from cogs_core.kernels.vectors import dot, scale
from cogs_core.registration.pyramid import GRADIENT, INVERSE_DEPTH, NORMAL, Pyramid

_LEVEL = 2
_MIN_GRADIENT = 0.004  # intensity gradient, per pixel of the level, above sensor noise
_MIN_COSINE = 0.4  # between a direction and a surface or edge normal that constrains it
_MIN_SUPPORT = 0.002  # share of the image that must constrain a direction


def degenerate_directions(pyramid: Pyramid) -> Float64:
    """Return unit vectors [0 to 3, 3] in the camera frame."""
    camera, pixels = pyramid.levels[_LEVEL]
    constraints = _constraints(pixels, camera.intrinsics)
    axes = np.linalg.eigh(constraints.T @ constraints).eigenvectors.T
    support = (abs(axes @ constraints.T) > _MIN_COSINE).sum(axis=1)
    return np.asarray(axes[support < _MIN_SUPPORT * camera.width * camera.height])


@kernel
def _constraints(pixels: Float32, intrinsics: Intrinsics) -> Float64:
    """Return the directions [N, 3] that each pixel constrains, by its normal and its gradient."""
    fx, fy, cx, cy = intrinsics
    constraints, count = np.empty((2 * pixels.shape[0] * pixels.shape[1], 3)), 0
    for v in range(pixels.shape[0]):
        for u in range(pixels.shape[1]):
            pixel = pixels[v, u]
            if np.isnan(pixel[INVERSE_DEPTH]):
                continue
            if not np.isnan(pixel[NORMAL]):
                constraints[count] = pixel[NORMAL], pixel[NORMAL + 1], pixel[NORMAL + 2]
                count += 1
            du, dv = pixel[GRADIENT], pixel[GRADIENT + 1]
            if du * du + dv * dv > _MIN_GRADIENT**2:
                slope = fx * du, fy * dv, -du * (u - cx) - dv * (v - cy)
                constraints[count] = scale(slope, dot(slope, slope) ** -0.5)
                count += 1
    return constraints[:count]
