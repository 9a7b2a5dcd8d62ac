"""Front-to-back alpha blending of each tile, and its gradients.

A tile is cut into blocks four pixels wide, one pixel in each lane, and a splat visits only those
under its bounds. A finished pixel keeps its transmittance with the sign flipped.

The backward pass runs front to back as well. For each pixel it keeps `output . gradient` less the
contributions of the splats so far. The remainder comes from the splats behind the current one.
"""

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import LOG2_E, WIDE, Lanes, load_wide, store, where
from cogs_core.rendering.conventions import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from cogs_core.rendering.cpu.binning import Bins, splat_of
from cogs_core.rendering.cpu.splats import (
    BOTTOM,
    CONIC,
    FEATURES,
    GRADIENT_SIZE,
    LEFT,
    OPACITY,
    RIGHT,
    SPLAT_SIZE,
    TILE,
    TILE_SHIFT,
    TOP,
    U,
    V,
    tile_span,
)
from cogs_core.rendering.outputs import ALPHA

# A block's state is one set of lanes for each of the four features, and then these.
_TRANSMITTANCE, _BEHIND = 4 * WIDE, 5 * WIDE
_BLOCK = 6 * WIDE
_HEIGHT = WIDE // 4  # pixels
_COLUMNS, _ROWS = TILE // 4, TILE // _HEIGHT  # of blocks, which are stored column by column
_LOOKAHEAD = 4  # entries; depth order visits splats at scattered addresses


@kernel
def blend(worker: int, workers: int, splats: Float32, bins: Bins, image: Float32) -> None:
    """Draw into `image` [CHANNELS, H, W], whose sides are whole tiles."""
    state = _tile_state()
    for tile in range(worker, len(bins.tile_starts) - 1, workers):
        left, top = _corner(tile, image)
        state[:] = 0
        for at in range(0, len(state), _BLOCK):
            store(state, at + _TRANSMITTANCE, lanes.broadcast_wide(1))
        for entry in range(bins.tile_starts[tile], bins.tile_starts[tile + 1]):
            _blend_splat(splats, _fetch(splats, bins, entry), left, top, state)
        for block in range(_COLUMNS * _ROWS):
            at = block * _BLOCK
            for plane in range(ALPHA + 1):
                value = load_wide(state, at + plane * WIDE)
                value = 1 - lanes.absolute(value) if plane == ALPHA else value
                corner = _block_corner(image, plane, left, top, block)
                lanes.store_block(image, corner, image.shape[2], value)


@kernel
def blend_backward(
    worker: int,
    workers: int,
    splats: Float32,
    bins: Bins,
    image: Float32,
    d_image: Float32,
    slot_gradients: Float32,
) -> None:
    """Write the gradient of each entry's splat to its slot."""
    state = _tile_state()
    for tile in range(worker, len(bins.tile_starts) - 1, workers):
        left, top = _corner(tile, image)
        for block in range(_COLUMNS * _ROWS):
            at, behind = block * _BLOCK, lanes.broadcast_wide(0)
            for plane in range(ALPHA + 1):
                corner = _block_corner(image, plane, left, top, block)
                value = lanes.load_wide_block(image, corner, image.shape[2])
                gradient = lanes.load_wide_block(d_image, corner, image.shape[2])
                behind += gradient * (value - 1 if plane == ALPHA else value)
                store(state, at + plane * WIDE, gradient)
            store(state, at + _TRANSMITTANCE, lanes.broadcast_wide(1))
            store(state, at + _BEHIND, behind)
        for entry in range(bins.tile_starts[tile], bins.tile_starts[tile + 1]):
            index = _fetch(splats, bins, entry)
            _prefetch_slots(bins, entry, slot_gradients)
            column, row, across, _ = tile_span(splats, index)
            slot = ((top >> TILE_SHIFT) - row) * across + (left >> TILE_SHIFT) - column
            slot += bins.first_slots[index]
            _blend_splat_backward(splats, index, left, top, state, slot_gradients, slot)


