"""A coloured point cloud: the keyframes' depth, averaged over voxels."""

from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from plyfile import PlyData, PlyElement

from cogs_core.arrays import Array, Float64
from cogs_core.geometry import poses
from cogs_core.geometry.voxels import sum_by_voxel
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions

MAX_RANGE = 6.0  # metres; depth from farther is too noisy to be geometry
_SPACING, _STRIDE = 0.01, 2  # metres, and pixels
_BATCH = 2_000_000  # points that are gathered before they are merged into their voxels
_VERTEX = np.dtype([(x, "<f4") for x in "xyz"] + [(x, "u1") for x in ("red", "green", "blue")])


def write_points(map_: Map, path: Path, options: ExportOptions) -> None:
    rows = point_cloud(map_, options.resolution or _SPACING)
    vertices = unstructured_to_structured(rows, _VERTEX)
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(path)


def point_cloud(map_: Map, spacing: float) -> Float64:
    """Return rows [N, 6] of a position and RGB in 0..255."""
    sums, waiting = np.empty((0, 7)), []
    for keyframe, pose, frame in map_.keyframe_images():
        depth = frame.depth[::_STRIDE, ::_STRIDE]
        v, u = (_STRIDE * each for each in np.nonzero((depth > 0) & (depth < MAX_RANGE)))
        points = poses.transform(pose, keyframe.lens.pinhole.unproject(u, v, frame.depth[v, u]))
        waiting.append(np.column_stack([points, frame.color[v, u], np.ones(len(points))]))
        if sum(map(len, waiting)) > max(_BATCH, len(sums)):
            sums, waiting = _by_voxel(np.concatenate([sums, *waiting]), spacing), []
    sums = _by_voxel(np.concatenate([sums, *waiting]), spacing)
    return np.asarray(sums[:, :6] / sums[:, 6:])


def _by_voxel(sums: Array, spacing: float) -> Float64:
    """Add up the rows [N, 7] of position, colour and count whose mean lies in one voxel."""
    return sum_by_voxel(sums[:, :3] / sums[:, 6:], sums, spacing)
