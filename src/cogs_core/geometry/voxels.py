"""Voxel hashing."""

import numpy as np

from cogs_core.arrays import Array, Float64

# Packs three indices into one int64. Keys are unique for clouds under 2**21 voxels across.
_KEY_STRIDES = 1, 2**21, 2**42


def sum_by_voxel(points: Array, values: Array, size: float) -> Float64:
    """Return the sums [V, C] of `values` [N, C] over each voxel that holds any of `points` [N, 3].

    `size` is a voxel's side, in the points' unit. A column of ones gives the counts.
    """
    keys = np.floor(points / size).astype(np.int64) @ _KEY_STRIDES
    voxel = np.unique(keys, return_inverse=True)[1]
    return np.column_stack([np.bincount(voxel, column) for column in values.T])
