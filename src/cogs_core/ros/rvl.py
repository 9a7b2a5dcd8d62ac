"""RVL, the run-length and variable-length depth code (Wilson 2017) of compressedDepth."""

import numpy as np

from cogs_core.arrays import Array, Bytes
from cogs_core.errors import InputError
from cogs_core.geometry.lens import MAX_SIDE
from cogs_core.kernels.compiling import kernel


def decode_rvl(data: Bytes) -> Array:
    """Decode a width, a height and the code, all in 32-bit words, to uint16 [H, W]."""
    words = data[: len(data) // 4 * 4].copy().view("<u4")
    if len(words) > 2 and 0 < words[:2].min() <= words[:2].max() <= MAX_SIDE:
        image = np.zeros((words[1], words[0]), np.uint16)
        if _fill(_numbers(words[2:]), image.reshape(-1)):
            return image
    raise InputError("An RVL depth image is damaged. Check its publisher.")


@kernel
def _numbers(words: Array) -> Array:
    """Each nibble, from a word's highest down, holds three bits and a flag for more to come."""
    numbers = np.empty(8 * len(words), np.int32)
    count = value = shift = 0
    for at in range(8 * len(words)):
        nibble = np.int64(words[at >> 3]) >> (28 - 4 * (at & 7))
        value, shift = value | int(nibble & 7) << shift, min(shift + 3, 27)
        if not nibble & 8:
            numbers[count] = value
            count, value, shift = count + 1, 0, 0
    return numbers[:count]


@kernel
def _fill(numbers: Array, pixels: Array) -> bool:
    """Runs are a count of zeros, a count of depths, and each depth's zigzag difference."""
    read = written = depth = 0
    while written < len(pixels) and read + 2 <= len(numbers):
        written, count, read = written + numbers[read], numbers[read + 1], read + 2
        if written + count > len(pixels) or read + count > len(numbers):
            return False
        for i in range(count):
            depth += (numbers[read + i] >> 1) ^ -(numbers[read + i] & 1)
            pixels[written + i] = depth
        written, read = written + count, read + count
    return written == len(pixels)
