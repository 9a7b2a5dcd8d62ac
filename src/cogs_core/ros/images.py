"""Decoding sensor_msgs images and calibration, whether rclpy or a bag reader made the message."""

import struct
from typing import Any

import cv2
import numpy as np
from rosbags.image.image import ImageError, convert_color, to_cvtype

from cogs_core.arrays import Array, Bytes, Float32
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry.lens import MAX_SIDE, Lens
from cogs_core.ros.camera_info import CameraInfo
from cogs_core.ros.rvl import decode_rvl
from cogs_core.wire.image_codecs import describe_image

Message = Any

_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth
_METRES_PER_UNIT = {"uint16": 0.001, "float32": 1.0}  # REP 118
ALIGN = "Start realsense2_camera with align_depth.enable:=true, and use aligned_depth_to_color."


def stamp_of(message: Message) -> float:
    return float(message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec)


def nanoseconds_of(stamp: float) -> int:
    """Round to the microsecond, which is a float64's precision at present Unix times."""
    return round(stamp * 1e6) * 1000


def lens_of(info: Message) -> Lens:
    """Return the lens of a camera_info's raw images."""
    return CameraInfo.of(info).lens()


def size_of(image: Message) -> tuple[int, int] | None:
    """Return the width and height without decoding, or None if the image is damaged."""
    if not hasattr(image, "format"):
        return image.width, image.height
    header = describe_image(bytes(image.data))
    return header[2] if header else None


def decode_frame(color: Message, depth: Message, lens: Lens, aligned: bool = False) -> Frame:
    """Decode a pair. Unless it is known to be `aligned`, both must have one frame_id."""
    ours, theirs = color.header.frame_id, depth.header.frame_id
    if ours != theirs and not aligned:
        raise InputError(f"Depth is not aligned: it is in {theirs!r}, colour in {ours!r}. {ALIGN}")
    stamp = stamp_of(color)
    frame = Frame(stamp, color_of(color), depth_of(depth), stamp_of(depth) - stamp)
    sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (frame.color, frame.depth)]
    if sizes[0] != sizes[1]:
        raise InputError(f"Depth is not aligned: it is {sizes[1]}, colour {sizes[0]}. {ALIGN}")
    if sizes[0] != (calibrated := f"{lens.raw.width}x{lens.raw.height}"):
        raise InputError(
            f"Images are {sizes[0]}, but camera_info is for {calibrated}. "
            "Give the colour camera's own camera_info."
        )
    return frame


def color_of(message: Message) -> Bytes:
    """Return RGB [H, W, 3]."""
    if hasattr(message, "format"):
        return _decompress(np.frombuffer(message.data, np.uint8), cv2.IMREAD_COLOR_RGB)
    try:
        return np.asarray(convert_color(_pixels(message), message.encoding, "rgb8"), np.uint8)
    except (ImageError, cv2.error):
        raise InputError(
            f"The colour image is {message.encoding!r}. Give a colour encoding, such as rgb8."
        ) from None


def depth_of(message: Message) -> Float32:
    """Return metres [H, W]; unknown depth is 0 or not finite."""
    depth = raw_depth_of(message)
    return np.multiply(depth, _METRES_PER_UNIT[depth.dtype.name], dtype=np.float32)


def raw_depth_of(message: Message) -> Array:
    """Return [H, W], as 16-bit integers or 32-bit floats."""
    depth = _compressed_depth(message) if hasattr(message, "format") else _pixels(message)
    if depth.ndim != 2 or depth.dtype.name not in _METRES_PER_UNIT:
        raise InputError(
            f"The depth image is {getattr(message, 'encoding', None) or message.format!r}. "
            "Give 16UC1 millimetres or 32FC1 metres, raw or as compressedDepth."
        )
    return depth


def _pixels(image: Message) -> Array:
    try:
        _, _, kind, channels = to_cvtype(image.encoding)
        dtype = np.dtype(kind).newbyteorder(">" if image.is_bigendian else "<")
        strides = image.step, channels * dtype.itemsize, dtype.itemsize
        if image.step < image.width * strides[1]:
            raise ValueError("its step is shorter than a row")
        pixels = np.ndarray((image.height, image.width, channels), dtype, image.data, 0, strides)
    except (ImageError, TypeError, ValueError) as error:
        raise InputError(f"Cannot decode an image: {error}. Check its publisher.") from None
    return np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels, kind)


def _compressed_depth(message: Message) -> Array:
    data = np.frombuffer(message.data, np.uint8)
    encoding, _, transport = message.format.partition(";")
    if "compressedDepth" not in transport:
        return _decompress(data, cv2.IMREAD_UNCHANGED)
    body = data[_DEPTH_HEADER.size :]
    codes = decode_rvl(body) if "rvl" in transport else _decompress(body, cv2.IMREAD_UNCHANGED)
    if encoding != "32FC1":
        return codes
    _, numerator, offset = _DEPTH_HEADER.unpack_from(data.data)
    return np.where(codes > 0, numerator / (codes - np.float32(offset)), np.float32(0))


def _decompress(data: Bytes, flags: int) -> Array:
    header = describe_image(data.tobytes())
    if header and max(header[2]) > MAX_SIDE:
        raise InputError(f"A compressed image is over {MAX_SIDE} pixels a side. Make it smaller.")
    image = cv2.imdecode(data, flags) if header else None
    if image is None:
        raise InputError(
            "Cannot decode a compressed image. Give colour as JPEG or PNG, and depth as "
            "compressedDepth."
        )
    return image
