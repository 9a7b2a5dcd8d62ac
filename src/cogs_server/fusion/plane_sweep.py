"""Depth for the pixels that the sensor left blank, by plane sweep over neighbouring keyframes.

Most are out of range. Guessed from the surfaces beside them, they would hang in mid-air.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from cogs_core.arrays import Float32, Mask
from cogs_core.geometry.camera import Intrinsics
from cogs_core.geometry.free_space import is_behind, is_in_front, surface_offset
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.compiling import kernel
from cogs_core.optimisation.seeding import fill_holes
from cogs_core.registration.pyramid import INTENSITY, INVERSE_DEPTH, Level, inverse

_DEPTHS = np.geomspace(0.3, 30, 72).astype(np.float32)  # metres
_WINDOW = 9, 9  # pixels over which costs are pooled
_SHADING = 4.0  # pixels; coarser changes of brightness are not texture
_CONTRAST = 0.02  # keeps noise on a plain wall from being taken for texture
_UNSEEN, _SEEN_THROUGH = 0.5, 1.5  # costs, beside 0 for a perfect match and 1 for none
_GATE = 0.08  # relative depth
_NEAREST = 0.5  # of the surrounding depth; much nearer points fall outside the neighbours' views
_PRIOR_WEIGHT = 0.03  # cost of a factor e from the surrounding depth


def guess_depth(view: Level, neighbours: Sequence[tuple[Level, Pose]]) -> Float32:
    """Return metres [H, W] for every pixel. Each neighbour comes with `neighbour_from_view`."""
    measured = inverse(np.nan_to_num(view.pixels[..., INVERSE_DEPTH]))
    beside, holes = fill_holes(measured), measured == 0
    costs, texture = np.zeros((len(_DEPTHS), *holes.shape), np.float32), _fine_texture(view)
    for neighbour, pose in neighbours:
        planes = np.dstack([_fine_texture(neighbour), neighbour.pixels[..., INVERSE_DEPTH]])
        ours, theirs = view.camera.intrinsics, neighbour.camera.intrinsics
        _sweep(texture, holes, ours, planes, theirs, pose, _DEPTHS, costs)
    share = cv2.blur(holes.astype(np.float32), _WINDOW)[holes] * max(len(neighbours), 1)
    pooled = np.array([cv2.blur(layer, _WINDOW)[holes] for layer in costs]) / share
    farther = np.log(_DEPTHS)[:, None] - np.log(beside[holes])
    pooled += _PRIOR_WEIGHT * abs(farther) + (farther < np.log(_NEAREST))
    swept = beside.copy()
    swept[holes] = _DEPTHS[pooled.argmin(axis=0)]
    swept = np.asarray(cv2.medianBlur(swept, 5), np.float32)
    # The surroundings are finer than the sweep's steps, where the two agree.
    return np.where(holes & (abs(swept / beside - 1) > _GATE), swept, beside)


def _fine_texture(level: Level) -> Float32:
    """Return fine texture of about unit size, which exposure does not change."""
    intensity = np.ascontiguousarray(level.pixels[..., INTENSITY])
    fine = intensity - cv2.GaussianBlur(intensity, (0, 0), _SHADING)
    return np.asarray(
        fine / (cv2.GaussianBlur(abs(fine), (0, 0), _SHADING) + _CONTRAST), np.float32
    )


@kernel
def _sweep(
    texture: Float32,
    holes: Mask,
    ours: Intrinsics,
    neighbour: Float32,
    theirs: Intrinsics,
    pose: Pose,
    depths: Float32,
    costs: Float32,
) -> None:
    """Add to `costs` [D, H, W] the mismatch with a neighbour's texture and inverse depth."""
    fx, fy, cx, cy = theirs
    for v in range(holes.shape[0]):
        for u in range(holes.shape[1]):
            if not holes[v, u]:
                continue
            a, b = (u - ours[2]) / ours[0], (v - ours[3]) / ours[1]
            x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2]
            y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2]
            ahead = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2]
            for i, depth in enumerate(depths):
                z, cost = ahead * depth + pose[2, 3], _UNSEEN
                column = fx * (x * depth + pose[0, 3]) / z + cx + 0.5
                row = fy * (y * depth + pose[1, 3]) / z + cy + 0.5
                if z > 0 and 0 <= column < neighbour.shape[1] and 0 <= row < neighbour.shape[0]:
                    offset = surface_offset(z, neighbour[int(row), int(column), 1])
                    if is_in_front(offset, _GATE):
                        cost = _SEEN_THROUGH
                    elif not is_behind(offset, _GATE):
                        cost = min(abs(neighbour[int(row), int(column), 0] - texture[v, u]), 1.0)
                costs[i, v, u] += cost
