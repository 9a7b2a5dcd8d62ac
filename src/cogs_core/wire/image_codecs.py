"""Compact bytes for a keyframe's images."""

import io
import warnings

import cv2
import numpy as np
from PIL import Image

from cogs_core.arrays import Array, Bytes, Float32, Mask
from cogs_core.errors import InputError

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 93, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
_MIN_PSNR = 41.0  # dB; under this, an image is encoded without chroma subsampling
_PNG = [cv2.IMWRITE_PNG_COMPRESSION, 5]
# Depth is coded by its logarithm, so that steps grow with range, as the sensor's noise does.
_DEPTH_STEP, _DEPTH_AT_ZERO = 1 / 2048, 0.05
_COARSEST = 16  # steps; the largest multiple that codes are rounded to
_EDGE = 48  # steps; a larger second difference is a depth edge, not noise
_ROUNDING = 3.0  # the multiple that codes are rounded to, over their mean second difference


def encode_color(color: Bytes) -> bytes:
    bgr = cv2.cvtColor(color, cv2.COLOR_RGB2BGR)
    for sampling in cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444:
        options = [*_JPEG, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
        data = cv2.imencode(".jpg", bgr, options)[1].tobytes()
        if cv2.PSNR(decode_color(data), color) > _MIN_PSNR:
            break
    return data


def decode_color(data: bytes) -> Bytes:
    return _decode_image(data, cv2.IMREAD_COLOR_RGB)


def encode_depth(depth: Float32) -> bytes:
    codes = np.log(np.maximum(depth / _DEPTH_AT_ZERO, 1)) / _DEPTH_STEP
    # Rounding that stays under the sensor's own noise loses nothing.
    curvature = abs(np.diff(codes[::4], 2))[codes[::4, 1:-1] > 0]
    noise = curvature.sum(where=curvature < _EDGE) / max(curvature.size, 1)
    multiple = 2 ** int(np.log2(np.clip(_ROUNDING * noise, 1, _COARSEST)))
    rounded = (codes / multiple).round().astype(np.uint16) * multiple
    return cv2.imencode(".png", rounded, _PNG)[1].tobytes()


def decode_depth(data: bytes) -> Float32:
    codes = _decode_image(data, cv2.IMREAD_ANYDEPTH)
    return np.asarray(_DEPTH_AT_ZERO * np.exp(codes * np.float32(_DEPTH_STEP)) * (codes > 0))


def encode_mask(kept: Mask) -> bytes:
    return cv2.imencode(".png", kept.view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()


def decode_mask(data: bytes) -> Mask:
    return np.asarray(_decode_image(data, cv2.IMREAD_GRAYSCALE) > 0)


def describe_image(data: bytes) -> tuple[str | None, str, tuple[int, int]] | None:
    """Return an image's format, mode and size from its header, or None if it has none."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of sizes that the caller will refuse
            image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF"])
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    return image.format, image.mode, image.size


def _decode_image(data: bytes, flags: int) -> Array:
    flags |= cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise InputError("A keyframe's image is damaged. Check its sender.")
    return image
