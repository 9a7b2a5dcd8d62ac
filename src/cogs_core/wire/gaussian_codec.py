"""Compact bytes for one keyframe's Gaussians, at about five bytes each.

Means become a direction and a log depth in the anchor's frame. All columns are quantised more
finely than refinement's first steps, delta-coded and compressed with Zstandard. The first byte
gives the angular quantisation step.
"""

import numpy as np
import zstandard

from cogs_core.arrays import Float32
from cogs_core.errors import InputError
from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, ROTATION, Gaussians, per_column

MAX_GAUSSIANS = 2**21  # one for each 3x3 pixels of the largest image
_STEPS = per_column(mean=1, log_scale=1 / 2, rotation=1 / 4, logit_opacity=1, color=1 / 32)
_LARGEST = per_column(mean=1e3, log_scale=20, rotation=2, logit_opacity=20, color=1e3)
_NEAREST, _MAX_LOG_DEPTH = 0.01, 7  # metres, and the logarithm of a kilometre
_ANGULAR_STEP = 0.5  # of the angle that the median Gaussian subtends
_LOG_DEPTH_STEP = 2  # in angular steps
_DIRECTION, _DEPTH, _GREEN = slice(0, 2), slice(2, 3), COLOR.start + 1
_RED_AND_BLUE = [COLOR.start, COLOR.start + 2]
_DAMAGED = "A submap's Gaussians are damaged. Check its sender."


def encode_gaussians(gaussians: Gaussians) -> bytes:
    values, depth = gaussians.copy(), np.maximum(gaussians[:, _DEPTH], _NEAREST)
    values[:, _DIRECTION] /= depth
    values[:, _DEPTH] = np.log(depth)
    values[:, LOG_SCALE] -= values[:, _DEPTH]
    values[:, ROTATION] /= np.linalg.norm(values[:, ROTATION], axis=1, keepdims=True)
    size = np.exp(np.median(values[:, LOG_SCALE].max(axis=1))) if len(values) else 1
    precision = int(np.clip(-8 * np.log2(_ANGULAR_STEP * size), 0, 127))
    codes = np.rint(values / _steps(precision)).astype(np.int32)
    codes[:, _RED_AND_BLUE] -= codes[:, _GREEN, None]
    differences = np.diff(codes, axis=0, prepend=np.int32(0))
    zigzag = (differences << 1 ^ differences >> 31).astype("<u4", order="C")
    packer = zstandard.ZstdCompressor(1).compressobj(zigzag.nbytes)
    # A block for each byte of each column, so that each gets its own entropy code.
    blocks = [
        packer.compress(plane.tobytes()) + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        for plane in zigzag.view(np.uint8).T
    ]
    return b"".join([bytes([precision]), *blocks, packer.flush()])


def count_gaussians(data: bytes) -> int:
    """Return how many there are, without unpacking them."""
    try:
        count = zstandard.frame_content_size(data[1:]) // (COLUMNS * 4)
    except zstandard.ZstdError:
        raise InputError(_DAMAGED) from None
    if not 0 <= count <= MAX_GAUSSIANS:
        raise InputError(
            f"A keyframe has over {MAX_GAUSSIANS:,} Gaussians. Raise submaps.seed_spacing."
        )
    return count


def decode_gaussians(data: bytes) -> Gaussians:
    shape = COLUMNS * 4, count_gaussians(data)
    try:
        planes = np.frombuffer(zstandard.decompress(data[1:]), np.uint8).reshape(shape)
    except (zstandard.ZstdError, ValueError):
        raise InputError(_DAMAGED) from None
    zigzag = np.ascontiguousarray(planes.T).view("<u4")
    codes = (zigzag >> 1 ^ -(zigzag & 1)).view(np.int32).cumsum(axis=0, dtype=np.int32)
    codes[:, _RED_AND_BLUE] += codes[:, _GREEN, None]
    gaussians: Gaussians = np.multiply(codes, _steps(data[0]), dtype=np.float32)
    gaussians[:, LOG_SCALE] += gaussians[:, _DEPTH]
    gaussians[:, _DEPTH] = np.exp(gaussians[:, _DEPTH].clip(max=_MAX_LOG_DEPTH))
    gaussians[:, _DIRECTION] *= gaussians[:, _DEPTH]
    if (abs(gaussians) > _LARGEST).any() or not gaussians[:, ROTATION].any(axis=1).all():
        raise InputError("A submap's Gaussians are out of range. Check its sender.")
    return gaussians


def _steps(precision: int) -> Float32:
    steps, angle = _STEPS.copy(), 2 ** (-precision / 8)  # radians
    steps[_DIRECTION], steps[_DEPTH] = angle, _LOG_DEPTH_STEP * angle
    return steps
