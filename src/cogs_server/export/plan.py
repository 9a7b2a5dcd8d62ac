"""A component from above: its walls and furniture, the robots' paths, and the loops."""

from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Array, Bytes
from cogs_core.gaussians import COLOR, MEAN, Gaussians
from cogs_core.geometry import poses
from cogs_server.map.components import Component, Track
from cogs_server.map.floor import rough_up
from cogs_server.map.records import Constraint

_PIXELS, _MARGIN = 640, 0.3  # across the picture, and metres around what it shows
_PATH_POINTS = 2000  # of a track


class Plan(NamedTuple):
    """Positions are in pixels of the picture."""

    picture: Bytes  # RGB
    pixels_per_metre: float
    paths: list[tuple[str, Array]]  # a robot, and [N, 2]
    keyframes: list[tuple[str, Array]]  # a robot, and [2]
    loops: Array  # [N, 2, 2]


def draw_plan(
    component: Component, tracks: list[Track], gaussians: Gaussians, loops: list[Constraint]
) -> Plan:
    cameras = component.poses_of(component.keyframes)
    level = poses.levelling(rough_up(component.keyframes, cameras))
    positions, means = (
        poses.transform(level, cameras[:, :3, 3]),
        poses.transform(level, gaussians[:, MEAN]),
    )
    below = np.flatnonzero(means[:, 2] < positions[:, 2].max())  # so that no ceiling hides the rest
    below = below[means[below, 2].argsort()]
    extent = [
        positions[:, :2],
        *([np.percentile(means[below, :2], [1, 99], axis=0)] if len(below) else []),
    ]
    low, high = np.vstack(extent).min(axis=0) - _MARGIN, np.vstack(extent).max(axis=0) + _MARGIN
    scale = _PIXELS / (high - low).max()

    def place(points: Array) -> Array:
        x, y, _ = np.moveaxis(poses.transform(level, points), -1, 0)
        return np.asarray(scale * np.stack([x - low[0], high[1] - y], axis=-1))

    # At half the size, where the Gaussians' centres leave few gaps.
    width, height = np.ceil(scale * (high - low) / 2).astype(int)
    picture = np.full((height, width, 3), 255, np.uint8)
    u, v = np.floor(place(gaussians[below, MEAN]) / 2).astype(int).T
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    picture[v[inside], u[inside]] = 90 + 165 * gaussians[below[inside], COLOR].clip(0, 1)
    at = dict(zip((each.id for each in component.keyframes), place(cameras[:, :3, 3]), strict=True))
    return Plan(
        picture,
        float(scale),
        [
            (t.robot, place(t.world_from_cameras[:: len(t.stamps) // _PATH_POINTS + 1, :3, 3]))
            for t in tracks
        ],
        [(each.robot, at[each.id]) for each in component.keyframes],
        np.reshape([(at[each.source], at[each.target]) for each in loops], (-1, 2, 2)),
    )
