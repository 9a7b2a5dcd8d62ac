"""Triangle meshes, and the rasteriser that serves both images and shadow maps."""

from collections.abc import Iterable

import numpy as np

from cogs_core.arrays import Array, Float32, Float64
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose, invert
from cogs_core.kernels.compiling import inline, kernel

_SEAM = 1e-6  # pixels by which triangles overlap, so that rounding opens no cracks


def triangulate(grids: Iterable[Array]) -> Float64:
    """Cut grids [R, C, D] of vertex values into triangles [T, 3, D]."""
    triangles = []
    for grid in grids:
        a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
        triangles.append(np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, grid.shape[-1]))
    return np.concatenate(triangles)


def projection(camera: Camera, world_from_camera: Pose) -> Float64:
    """Return the matrix [3, 4] that takes world points to (u * depth, v * depth, depth)."""
    return np.asarray(camera.matrix @ invert(world_from_camera)[:3])


def rasterise(triangles: Float64, camera: Camera, world_from_camera: Pose) -> tuple[Float32, ...]:
    """Draw triangles [T, 3, 5] of world x, y, z and texture x, y.

    Returns images [H, W] of inverse depth (0 where nothing is hit), texture x and texture y.
    """
    images = np.zeros((3, camera.height, camera.width), np.float32)
    _draw(triangles, projection(camera, world_from_camera), images[0], images[1], images[2])
    return tuple(images)


Vector = tuple[float, float, float]


@inline
def project(matrix: Float64, point: Float64 | Vector) -> Vector:
    x, y, z = point[0], point[1], point[2]
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@inline
def _cross(a: Vector, b: Vector, scale: float) -> Vector:
    x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    return x * scale, y * scale, z * scale


@inline
def _blend(
    weights: tuple[Vector, ...], p: float, q: float, r: float, u: float, v: int
) -> tuple[np.float32, np.float32]:
    """Interpolate corner values p, q, r over depth; return the slope along u and the value."""
    a, b, c = weights
    slope, climb = p * a[0] + q * b[0] + r * c[0], p * a[1] + q * b[1] + r * c[1]
    return np.float32(slope), np.float32(slope * u + climb * v + p * a[2] + q * b[2] + r * c[2])


@kernel
def _draw(
    triangles: Float64, matrix: Float64, inverse_depth: Float32, xs: Float32, ys: Float32
) -> None:
    height, width = inverse_depth.shape
    for t in triangles:
        a, b, c = project(matrix, t[0]), project(matrix, t[1]), project(matrix, t[2])
        normal = _cross(b, c, 1.0)
        volume = a[0] * normal[0] + a[1] * normal[1] + a[2] * normal[2]
        if max(a[2], b[2], c[2]) <= 0 or abs(volume) < 1e-6:
            continue
        # Barycentric weights over depth are linear in (u, v, 1), even for a triangle that reaches
        # behind the camera, so nothing needs clipping.
        weights = _cross(b, c, 1 / volume), _cross(c, a, 1 / volume), _cross(a, b, 1 / volume)
        top, bottom = 0.0, height - 1.0
        if min(a[2], b[2], c[2]) > 0:
            rows = a[1] / a[2], b[1] / b[2], c[1] / c[2]
            top, bottom = max(top, min(rows) - _SEAM), min(bottom, max(rows) + _SEAM)
        for v in range(int(np.ceil(top)), int(np.floor(bottom)) + 1):
            left, right = 0.0, width - 1.0
            for slope, climb, offset in weights:
                at_zero = climb * v + offset
                if slope > 0:
                    left = max(left, -at_zero / slope - _SEAM)
                elif slope < 0:
                    right = min(right, -at_zero / slope + _SEAM)
                elif at_zero < 0:
                    right = -1.0
            if left > right:
                continue
            first = np.ceil(left)
            n_slope, n_first = _blend(weights, 1.0, 1.0, 1.0, first, v)
            x_slope, x_first = _blend(weights, t[0, 3], t[1, 3], t[2, 3], first, v)
            y_slope, y_first = _blend(weights, t[0, 4], t[1, 4], t[2, 4], first, v)
            for index in range(int(right) + 1 - int(first)):
                # An unsigned index spares the wrap-around test and lets the loop vectorise.
                u, step = np.uint64(int(first) + index), np.float32(index)
                near = n_first + n_slope * step
                if near > inverse_depth[v, u]:
                    inverse_depth[v, u] = near
                    xs[v, u] = (x_first + x_slope * step) / near
                    ys[v, u] = (y_first + y_slope * step) / near
