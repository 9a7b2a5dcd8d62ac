"""An occupancy grid for Nav2's map_server."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import yaml

from cogs_core.arrays import Array, Float64
from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_tools.export.points import MAX_RANGE
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions

_CELL, _STRIDE, _MAX_CELLS = 0.05, 2, 2**28  # metres, pixels, and in all
_FREE, _UNKNOWN, _OCCUPIED = 254, 205, 0  # as map_saver writes them
_MIN_HITS = 3  # points of one keyframe in a cell, under which they are noise
_BEARINGS = 720  # rays around a camera, each free up to its first obstacle
_OCCUPIED_RATIO = 0.1  # of a cell's occupied to its free observations, above which it is occupied
_HEIGHT_NOISE = 0.015  # of the range, by which a floor may seem raised


def write_occupancy(map_: Map, path: Path, options: ExportOptions) -> None:
    if (floor_from_world := map_.floor_from_world()) is None:
        raise InputError("The map shows no floor to measure heights from. Record some of it too.")
    cell = options.resolution or _CELL
    cameras = (floor_from_world @ map_.keyframe_poses)[:, :2, 3]
    origin = np.floor((cameras.min(axis=0) - MAX_RANGE) / cell - 1) * cell
    width, height = ((cameras.max(axis=0) + MAX_RANGE - origin) / cell + 2).astype(int).tolist()
    if width * height > _MAX_CELLS:
        raise InputError(
            f"The grid would be {width}x{height} cells. Choose a coarser --resolution."
        )
    occupied, free = np.zeros((2, height, width), np.uint16)
    for camera, points, is_obstacle in _scans(map_, floor_from_world, options):
        _integrate((camera - origin) / cell, (points - origin) / cell, is_obstacle, occupied, free)

    grid = np.select([occupied > _OCCUPIED_RATIO * free, free > 0], [_OCCUPIED, _FREE], _UNKNOWN)
    left, bottom, across, up = cv2.boundingRect((grid != _UNKNOWN).astype(np.uint8))
    image = grid[bottom : bottom + up, left : left + across][::-1].astype(np.uint8)
    path.with_suffix(".pgm").write_bytes(cv2.imencode(".pgm", image)[1].tobytes())
    description = {
        "image": path.with_suffix(".pgm").name,
        "mode": "trinary",
        "resolution": cell,
        "origin": [*(origin + cell * np.array([left, bottom])).round(6).tolist(), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,  # just under the grey of unknown cells
        "floor_from_world": poses.to_tum(floor_from_world).round(6).tolist(),
    }
    path.write_text(yaml.safe_dump(description, sort_keys=False, default_flow_style=None))


def _scans(
    map_: Map, floor_from_world: Pose, options: ExportOptions
) -> Iterator[tuple[Float64, Float64, Array]]:
    """Yield each camera [2], its points [N, 2] on the floor or an obstacle, and which is which."""
    for keyframe, pose, frame in map_.keyframe_images():
        v, u = (_STRIDE * each for each in np.nonzero(frame.depth[::_STRIDE, ::_STRIDE]))
        seen = keyframe.lens.pinhole.unproject(u, v, frame.depth[v, u])
        ranges, pose = np.linalg.norm(seen, axis=1), floor_from_world @ pose
        points = poses.transform(pose, seen)
        kept = (ranges < MAX_RANGE) & (points[:, 2] < options.max_height)
        raised = points[:, 2] > np.maximum(options.min_height, _HEIGHT_NOISE * ranges)
        yield pose[:2, 3], points[kept, :2], raised[kept]


def _integrate(
    camera: Float64, points: Float64, is_obstacle: Array, occupied: Array, free: Array
) -> None:
    """Add one keyframe's observations, in cell coordinates, to the count grids [H, W]."""
    if not len(points):
        return
    corner = np.minimum(points.min(axis=0), camera).astype(int)
    camera, points = camera - corner, points - corner
    width, height = np.maximum(points.max(axis=0), camera).astype(int) + 1
    x, y = points.astype(int).T
    hits = np.bincount((y * width + x)[is_obstacle], minlength=width * height).reshape(
        height, width
    )
    solid = hits >= _MIN_HITS

    # The floor that was seen is free, and so is the ray to it, up to the first obstacle.
    def polar(offsets: Array) -> tuple[Array, Array]:
        turns = np.arctan2(offsets[..., 1], offsets[..., 0]) / (2 * np.pi)
        return (turns * _BEARINGS).round().astype(int) % _BEARINGS, np.linalg.norm(offsets, axis=-1)

    bearings, distances = polar(points - camera)
    reach, blocked = np.zeros(_BEARINGS), solid[y, x]
    np.maximum.at(reach, bearings, distances)
    np.minimum.at(reach, bearings[blocked], distances[blocked])
    bearings, distances = polar(np.dstack(np.meshgrid(range(width), range(height))) + 0.5 - camera)
    clear = distances < reach[bearings] - 1
    clear[y[~is_obstacle], x[~is_obstacle]] = True
    window = np.s_[corner[1] : corner[1] + height, corner[0] : corner[0] + width]
    occupied[window] += solid
    free[window] += clear & ~solid
