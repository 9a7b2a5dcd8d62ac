"""Compact bytes for colour, depth and Gaussians."""

import cv2
import numpy as np
import zstandard

from cogs_core.arrays import Array, Bytes, Float32
from cogs_core.errors import InputError
from cogs_core.gaussians import COLUMNS, Gaussians, per_column

_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]
# Depth is coded by its logarithm, so that steps grow with range, as the sensor's noise does.
_DEPTH_STEP, _DEPTH_AT_ZERO = 1 / 2048, 0.05
_STEPS = per_column(mean=2**-12, log_scale=2**-5, rotation=2**-7, logit_opacity=2**-3, color=2**-8)
MAX_GAUSSIANS = 2**24  # in one keyframe: one for each pixel of the largest image


def encode_color(color: Bytes) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(color, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def decode_color(data: bytes) -> Bytes:
    return _decode_image(data, cv2.IMREAD_COLOR_RGB)


def encode_depth(depth: Float32) -> bytes:
    codes = np.log(np.maximum(depth / _DEPTH_AT_ZERO, 1)) / _DEPTH_STEP
    return cv2.imencode(".png", codes.round().astype(np.uint16))[1].tobytes()


def decode_depth(data: bytes) -> Float32:
    codes = _decode_image(data, cv2.IMREAD_ANYDEPTH)
    return np.asarray(_DEPTH_AT_ZERO * np.exp(codes * np.float32(_DEPTH_STEP)) * (codes > 0))


def encode_gaussians(gaussians: Gaussians) -> bytes:
    """Round to fixed point, take differences down each column, and group bytes of equal rank."""
    differences = np.diff(np.rint(gaussians / _STEPS).astype(np.int64), axis=0, prepend=0)
    zigzag = (differences << 1 ^ differences >> 63).astype("<u4", order="C")
    return zstandard.compress(zigzag.view(np.uint8).T.tobytes())


def decode_gaussians(data: bytes) -> Gaussians:
    try:
        if not 0 <= zstandard.frame_content_size(data) <= MAX_GAUSSIANS * COLUMNS * 4:
            raise ValueError("too many")
        planes = np.frombuffer(zstandard.decompress(data), np.uint8).reshape(COLUMNS * 4, -1)
    except (zstandard.ZstdError, ValueError) as error:
        raise InputError(f"A submap's Gaussians are damaged ({error}). Send it again.") from None
    zigzag = np.ascontiguousarray(planes.T).view("<u4").astype(np.int64)
    return np.asarray(np.cumsum(zigzag >> 1 ^ -(zigzag & 1), axis=0) * _STEPS, np.float32)


def _decode_image(data: bytes, flags: int) -> Array:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise InputError("A keyframe's image is damaged. Send it again.")
    return image
