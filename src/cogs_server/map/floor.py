"""Which way is up, and where the floor is, from what keyframes saw."""

from collections.abc import Sequence

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.rectification import main_directions
from cogs_server.map.records import Keyframe

_PLAUSIBLE = 0.6  # cosine; a camera in the hand knows only roughly which way is up
_LEVEL_FACE = 0.9  # a normal's vertical part
_LEAST_SHARE = 0.03  # of the points, that must lie on level faces
_CONES = np.radians([12, 8, 6, 6])
_THICKNESS = 0.1  # metres


def rough_up(keyframes: Sequence[Keyframe], frame_from_cameras: Pose) -> Float64:
    """Return the unit vector [3] that is up: by gravity if measured, else by the mounts."""
    ups = np.matvec(frame_from_cameras[:, :3, :3], [each.priors.up for each in keyframes])
    if any(is_gravity := [each.priors.up_is_gravity for each in keyframes]):
        ups = ups[is_gravity]
    return np.asarray(ups.sum(axis=0) / (np.linalg.norm(ups.sum(axis=0)) + 1e-9))


def find_floor(points: Float64, normals: Float64, up: Float64) -> Pose | None:
    """Return the pose that puts the lowest level face at z = 0, with z up, if there is one.

    `normals` [N, 3] point into the surface at `points` [N, 3].
    """
    plausible = normals[normals @ up < -_PLAUSIBLE]
    if len(plausible) <= _LEAST_SHARE * len(points):
        return None
    sparse = plausible[:: len(plausible) // 2000 + 1].astype(np.float32)
    down = min(main_directions(sparse), key=lambda each: each @ up)
    for cone in _CONES:  # narrowed, to shed the slanted faces and rounded edges
        down = np.vstack([down, plausible[plausible @ down > np.cos(cone)]]).mean(axis=0)
        down /= np.linalg.norm(down)
    level = poses.levelling(-down)
    heights = points[normals @ level[2, :3] < -_LEVEL_FACE] @ level[2, :3]
    level[2, 3] = -np.median(heights[heights < np.percentile(heights, 5) + _THICKNESS])
    return level
