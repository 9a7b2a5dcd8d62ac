"""The CPU kernel behind `rendering.in_view`."""

import numpy as np

from cogs_core.arrays import Array, Float32, Indices
from cogs_core.gaussians import COLUMNS, Gaussians
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import kernel
from cogs_core.kernels.lanes import WIDTH
from cogs_core.kernels.threads import share
from cogs_core.kernels.vectors import add, dot, rotate
from cogs_core.rendering.conventions import EXTENT, NEAR_PLANE
from cogs_core.rendering.cpu.batches import LOG_SCALE, MEAN, batch_rows, gather3, gather_poses


@kernel
def cull(
    worker: int,
    workers: int,
    gaussians: Gaussians,
    anchors: Indices,
    camera_from_anchors: Float32,
    sides: Float32,
) -> Array:
    """Return the indices of this worker's Gaussians that reach inside the frustum's `sides`."""
    start, end = share(worker, workers, len(gaussians))
    kept, count = np.empty(end - start + 1, np.int64), 0
    for first in range(start, end, WIDTH):
        rows = batch_rows(first, end, COLUMNS)
        rotation, translation = gather_poses(camera_from_anchors, anchors, first, end)
        point = add(rotate(rotation, gather3(gaussians, rows, MEAN)), translation)
        x, y, z = gather3(gaussians, rows, LOG_SCALE)
        radius = EXTENT * lanes.exp(lanes.maximum(lanes.maximum(x, y), z))
        inside = point[2] - NEAR_PLANE
        for i in range(4):
            normal = sides[i, 0], sides[i, 1], sides[i, 2]
            inside = lanes.minimum(inside, dot(point, normal) + radius)
        for lane in range(min(WIDTH, end - first)):
            kept[count] = first + lane
            count += lanes.lane(inside, lane) > 0
    return kept[:count]
