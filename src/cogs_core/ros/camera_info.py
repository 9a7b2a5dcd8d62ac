"""A sensor_msgs calibration, and the lens that follows from it for the images of given topics."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cogs_core.arrays import Array
from cogs_core.errors import InputError
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.ros.camera_topics import is_aligned_by_realsense, is_rectified

# How aligned depth is projected if colour is distorted: like the colour, by K alone, or by P.
DepthProjection = Literal["distorted", "pinhole", "rectified"]

DISTORTION_MODELS = "plumb_bob", "rational_polynomial", "equidistant"


class Window(NamedTuple):
    """The part of the sensor that the images show, in unbinned pixels (REP 104)."""

    left: int = 0
    top: int = 0
    width: int = 0  # 0 for all
    height: int = 0
    binning_x: int = 0  # 0 counts as 1
    binning_y: int = 0

    def apply(self, camera: Camera) -> Camera:
        across, down = self.binning_x or 1, self.binning_y or 1
        width, height = (
            (self.width or camera.width) // across,
            (self.height or camera.height) // down,
        )
        if not (width and height):
            raise InputError("camera_info's binning and roi leave no image. Check its publisher.")
        cx, cy = camera.cx - self.left, camera.cy - self.top
        cropped = replace(camera, width=width * across, height=height * down, cx=cx, cy=cy)
        return cropped if across == down == 1 else cropped.resized(width, height)


_WHOLE = Window()


@dataclass(frozen=True)
class CameraInfo:
    raw: Camera  # K, at the sensor's full size
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"
    rectified: Camera | None = None  # P
    window: Window = _WHOLE

    @classmethod
    def of(cls, message: Any) -> "CameraInfo":
        # ROS 1 spells these in capitals.
        k, d, p = (getattr(message, name) for name in ("kdp" if hasattr(message, "k") else "KDP"))
        size, roi = (message.width, message.height), message.roi
        if (raw := camera_of(size, k)) is None or not np.isfinite(d).all():
            raise InputError("camera_info holds no calibration. Calibrate the camera.")
        region = roi.x_offset, roi.y_offset, roi.width, roi.height
        window = Window(*region, message.binning_x, message.binning_y)
        return cls(raw, tuple(map(float, d)), message.distortion_model, camera_of(size, p), window)

    def for_images_of(self, size: tuple[int, int] | None) -> "CameraInfo":
        """Drop the window if the calibration fits without it: some drivers apply it themselves."""
        return replace(self, window=_WHOLE) if size == self.raw.size else self

    def depth_projection(self, depth_topic: str) -> DepthProjection:
        # The RealSense SDK's aligner ignores the distortion that its driver publishes as plumb_bob.
        if is_aligned_by_realsense(depth_topic) and self.model == "plumb_bob":
            return "pinhole"
        return "rectified" if is_rectified(depth_topic) else "distorted"

    def lens(self, rectified: bool = False, depth: DepthProjection = "distorted") -> Lens:
        """Return the lens of the raw images or of the `rectified` ones."""
        by_k, by_p = self.window.apply(self.raw), self.window.apply(self.rectified or self.raw)
        if rectified:
            return Lens.of(by_p)
        if any(self.distortion) and self.model not in DISTORTION_MODELS:
            raise InputError(
                f"camera_info has the distortion model {self.model!r}. Give rectified images, or "
                f"a calibration in one of {', '.join(DISTORTION_MODELS)}."
            )
        pinhole_depth = {"distorted": None, "pinhole": by_k, "rectified": by_p}[depth]
        if self.model == "equidistant":
            return Lens.of(by_k, self.distortion, "equidistant", pinhole_depth)
        return Lens.of(by_k, self.distortion, "plumb_bob", pinhole_depth)


def camera_of(size: tuple[int, int], numbers: Array | list[float]) -> Camera | None:
    """Return the camera of a row-major 3x3 or 3x4 matrix, or None if that is not filled in."""
    if len(numbers) not in (9, 12):
        return None
    matrix = np.reshape(numbers, (3, -1))[:, :3]
    known = np.isfinite(matrix).all() and min(matrix[0, 0], matrix[1, 1]) > 1
    return Camera.from_matrix(*size, matrix) if known else None
