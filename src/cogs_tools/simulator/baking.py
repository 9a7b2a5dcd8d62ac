"""Paint and light, baked into one texture atlas, so that a point looks the same from every view."""

import cv2
import numpy as np
from numpy.random import Generator

from cogs_core.arrays import Array, Bytes, Float64
from cogs_tools.simulator.interior import Interior
from cogs_tools.simulator.lighting import illuminate
from cogs_tools.simulator.mesh import triangulate
from cogs_tools.simulator.paints import TEXEL, Size

_LIGHT_STEP = 4  # texels between light samples
_ATLAS_WIDTH = 2048


def bake(interior: Interior, rng: Generator) -> tuple[Float64, Bytes]:
    """Return triangles [T, 3, 5] of world x, y, z and atlas x, y, and the RGBA atlas."""
    surfaces = interior.contents + interior.shell
    rulers = [
        (_texel_coordinates(each.grid), _texel_coordinates(each.grid.swapaxes(0, 1)))
        for each in surfaces
    ]
    sizes = [(round(rows[-1]) + 1, round(columns[-1]) + 1) for rows, columns in rulers]
    samples = [_resample(each.grid, *ruler) for each, ruler in zip(surfaces, rulers, strict=True)]
    lights = _light_maps(interior, samples)
    corners, height = _pack(sizes)
    # OpenCV samples four channels faster than three.
    atlas, grids = np.zeros((height, _ATLAS_WIDTH, 4), np.uint8), []
    for index, surface in enumerate(surfaces):
        (top, left), size, (rows, columns) = corners[index], sizes[index], rulers[index]
        image = surface.paint(rng, size)
        if not surface.glows:
            image *= cv2.resize(lights[index], size[::-1])
        # The blur leaves no detail that a distant view would alias.
        image = cv2.convertScaleAbs(cv2.GaussianBlur(image, (3, 3), 0.5), alpha=255)
        atlas[top : top + size[0], left : left + size[1]] = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        grids.append(np.dstack([surface.grid, *np.meshgrid(left + columns, top + rows)]))
    return triangulate(grids), atlas


def _texel_coordinates(grid: Float64) -> Float64:
    """Return the texel coordinate [R] of each row of a grid [R, C, 3]; the last one is whole."""
    steps = np.linalg.norm(np.diff(grid, axis=0), axis=-1).max(axis=1)
    travelled = np.cumsum([0, *steps])
    return np.asarray(travelled / travelled[-1] * np.ceil(travelled[-1] / TEXEL))


def _resample(grid: Float64, rows: Float64, columns: Float64) -> Float64:
    """Return the world points [R', C', 3] at which a surface's light is sampled."""
    for ruler in rows, columns:
        count = int(ruler[-1]) // _LIGHT_STEP + 2
        where = np.interp((np.arange(count) + 0.5) / count * ruler[-1], ruler, range(len(ruler)))
        below, share = where.astype(int), (where % 1)[:, None, None]
        grid = ((1 - share) * grid[below] + share * grid[below + 1]).swapaxes(0, 1)
    return grid


def _light_maps(interior: Interior, samples: list[Float64]) -> list[Array]:
    """Return for each grid of points [R, C, 3] the factors [R, C, 3] that light its sRGB paint."""
    points = np.concatenate([grid.reshape(-1, 3) for grid in samples])
    down, right = (
        np.concatenate([np.gradient(grid, axis=axis).reshape(-1, 3) for grid in samples])
        for axis in (0, 1)
    )
    normals = np.cross(down, right)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    light = illuminate(interior, points, normals).astype(np.float32)
    # Highlights roll off, as on film, instead of clipping.
    factors = (1.45 * np.tanh(light / 1.25)) ** (1 / 2.2)
    pieces = np.split(factors, np.cumsum([grid.size // 3 for grid in samples])[:-1])
    return [
        cv2.GaussianBlur(piece.reshape(grid.shape), (5, 5), 0.9)
        for piece, grid in zip(pieces, samples, strict=True)
    ]


def _pack(sizes: list[Size]) -> tuple[dict[int, tuple[int, int]], int]:
    """Pack rectangles in rows, tallest first. Return each one's top and left, and the height."""
    corners, top, left, bottom = {}, 0, 0, 0
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index][0]):
        height, width = sizes[index]
        if left + width > _ATLAS_WIDTH:
            top, left = bottom, 0
        corners[index] = top, left
        left, bottom = left + width, max(bottom, top + height)
    return corners, bottom
