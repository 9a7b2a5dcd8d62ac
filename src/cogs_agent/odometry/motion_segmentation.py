"""Motion segmentation: keeping the pose from following a moving object in the foreground.

Near surfaces have the most weight, so a person who is also in the keyframe can dominate the
alignment. The farther half of the view is therefore also aligned on its own. On a textureless
background that second fit follows vignetting, reflections or the image border. It therefore
replaces the first only if it lowers the photometric residual in enough of the background's tiles.
"""

from collections.abc import Sequence

import numpy as np

from cogs_core.arrays import Float32, Float64
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Intrinsics
from cogs_core.geometry.free_space import is_on_surface, surface_offset
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.registration.dynamic_mask import without_pixels
from cogs_core.registration.pyramid import INTENSITY, INVERSE_DEPTH, Pyramid
from cogs_core.registration.solver import COARSE, FINE, Alignment, Stage, Target, align

_BACKGROUND_STAGE = Stage(2, 1, 0.1, 3, 2e-3, False)
_LEVEL, _TILE = 1, 8  # where votes are taken, and a tile's side in pixels
_GATE = 0.05  # relative difference in depth
_DECISIVE = 2.0  # ratio of a tile's two residual variances that makes it vote
_MAJORITY = 0.15  # net share of the tiles; passers-by reach 0.25 to 0.7


def prefer_background(pyramid: Pyramid, targets: Sequence[Target], found: Alignment) -> Alignment:
    """Return the background's own alignment if the foreground has moved against it."""
    level = pyramid.levels[_BACKGROUND_STAGE.level]
    inverse_depth = level.pixels[..., INVERSE_DEPTH]
    if not (known := inverse_depth[inverse_depth > 0]).size:
        return found
    median = float(np.median(known))
    near, first = inverse_depth > median, found.world_from_source
    coarse = Pyramid(without_pixels(Pyramid((level,)), near).levels * len(pyramid.levels))
    second = align(coarse, targets, first, found.exposure, stages=[_BACKGROUND_STAGE])
    if _net_votes(pyramid, median, targets[0], found, second) < _MAJORITY:
        return found
    background, stages = without_pixels(pyramid, near), COARSE[1:] + FINE
    second = align(background, targets, second.world_from_source, found.exposure, stages=stages)
    return second if _net_votes(pyramid, median, targets[0], found, second) >= _MAJORITY else found


def _net_votes(
    pyramid: Pyramid, nearest: float, keyframe: Target, first: Alignment, second: Alignment
) -> float:
    """Return the share of tiles that prefer the second alignment, less that of the first."""
    source, target = pyramid.levels[_LEVEL], keyframe.pyramid.levels[_LEVEL]
    candidates = np.array([first.world_from_source, second.world_from_source])
    variances = _tile_variances(
        source.pixels, source.camera.intrinsics, target.pixels, target.camera.intrinsics,
        poses.invert(keyframe.world_from_camera) @ candidates, keyframe.exposure / first.exposure,
        nearest,
    )  # fmt: skip
    if not len(variances):
        return 0.0
    # Adding the median variance keeps textureless tiles, whose ratio is noise, from voting.
    before, after = variances.T + np.median(variances.min(axis=1))
    return float(np.mean(before > _DECISIVE * after) - np.mean(after > _DECISIVE * before))


@kernel
def _tile_variances(
    source: Float32,
    source_intrinsics: Intrinsics,
    target: Float32,
    target_intrinsics: Intrinsics,
    target_from_source: Pose,
    gain: float,
    nearest: float,
) -> Float64:
    """Return the variance [tiles, 2] of the photometric residual at each of two poses [2, 4, 4].

    Pixels count if their inverse depth is at most `nearest` and the target shows them at both
    poses. A tile needs half of its pixels. Its mean residual is left out, as shading changes that.
    """
    fx, fy, cx, cy = source_intrinsics
    rows, columns = source.shape[0] // _TILE, source.shape[1] // _TILE
    variances, tiles = np.empty((rows * columns, 2)), 0
    for tile in range(rows * columns):
        top, left = tile // columns * _TILE, tile % columns * _TILE
        count = sum_a = sum_b = squares_a = squares_b = 0.0
        for v in range(top, top + _TILE):
            for u in range(left, left + _TILE):
                if source[v, u, INVERSE_DEPTH] <= nearest:
                    z = 1 / source[v, u, INVERSE_DEPTH]
                    point, own = (
                        ((u - cx) / fx * z, (v - cy) / fy * z, z),
                        gain * source[v, u, INTENSITY],
                    )
                    a = (
                        _warped_intensity(target, target_intrinsics, target_from_source, 0, point)
                        - own
                    )
                    b = (
                        _warped_intensity(target, target_intrinsics, target_from_source, 1, point)
                        - own
                    )
                    if not np.isnan(a + b):
                        count, sum_a, sum_b = count + 1, sum_a + a, sum_b + b
                        squares_a, squares_b = squares_a + a * a, squares_b + b * b
        if 2 * count > _TILE**2:
            variances[tiles, 0] = squares_a / count - (sum_a / count) ** 2
            variances[tiles, 1] = squares_b / count - (sum_b / count) ** 2
            tiles += 1
    return variances[:tiles]


@inline
def _warped_intensity(
    target: Float32, intrinsics: Intrinsics, poses: Pose, i: int, point: tuple[float, float, float]
) -> float:
    """Return the target's intensity at a point moved by the `i`th pose; NaN if it is not seen."""
    fx, fy, cx, cy = intrinsics
    a, b, c = point
    x = poses[i, 0, 0] * a + poses[i, 0, 1] * b + poses[i, 0, 2] * c + poses[i, 0, 3]
    y = poses[i, 1, 0] * a + poses[i, 1, 1] * b + poses[i, 1, 2] * c + poses[i, 1, 3]
    z = poses[i, 2, 0] * a + poses[i, 2, 1] * b + poses[i, 2, 2] * c + poses[i, 2, 3]
    u, v = fx * x / z + cx, fy * y / z + cy
    if not (z > 0 and 0 <= u < target.shape[1] - 1 and 0 <= v < target.shape[0] - 1):
        return np.nan
    column, row = int(u), int(v)
    if not is_on_surface(surface_offset(z, target[row, column, INVERSE_DEPTH]), _GATE):
        return np.nan
    across, down = u - column, v - row
    near = target[row : row + 2, column : column + 2, INTENSITY]
    upper = near[0, 0] + (near[0, 1] - near[0, 0]) * across
    lower = near[1, 0] + (near[1, 1] - near[1, 0]) * across
    return float(upper + (lower - upper) * down)
