"""Frames as the serialised messages that realsense2_camera would publish. This needs no ROS."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from cogs_core.arrays import Array
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.ros import names

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
TF_STATIC = "/tf_static"
_IMAGE, _INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
_TF = "tf2_msgs/msg/TFMessage"
_MAX_DEPTH = 65.535  # metres


class RealSense:
    def __init__(self, camera_name: str, lens: Lens) -> None:
        names.check_topic_name(camera_name)
        self._name, self._lens = camera_name, lens
        self._like_color = replace(lens, pinhole_depth=None)
        self._optical_frame = f"{camera_name}_color_optical_frame"
        self.info, self.color, self.depth = (
            f"{names.camera_prefix(camera_name)}/{topic}"
            for topic in (names.CAMERA_INFO, names.COLOR, names.DEPTH)
        )
        self.types = {TF_STATIC: _TF, self.info: _INFO, self.color: _IMAGE, self.depth: _IMAGE}

    def mount(self) -> bytes:
        """Return the message for `TF_STATIC`."""
        tum = poses.to_tum(poses.BODY_FROM_OPTICAL)
        parts = (
            _new("geometry_msgs/msg/Vector3", *tum[:3]),
            _new("geometry_msgs/msg/Quaternion", *tum[3:]),
        )
        header = _header(0, f"{self._name}_link")
        transform = _new("geometry_msgs/msg/Transform", *parts)
        stamped = _new("geometry_msgs/msg/TransformStamped", header, self._optical_frame, transform)
        return _serialise(_TF, [stamped])

    def messages(self, frame: Frame, nanoseconds: int) -> Iterator[tuple[str, bytes]]:
        """Yield each topic with its message."""
        header = _header(nanoseconds, self._optical_frame)
        depth = frame.depth
        if self._lens.pinhole_depth and not _has_pinhole_depth(self._lens):
            depth = self._like_color.distort_depth(self._lens.undistort_depth(depth))
        millimetres = np.rint(1000 * np.where(depth < _MAX_DEPTH, depth, 0).clip(0))
        yield self.info, self._calibration(header)
        yield self.color, _image(header, frame.color, "rgb8")
        yield self.depth, _image(header, millimetres.astype("<u2"), "16UC1")

    def _calibration(self, header: Any) -> bytes:
        camera, (model, d) = self._lens.raw, _distortion(self._lens)
        k, r, p = (
            each.ravel() for each in (camera.matrix, np.eye(3), camera.matrix @ np.eye(3, 4))
        )
        roi = _new("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        return _serialise(_INFO, header, camera.height, camera.width, model, d, k, r, p, 0, 0, roi)


def _distortion(lens: Lens) -> tuple[str, Array]:
    """Return the model and its coefficients, in the form that tells how depth is projected."""
    if lens.model == "equidistant":
        return lens.model, np.array(lens.distortion)
    # On these topics, plumb_bob implies pinhole depth. rational_polynomial implies distorted depth.
    model, count = ("plumb_bob", 5) if _has_pinhole_depth(lens) else ("rational_polynomial", 8)
    return model, np.pad(np.array(lens.distortion), (0, max(count - len(lens.distortion), 0)))


def _has_pinhole_depth(lens: Lens) -> bool:
    """Tell whether depth is projected as a RealSense's is."""
    return not lens.distortion or (
        lens.pinhole_depth == lens.raw and lens.model == "plumb_bob" and len(lens.distortion) <= 5
    )


def _image(header: Any, pixels: Array, encoding: str) -> bytes:
    data, (height, width) = pixels.ravel().view(np.uint8), pixels.shape[:2]
    return _serialise(_IMAGE, header, height, width, encoding, 0, len(data) // height, data)


def _header(nanoseconds: int, frame: str) -> Any:
    stamp = _new("builtin_interfaces/msg/Time", *divmod(nanoseconds, 10**9))
    return _new("std_msgs/msg/Header", stamp, frame)


def _new(kind: str, *fields: Any) -> Any:
    return TYPESTORE.types[kind](*fields)


def _serialise(kind: str, *fields: object) -> bytes:
    return bytes(TYPESTORE.serialize_cdr(_new(kind, *fields), kind))
