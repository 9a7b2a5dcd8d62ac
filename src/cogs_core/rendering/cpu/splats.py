"""The layouts that the CPU rasteriser's stages hand to each other."""

from cogs_core.arrays import Float32
from cogs_core.kernels.compiling import inline

# A splat is a projected Gaussian: one float32 row, one cache line long.
U, V = 0, 1  # centre in pixels
CONIC = 2  # xx, xy, yy of the inverse covariance
OPACITY = 5
FEATURES = 6  # red, green, blue, depth
SPLAT_DEPTH = FEATURES + 3
LEFT, TOP, RIGHT, BOTTOM = 10, 11, 12, 13  # first and last pixels that it reaches; 0 and -1 if none
SPLAT_SIZE = 16
GRADIENT_SIZE = 10  # gradients are kept for the columns before LEFT

TILE_SHIFT = 5
TILE = 1 << TILE_SHIFT  # pixels; a tile's state fits the first-level cache


@inline
def tile_span(splats: Float32, index: int) -> tuple[int, int, int, int]:
    """Return the first column and row of the tiles that a splat touches, and how many of each."""
    left, top = int(splats[index, LEFT]) >> TILE_SHIFT, int(splats[index, TOP]) >> TILE_SHIFT
    right, bottom = int(splats[index, RIGHT]), int(splats[index, BOTTOM])
    return left, top, (right >> TILE_SHIFT) + 1 - left, (bottom >> TILE_SHIFT) + 1 - top
