"""Undistorting and masking a frame, and removing invalid depth."""

from dataclasses import replace

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.frame import Frame
from cogs_core.geometry.lens import Lens
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.settings import Tracking

_JUMP = 0.04  # relative difference between neighbouring depths that marks an edge


def apply_mask(lens: Lens, settings: Tracking) -> Lens:
    """Return the lens with the settings' mask, unless it has its own."""
    return lens.masked(settings.mask) if settings.mask and not lens.mask else lens


def preprocess(frame: Frame, lens: Lens, settings: Tracking) -> Frame:
    depth = clean_depth(frame.depth, settings.min_depth, settings.max_depth)
    frame = lens.undistort(replace(frame, depth=depth))
    return replace(frame, depth=frame.depth * lens.visible) if lens.mask else frame


@kernel
def clean_depth(depth: Float32, nearest: float, farthest: float) -> Float32:
    """Zero the depths [H, W] that are out of range, not finite, or flying pixels at an edge."""
    height, width = depth.shape
    cleaned = np.empty_like(depth)
    low, high, zero = np.float32(nearest), np.float32(farthest), np.float32(0)
    for v in range(height):
        line, above, below = depth[v], depth[max(v - 1, 0)], depth[min(v + 1, height - 1)]
        for u in range(width):
            here = line[u]
            keep = (here >= low) & (here <= high) & ~_is_flying_pixel(above[u], here, below[u])
            cleaned[v, u] = here if keep else zero
        for u in range(width - 2):
            if _is_flying_pixel(line[u], line[u + 1], line[u + 2]):
                cleaned[v, u + 1] = zero
    return cleaned


@inline
def _is_flying_pixel(before: float, here: float, after: float) -> bool:
    jump = np.float32(_JUMP) * here
    known = (before > 0) & (after > 0)
    return bool(known & (abs(here - before) > jump) & (abs(after - here) > jump))
