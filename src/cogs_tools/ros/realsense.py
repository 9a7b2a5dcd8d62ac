"""Frames as the serialised messages that realsense2_camera would publish. This needs no ROS."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from cogs_core import poses
from cogs_core.arrays import Array
from cogs_core.frame import Frame
from cogs_core.lens import Lens
from cogs_core.ros import names

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
TF_STATIC = "/tf_static"
_IMAGE, _INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
_TF = "tf2_msgs/msg/TFMessage"
_MAX_DEPTH = 65.535  # metres


class RealSense:
    def __init__(self, camera_name: str, lens: Lens) -> None:
        names.check_robot_name(camera_name)
        self._name, self._lens = camera_name, lens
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
        millimetres = np.rint(1000 * np.where(frame.depth < _MAX_DEPTH, frame.depth, 0).clip(0))
        yield self.info, self._calibration(header)
        yield self.color, _image(header, frame.color, "rgb8")
        yield self.depth, _image(header, millimetres.astype("<u2"), "16UC1")

    def _calibration(self, header: Any) -> bytes:
        camera, distortion = self._lens.raw, self._lens.distortion
        model = "rational_polynomial" if len(distortion) > 5 else "plumb_bob"
        d = np.pad(np.array(distortion, float), (0, max(5 - len(distortion), 0)))
        k, r, p = (
            each.ravel() for each in (camera.matrix, np.eye(3), camera.matrix @ np.eye(3, 4))
        )
        roi = _new("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        return _serialise(_INFO, header, camera.height, camera.width, model, d, k, r, p, 0, 0, roi)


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
