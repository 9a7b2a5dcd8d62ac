"""Dropping the depth that would mislead tracking and mapping."""

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.kernels.compiling import inline, kernel

_JUMP = 0.04  # relative difference between neighbouring depths that marks an edge


@kernel
def clean_depth(depth: Float32, nearest: float, farthest: float) -> Float32:
    """Zero the depths [H, W] that are out of range, not finite, or adrift between two surfaces."""
    height, width = depth.shape
    cleaned = np.empty_like(depth)
    low, high, zero = np.float32(nearest), np.float32(farthest), np.float32(0)
    for v in range(height):
        line, above, below = depth[v], depth[max(v - 1, 0)], depth[min(v + 1, height - 1)]
        for u in range(width):
            here = line[u]
            keep = (here >= low) & (here <= high) & ~_adrift(above[u], here, below[u])
            cleaned[v, u] = here if keep else zero
        for u in range(width - 2):
            if _adrift(line[u], line[u + 1], line[u + 2]):
                cleaned[v, u + 1] = zero
    return cleaned


@inline
def _adrift(before: float, here: float, after: float) -> bool:
    jump = np.float32(_JUMP) * here
    known = (before > 0) & (after > 0)
    return bool(known & (abs(here - before) > jump) & (abs(after - here) > jump))
