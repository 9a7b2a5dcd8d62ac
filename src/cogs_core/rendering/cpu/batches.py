"""Reading and writing table rows eight at a time, one row in each lane."""

from cogs_core import gaussians
from cogs_core.arrays import Float32, Indices
from cogs_core.kernels.compiling import inline
from cogs_core.kernels.lanes import gather, scatter
from cogs_core.kernels.vectors import Matrix, Vector

# Kernels address an attribute by its first column.
MEAN, LOG_SCALE = gaussians.MEAN.start, gaussians.LOG_SCALE.start
ROTATION, COLOR = gaussians.ROTATION.start, gaussians.COLOR.start
DRAWN_COLUMNS = gaussians.COLOR.stop  # a row may have more, which the kernels skip

Rows = tuple[int, ...]  # offsets of eight rows


@inline
def batch_rows(first: int, end: int, stride: int) -> Rows:
    """Address eight rows; at the end of the range, the last one repeats."""
    a, z = first * stride, (end - 1) * stride
    low = a, min(a + stride, z), min(a + 2 * stride, z), min(a + 3 * stride, z)
    a += 4 * stride
    return (*low, min(a, z), min(a + stride, z), min(a + 2 * stride, z), min(a + 3 * stride, z))


@inline
def gather3(table: Float32, rows: Rows, at: int) -> Vector:
    return gather(table, rows, at), gather(table, rows, at + 1), gather(table, rows, at + 2)


@inline
def scatter3(table: Float32, rows: Rows, at: int, vector: Vector) -> None:
    for i in range(3):
        scatter(table, rows, at + i, vector[i])


@inline
def gather_poses(poses: Float32, anchors: Indices, first: int, end: int) -> tuple[Matrix, Vector]:
    i = batch_rows(first, end, 1)
    low = 16 * anchors[i[0]], 16 * anchors[i[1]], 16 * anchors[i[2]], 16 * anchors[i[3]]
    rows = (*low, 16 * anchors[i[4]], 16 * anchors[i[5]], 16 * anchors[i[6]], 16 * anchors[i[7]])
    rotation = gather3(poses, rows, 0), gather3(poses, rows, 4), gather3(poses, rows, 8)
    return rotation, (gather(poses, rows, 3), gather(poses, rows, 7), gather(poses, rows, 11))
