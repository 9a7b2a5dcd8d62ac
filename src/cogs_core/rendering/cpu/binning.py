"""Which splats each tile draws, nearest first."""

from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Array, Float32, Indices
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.threads import in_parallel, share, worker_count
from cogs_core.rendering.cpu.splats import SPLAT_DEPTH, tile_span


class Bins(NamedTuple):
    """An entry is one splat in one tile. Each has a slot, to which the tile writes its gradient."""

    tile_starts: Indices  # [tiles + 1], into entries; tiles run along rows
    entries: Array  # [E] int64: the bits of the depth, then 32 bits of splat index
    first_slots: Indices  # [splats + 1]; a splat's slots run along the rows of its tiles


def bin_splats(splats: Float32, columns: int, rows: int) -> Bins:
    """Bin splats into a grid of tiles."""
    counts = np.zeros((worker_count(), rows * columns), np.int32)
    first_slots = np.zeros(len(splats) + 1, np.int32)
    in_parallel(_count, splats, columns, counts, first_slots)
    np.cumsum(first_slots, out=first_slots)
    ends = counts.T.cumsum(dtype=np.int32).reshape(counts.T.shape).T
    tile_starts = np.append(np.int32(0), ends[-1])
    entries = np.empty(tile_starts[-1], np.int64)
    in_parallel(_fill, splats, columns, np.ascontiguousarray(ends - counts), entries)
    in_parallel(_sort, tile_starts, entries)
    return Bins(tile_starts, entries, first_slots)


@inline
def splat_of(entry: int) -> int:
    return entry & 0xFFFFFFFF


@kernel
def _count(
    worker: int, workers: int, splats: Float32, columns: int, counts: Indices, slot_counts: Indices
) -> None:
    for index in range(*share(worker, workers, len(splats))):
        left, top, across, down = tile_span(splats, index)
        slot_counts[index + 1] = across * down
        for row in range(top, top + down):
            for column in range(left, left + across):
                counts[worker, row * columns + column] += 1


@kernel
def _fill(
    worker: int, workers: int, splats: Float32, columns: int, cursors: Indices, entries: Array
) -> None:
    bits = splats.view(np.int32)  # positive floats sort like their bits
    for index in range(*share(worker, workers, len(splats))):
        left, top, across, down = tile_span(splats, index)
        entry = np.int64(bits[index, SPLAT_DEPTH]) << 32 | index
        for row in range(top, top + down):
            for tile in range(row * columns + left, row * columns + left + across):
                entries[cursors[worker, tile]] = entry
                cursors[worker, tile] += 1


def _sort(worker: int, workers: int, tile_starts: Indices, entries: Array) -> None:
    # NumPy's sort is vectorised, and releases the GIL.
    starts = tile_starts.tolist()
    for tile in range(worker, len(starts) - 1, workers):
        entries[starts[tile] : starts[tile + 1]].sort()