@inline
def _blend_splat(splats: Float32, index: int, left: int, top: int, state: Float32) -> None:
    red, green, blue, depth = _features(splats, index)
    first_column, end_column, first_row, end_row = _blocks(splats, index, left, top)
    for column in range(first_column, end_column):
        dx, dy = _offsets(splats, index, left + 4 * column, top + _HEIGHT * first_row)
        falloff = _falloff(splats, index, dx)
        for block in range(column * _ROWS + first_row, column * _ROWS + end_row):
            at = block * _BLOCK
            weight = _composite(state, at, _alpha(falloff, dy))
            store(state, at, load_wide(state, at) + weight * red)
            store(state, at + WIDE, load_wide(state, at + WIDE) + weight * green)
            store(state, at + 2 * WIDE, load_wide(state, at + 2 * WIDE) + weight * blue)
            store(state, at + 3 * WIDE, load_wide(state, at + 3 * WIDE) + weight * depth)
            dy += _HEIGHT


@inline
def _blend_splat_backward(
    splats: Float32, index: int, left: int, top: int, state: Float32, out: Float32, slot: int
) -> None:
    red, green, blue, depth = _features(splats, index)
    d_red = d_green = d_blue = d_depth = zero = lanes.broadcast_wide(0)
    # Moments, about the splat's centre, of the gradient of log(alpha).
    m = m_x = m_y = m_xx = m_xy = m_yy = zero
    first_column, end_column, first_row, end_row = _blocks(splats, index, left, top)
    for column in range(first_column, end_column):
        dx, dy = _offsets(splats, index, left + 4 * column, top + _HEIGHT * first_row)
        falloff = _falloff(splats, index, dx)
        column_m = column_m_y = zero
        for block in range(column * _ROWS + first_row, column * _ROWS + end_row):
            at = block * _BLOCK
            alpha = _alpha(falloff, dy)
            by_red, by_green = load_wide(state, at), load_wide(state, at + WIDE)
            by_blue, by_depth = load_wide(state, at + 2 * WIDE), load_wide(state, at + 3 * WIDE)
            d_weight = (by_red * red + by_green * green) + (by_blue * blue + by_depth * depth)
            odds, weight = alpha / (1 - alpha), _composite(state, at, alpha)
            d_red, d_green = d_red + weight * by_red, d_green + weight * by_green
            d_blue, d_depth = d_blue + weight * by_blue, d_depth + weight * by_depth
            behind = load_wide(state, at + _BEHIND) - weight * d_weight
            store(state, at + _BEHIND, behind)
            d_log_alpha = where(alpha < MAX_ALPHA, weight * d_weight - behind * odds, 0)
            d_log_alpha = where(weight > 0, d_log_alpha, 0)
            column_m += d_log_alpha
            column_m_y += d_log_alpha * dy
            m_yy += d_log_alpha * dy * dy
            dy += _HEIGHT
        m, m_x, m_xx = m + column_m, m_x + column_m * dx, m_xx + column_m * dx * dx
        m_y, m_xy = m_y + column_m_y, m_xy + column_m_y * dx

    a, b, c = splats[index, CONIC], splats[index, CONIC + 1], splats[index, CONIC + 2]
    d_centre = a * m_x + b * m_y, b * m_x + c * m_y
    d_shape = -0.5 * m_xx, 0 - m_xy, -0.5 * m_yy, m * (1 / splats[index, OPACITY])
    in_splat_order = (*d_centre, *d_shape, d_red, d_green, d_blue, d_depth)
    lanes.store_totals(out, slot * GRADIENT_SIZE, in_splat_order)


