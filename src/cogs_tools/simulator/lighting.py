"""Diffuse light: ambient with occlusion, sun through the window, and the lamp."""

import numpy as np

from cogs_core.arrays import Array, Float32, Float64
from cogs_core.geometry.camera import Camera
from cogs_core.kernels.compiling import kernel
from cogs_tools.simulator.interior import HEIGHT, LENGTH, WIDTH, Interior
from cogs_tools.simulator.mesh import project, projection, rasterise, triangulate
from cogs_tools.simulator.routes import look_at

_CENTRE = np.array([0, 0, HEIGHT / 2])
_TOWARDS_SUN = np.array([-0.84, -0.3, 0.45])
# From this far, a long lens sees the whole room along nearly parallel rays.
_DISTANCE = 40.0
_SHADOW_CAMERA = Camera(360, 360, 2000.0, 2000.0, 179.5, 179.5)
_SHADOW_BIAS = 0.02  # metres; one shadow-map pixel, or surfaces would shade themselves


def illuminate(interior: Interior, points: Float64, normals: Float64) -> Float64:
    """Return the linear RGB light [N, 3] on world points [N, 3] with unit normals [N, 3]."""
    grids = triangulate(surface.grid for surface in interior.contents if not surface.glows)
    casters = np.pad(grids, ((0, 0), (0, 0), (0, 2)))

    def gather(directions: Array, strengths: Array) -> Float64:
        total = np.zeros(len(points))
        for direction, strength in zip(directions, strengths, strict=True):
            pose = look_at(_CENTRE + _DISTANCE * direction, _CENTRE)
            inverse_depth = rasterise(casters, _SHADOW_CAMERA, pose)[0]
            matrix = projection(_SHADOW_CAMERA, pose)
            _add_light(points, normals, strength * direction, matrix, inverse_depth, total)
        return total

    around = _spread_over_sphere(64)
    # Most light comes from above and from the window's side.
    ambient = gather(around, (1 + around @ [-0.2, -0.15, 0.2]) * 4 / len(around))
    ambient = (0.13 + 1.05 * ambient) * _corner_shade(points, normals)
    sun = gather(_TOWARDS_SUN + 0.02 * _spread_over_sphere(6), np.full(6, 1 / 6))
    sun *= _through_window(interior.window, points)
    return np.asarray(
        np.outer(ambient, [1.0, 0.97, 0.94])
        + np.outer(sun, [2.6, 1.9, 1.0])
        + np.outer(_lamplight(interior.bulb, points, normals), [1.0, 0.62, 0.26])
    )


def _spread_over_sphere(count: int) -> Float64:
    z = (2 * np.arange(count) + 1) / count - 1
    angle, radius = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - z**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)


def _corner_shade(points: Float64, normals: Float64) -> Array:
    """Darken where walls meet. They cast no shadows, since the ambient light lies beyond them."""
    offset = points - _CENTRE
    gap = np.array([LENGTH, WIDTH, HEIGHT]) / 2 - np.abs(offset)
    facing = (1 + normals * np.sign(offset)).clip(0, 1)
    return np.asarray(np.prod(1 - 0.25 * facing * np.exp(-gap / 0.3), axis=1))


def _through_window(window: Float64, points: Float64) -> Array:
    reach = (-LENGTH / 2 - points[:, :1]) / _TOWARDS_SUN[0]
    crossing = points[:, 1:] + reach * _TOWARDS_SUN[1:]
    margin = np.minimum(crossing - window[0], window[1] - crossing).min(axis=1)
    return np.asarray((0.5 + margin / 0.08).clip(0, 1))


def _lamplight(bulb: Float64, points: Float64, normals: Float64) -> Array:
    offset = bulb - points
    distance = np.linalg.norm(offset, axis=1)
    facing = (np.einsum("ij,ij->i", offset, normals) / distance).clip(0)
    past_shade = ((np.abs(offset[:, 2]) / distance - 0.6) / 0.15).clip(0, 1)
    return np.asarray(facing * (0.16 + 0.4 * past_shade) / (0.1 + distance**2))


@kernel
def _add_light(
    points: Float64,
    normals: Float64,
    light: Float64,
    matrix: Float64,
    inverse_depth: Float32,
    total: Float64,
) -> None:
    """Add a distant light, given as direction times strength, wherever its shadow map lets it."""
    for i in range(len(points)):
        p, n = points[i], normals[i]
        facing = n[0] * light[0] + n[1] * light[1] + n[2] * light[2]
        if facing > 0:
            lifted = (
                p[0] + _SHADOW_BIAS * n[0],
                p[1] + _SHADOW_BIAS * n[1],
                p[2] + _SHADOW_BIAS * n[2],
            )
            u, v, depth = project(matrix, lifted)
            if inverse_depth[int(v / depth + 0.5), int(u / depth + 0.5)] * depth < 1:
                total[i] += facing
