"""Frustum and occlusion culling, by the bounding spheres of clusters of neighbouring Gaussians."""

import math
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Array, Float32, Indices
from cogs_core.gaussians import LOG_SCALE, MEAN, Gaussians
from cogs_core.geometry.camera import Camera, Intrinsics
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.vectors import place
from cogs_core.rendering.conventions import EXTENT, NEAR_PLANE

_SIZE = 32  # Gaussians
_MARGIN = 4  # pixels; allows for blur, and for motion since the spheres were last computed
_CELLS_PER_RADIAN, _BITS = 200, 10
OCCLUSION_CELL = 8  # pixels
_NO_OCCLUSION = np.empty((0, 0), np.float32)
_X, _SCALE = MEAN.start, LOG_SCALE.start


class Clusters(NamedTuple):
    starts: Array  # [C + 1] int64: each cluster's first row, and the end of the last
    anchors: Indices  # [C]
    spheres: Float32  # [C, 4]: centre in the anchor's frame, and radius

    @classmethod
    def none(cls) -> "Clusters":
        return cls(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty((0, 4), np.float32))

    def extended(self, blocks: dict[int, Gaussians]) -> "Clusters":
        """Append each anchor's Gaussians, which should be `in_spatial_order`."""
        parts, end = [self], self.starts[-1]
        for anchor, block in blocks.items():
            starts = np.append(np.arange(0, len(block), _SIZE), len(block))
            anchors = np.full(len(starts) - 1, anchor, np.int32)
            parts.append(Clusters(starts[1:] + end, anchors, _bounding_spheres(block, starts)))
            end += len(block)
        return Clusters(*map(np.concatenate, zip(*parts, strict=True)))

    def subset(self, kept: Array, gaussians: Gaussians) -> "Clusters":
        """Return the clusters of `gaussians`, which are the old table's rows `kept`, ascending."""
        starts = np.searchsorted(kept, self.starts)
        filled = np.diff(starts) > 0
        starts = np.append(starts[:-1][filled], len(kept))
        return Clusters(starts, self.anchors[filled], _bounding_spheres(gaussians, starts))

    def rows_in_view(
        self, camera_from_anchors: Pose, camera: Camera, occlusion_depth: Float32 | None = None
    ) -> Array:
        """Return the rows [V] of the clusters that reach into the view.

        `occlusion_depth` holds, for each cell of the image, the metres past which all is occluded.
        """
        fx, fy, cx, cy = camera.intrinsics
        right, bottom = camera.width - 1 - cx, camera.height - 1 - cy
        frustum_planes = np.array([[fx, 0, cx], [-fx, 0, right], [0, fy, cy], [0, -fy, bottom]])
        frustum_planes[:, 2] += _MARGIN
        frustum_planes /= np.linalg.norm(frustum_planes, axis=1, keepdims=True)
        occlusion_depth = _NO_OCCLUSION if occlusion_depth is None else occlusion_depth
        return _rows_in_view(
            *self, camera_from_anchors, frustum_planes, camera.intrinsics, occlusion_depth
        )


def in_spatial_order(block: Gaussians) -> Gaussians:
    """Sort along a Z-order curve through direction and log depth, as the anchor saw them."""
    return block[_z_order(block).argsort()]


@kernel
def _z_order(block: Gaussians) -> Array:
    keys = np.zeros(len(block), np.int64)
    for i in range(len(block)):
        z = max(abs(block[i, _X + 2]), NEAR_PLANE)
        # Depth is noisy, so its cells are coarse: they only separate one surface from another.
        for axis, value in enumerate((block[i, _X] / z, block[i, _X + 1] / z, math.log(z) / 8)):
            cell = math.floor(value * _CELLS_PER_RADIAN) + (1 << _BITS - 1)
            for bit in range(_BITS):
                keys[i] |= (cell >> bit & 1) << 3 * bit + axis
    return keys


@kernel
def _bounding_spheres(gaussians: Gaussians, starts: Array) -> Float32:
    spheres = np.zeros((len(starts) - 1, 4), np.float32)
    for cluster, sphere in enumerate(spheres):
        rows = gaussians[starts[cluster] : starts[cluster + 1]]
        for axis in range(3):
            sphere[axis] = (rows[:, _X + axis].min() + rows[:, _X + axis].max()) / 2
        for row in rows:
            x, y, z = row[_X] - sphere[0], row[_X + 1] - sphere[1], row[_X + 2] - sphere[2]
            size = math.exp(max(row[_SCALE], row[_SCALE + 1], row[_SCALE + 2]))
            sphere[3] = max(sphere[3], math.sqrt(x * x + y * y + z * z) + EXTENT * size)
    return spheres


@kernel
def _rows_in_view(
    starts: Array,
    anchors: Indices,
    spheres: Float32,
    camera_from_anchors: Pose,
    frustum_planes: Array,
    intrinsics: Intrinsics,
    occlusion_depth: Float32,
) -> Array:
    chosen, clusters, count = np.empty(len(spheres), np.int64), 0, 0
    for cluster in range(len(spheres)):
        centre = spheres[cluster, 0], spheres[cluster, 1], spheres[cluster, 2]
        x, y, z = place(camera_from_anchors, anchors[cluster], centre)
        radius, inside = spheres[cluster, 3], z - NEAR_PLANE
        for i in range(4):
            inside = min(
                inside,
                frustum_planes[i, 0] * x + frustum_planes[i, 1] * y + frustum_planes[i, 2] * z,
            )
        if inside + radius > 0 and not _is_occluded(x, y, z, radius, intrinsics, occlusion_depth):
            chosen[clusters], clusters = cluster, clusters + 1
            count += starts[cluster + 1] - starts[cluster]
    rows, count = np.empty(count, np.int64), 0
    for cluster in chosen[:clusters]:
        for row in range(starts[cluster], starts[cluster + 1]):
            rows[count], count = row, count + 1
    return rows


@inline
def _is_occluded(
    x: float,
    y: float,
    z: float,
    radius: float,
    intrinsics: Intrinsics,
    occlusion_depth: Float32,
) -> bool:
    if occlusion_depth.size == 0 or z - radius < NEAR_PLANE:
        return False
    fx, fy, cx, cy = intrinsics
    left, right = _cells(x, z, radius, fx, cx, occlusion_depth.shape[1])
    top, bottom = _cells(y, z, radius, fy, cy, occlusion_depth.shape[0])
    for row in range(top, bottom + 1):
        for column in range(left, right + 1):
            if occlusion_depth[row, column] > z - radius:
                return False
    return True


@inline
def _cells(
    across: float, z: float, radius: float, focal: float, centre: float, count: int
) -> tuple[int, int]:
    """Return the first and the last cell that a sphere may cover along one axis."""
    low = min((across - radius) / (z - radius), (across - radius) / (z + radius))
    high = max((across + radius) / (z - radius), (across + radius) / (z + radius))
    first, last = (focal * low + centre) / OCCLUSION_CELL, (focal * high + centre) / OCCLUSION_CELL
    return int(min(max(first, 0), count - 1)), int(min(max(last, 0), count - 1))