@inline
def _falloff(splats: Float32, index: int, dx: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the opacity, and the base-2 exponent down a column as a quadratic in dy."""
    a, b, c = splats[index, CONIC], splats[index, CONIC + 1], splats[index, CONIC + 2]
    opacity, curvature = lanes.broadcast_wide(splats[index, OPACITY]), lanes.broadcast_wide(c)
    return opacity, dx * dx * a * (-0.5 * LOG2_E), dx * b * -LOG2_E, curvature * (-0.5 * LOG2_E)


@inline
def _alpha(falloff: tuple[Lanes, Lanes, Lanes, Lanes], dy: Lanes) -> Lanes:
    opacity, constant, slope, curvature = falloff
    alpha = opacity * lanes.exp2(lanes.maximum(constant + dy * (slope + dy * curvature), -20))
    return where(alpha < MIN_ALPHA, 0, lanes.minimum(alpha, MAX_ALPHA))


@inline
def _composite(state: Float32, at: int, alpha: Lanes) -> Lanes:
    """Update a block's transmittance for a splat, and return the splat's weight in each pixel."""
    transmittance = load_wide(state, at + _TRANSMITTANCE)
    weight = alpha * transmittance
    left = transmittance - weight
    goes_on = left > MIN_TRANSMITTANCE
    store(state, at + _TRANSMITTANCE, where(goes_on, left, 0 - lanes.absolute(transmittance)))
    return where(goes_on, weight, 0)


@inline
def _features(splats: Float32, index: int) -> tuple[float, float, float, float]:
    red, green = splats[index, FEATURES], splats[index, FEATURES + 1]
    return red, green, splats[index, FEATURES + 2], splats[index, FEATURES + 3]


@inline
def _blocks(splats: Float32, index: int, left: int, top: int) -> tuple[int, int, int, int]:
    """Return the ranges of the tile's block columns and rows that lie under a splat."""
    return (
        max(int(splats[index, LEFT]) - left, 0) >> 2,
        min((int(splats[index, RIGHT]) - left >> 2) + 1, _COLUMNS),
        max(int(splats[index, TOP]) - top, 0) // _HEIGHT,
        min(max(int(splats[index, BOTTOM]) - top, 0) // _HEIGHT + 1, _ROWS),
    )


@inline
def _offsets(splats: Float32, index: int, x: int, y: int) -> tuple[Lanes, Lanes]:
    """Return where the pixels of the block at (x, y) lie from a splat's centre."""
    down = lanes.floor(lanes.count_wide() / 4)
    across = lanes.count_wide() - 4 * down
    return across + x - splats[index, U], down + y - splats[index, V]


@inline
def _fetch(splats: Float32, bins: Bins, entry: int) -> int:
    ahead = _upcoming(bins, entry, _LOOKAHEAD)
    lanes.prefetch(splats, ahead * SPLAT_SIZE)
    lanes.prefetch(splats, ahead * SPLAT_SIZE + BOTTOM)
    return splat_of(bins.entries[entry])


@inline
def _prefetch_slots(bins: Bins, entry: int, slot_gradients: Float32) -> None:
    lanes.prefetch(bins.first_slots, _upcoming(bins, entry, 2 * _LOOKAHEAD))
    at = bins.first_slots[_upcoming(bins, entry, _LOOKAHEAD)] * GRADIENT_SIZE
    lanes.prefetch(slot_gradients, at)
    lanes.prefetch(slot_gradients, at + 2 * GRADIENT_SIZE - 1)


@inline
def _upcoming(bins: Bins, entry: int, distance: int) -> int:
    return splat_of(bins.entries[min(entry + distance, len(bins.entries) - 1)])


@inline
def _corner(tile: int, image: Float32) -> tuple[int, int]:
    row, column = divmod(tile, image.shape[2] // TILE)
    return column * TILE, row * TILE


@inline
def _block_corner(image: Float32, plane: int, left: int, top: int, block: int) -> int:
    """Return the offset in `image` of a block's first pixel."""
    column, row = divmod(block, _ROWS)
    return int((plane * image.shape[1] + top + _HEIGHT * row) * image.shape[2] + left + 4 * column)


@kernel
def _tile_state() -> Float32:
    """Allocate a tile's state, aligned so that no set of lanes straddles a cache line."""
    buffer = np.empty(_COLUMNS * _ROWS * _BLOCK + WIDE, np.float32)
    start = -np.int64(buffer.ctypes.data // 4) % WIDE
    return buffer[start : start + len(buffer) - WIDE]
