"""Surfaces as painted grids of vertices, and the solids made of them. Lengths are in metres."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from cogs_core.arrays import Float64
from cogs_tools.simulator.paints import Paint


@dataclass(frozen=True)
class Surface:
    grid: Float64  # [R, C, 3]; seen from outside, rows run down and columns run right
    paint: Paint
    glows: bool = False  # shows its paint whatever light falls on it


Solid = list[Surface]


def placed(solid: Solid, at: ArrayLike, yaw: float = 0, tilt: float = 0) -> Solid:
    """Tilt a solid about x, turn it about z (both in degrees), then move it."""
    rotation = Rotation.from_euler("xz", [tilt, yaw], degrees=True).as_matrix()
    return [replace(surface, grid=surface.grid @ rotation.T + at) for surface in solid]


def panel(centre: ArrayLike, width: float, height: float, paint: Paint) -> Surface:
    """Return an upright rectangle that faces +y."""
    corners = np.array([[[1, 0, 1], [-1, 0, 1]], [[1, 0, -1], [-1, 0, -1]]])
    return Surface(corners * [width / 2, 0, height / 2] + np.asarray(centre), paint)


def box(centre: ArrayLike, size: ArrayLike, paint: Paint, rounding: float = 0) -> Solid:
    core = np.asarray(size) / 2 - rounding
    # Each face carries half of every rounded edge: 45 degrees.
    bevel = rounding * np.tan(np.linspace(0, np.pi / 4, 4 if rounding else 1))
    ticks = np.hstack([-core[:, None] - bevel[::-1], core[:, None] + bevel])
    x, y, z = np.eye(3)
    faces = []
    for normal, down in (x, -z), (-x, -z), (y, -z), (-y, -z), (z, y), (-z, y):
        right = np.cross(normal, down)
        grid = normal * ticks[:, -1] + (down * ticks.T)[:, None] + right * ticks.T
        if rounding:
            nearest = grid.clip(-core, core)
            outward = grid - nearest
            grid = nearest + rounding * outward / np.linalg.norm(outward, axis=-1, keepdims=True)
        faces.append(Surface(grid + np.asarray(centre), paint))
    return faces


def turned(outline: ArrayLike, paint: Paint, smooth: bool = False) -> Solid:
    """Spin an outline [N, 2] of radii and heights, listed from the top, about z."""
    points = np.asarray(outline)
    if smooth:
        knots = np.linspace(0, 1, len(points))
        points = PchipInterpolator(knots, points)(np.linspace(0, 1, 4 * len(points) - 3))
    angle = np.linspace(0, 2 * np.pi, 41 if points[:, 0].max() > 0.15 else 21)
    radius, height = points[:, :1], points[:, 1:]
    grid = np.broadcast_arrays(radius * np.sin(angle), -radius * np.cos(angle), height)
    return [Surface(np.stack(grid, axis=-1), paint)]


def ball(radius: float, paint: Paint) -> Solid:
    """Return a sphere that rests on the origin."""
    angle = np.linspace(0, np.pi, 13)
    return turned(radius * np.stack([np.sin(angle), 1 + np.cos(angle)], axis=-1), paint)


def pillow(width: float, paint: Paint) -> Solid:
    """Return an upright square cushion, centred on the origin and plump along y."""
    x, z = np.meshgrid(*[np.cos(np.linspace(0, np.pi, 13))] * 2)
    bulge = 0.36 * np.sqrt((1 - x**2) * (1 - z**2))
    grid = np.stack([x * (0.9 + 0.1 * z**2), bulge, z * (0.9 + 0.1 * x**2)], axis=-1) * width / 2
    return [Surface(grid, paint), Surface(grid * [-1, -1, 1], paint)]


def leaf(length: float, paint: Paint) -> Solid:
    """Return a stalked leaf that leaves the origin along +y and droops."""
    along, across = np.meshgrid(np.linspace(0, 1, 13), [1, 0, -1], indexing="ij")
    width = 0.005 + 0.11 * np.sin(np.pi * ((along - 0.4) / 0.6).clip(0) ** 0.8)
    height = 0.3 * width * np.abs(across) - 0.35 * along**3
    return [Surface(length * np.stack([width * across, along, height], axis=-1), paint)]


def drape(width: float, height: float, paint: Paint) -> Solid:
    """Return pleated cloth that hangs from the origin and faces +y."""
    x, z = np.meshgrid(np.linspace(width / 2, -width / 2, 41), [0, -height])
    return [Surface(np.stack([x, 0.025 * np.sin(55 * x + z / 2), z], axis=-1), paint)]
