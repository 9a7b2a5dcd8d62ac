"""Between a real camera's images and the pinhole images that everything else works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from cogs_core.arrays import Array, Bytes, Float32, Mask
from cogs_core.camera import Camera
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.wire.image_codecs import decode_mask, encode_mask

MIN_SIDE, MAX_SIDE = 64, 4096  # pixels


@dataclass(frozen=True)
class Lens:
    raw: Camera  # as calibrated
    distortion: Annotated[tuple[float, ...], Meta(max_length=14)]  # OpenCV's order; may be empty
    pinhole: Camera  # of the undistorted images, which are as large and lose no raw pixel
    mask: bytes = b""  # a PNG of the raw size that is 0 where pixels are ignored
    readout: float = 0.0  # seconds from the first row to the last; 0 for a global shutter

    @classmethod
    def of(cls, camera: Camera, distortion: tuple[float, ...] = ()) -> "Lens":
        # Plain numbers, which the wire can carry, whatever array they were taken from.
        size, distortion = (int(camera.width), int(camera.height)), tuple(map(float, distortion))
        camera = Camera(*size, *camera.intrinsics)
        if not (
            np.isfinite([*camera.intrinsics, *distortion]).all() and min(camera.fx, camera.fy) > 1
        ):
            raise InputError("The calibration is no camera's. Give fx, fy, cx and cy in pixels.")
        if min(size) < MIN_SIDE or max(size) > MAX_SIDE:
            raise InputError(
                f"Images of {size[0]}x{size[1]} are outside the limits: "
                f"resize them to between {MIN_SIDE} and {MAX_SIDE} pixels a side."
            )
        if not any(distortion):
            return cls(camera, (), camera)
        matrix, _ = cv2.getOptimalNewCameraMatrix(camera.matrix, np.array(distortion), size, 1)
        if _folds(camera, distortion):
            raise InputError(
                "The distortion coefficients fold the image over itself. Calibrate again, with "
                "the target in the corners too."
            )
        return cls(camera, distortion, Camera.from_matrix(*size, matrix))

    def masked(self, path: Path) -> "Lens":
        """Return the lens that ignores the black pixels of an image file."""
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.is_file() else None
        if image is None or image.shape != (self.raw.height, self.raw.width) or not image.any():
            raise InputError(
                f"{path} is no mask. Give a {self.raw.width}x{self.raw.height} image that is "
                "black where pixels are to be ignored, and white elsewhere."
            )
        return replace(self, mask=encode_mask(image > image.max() // 2))

    def undistort(self, frame: Frame) -> Frame:
        if not self.distortion:
            return frame
        color = resample(frame.color, self._raw_pixels)
        return replace(frame, color=color, depth=self.undistort_depth(frame.depth))

    def undistort_depth(self, depth: Float32) -> Float32:
        return _pick(depth, self._raw_pixels) if self.distortion else depth

    def distort_depth(self, depth: Float32) -> Float32:
        return _pick(depth, self._pinhole_pixels) if self.distortion else depth

    def distort(self, color: Bytes) -> Bytes:
        """Return what the real camera shows of a pinhole image [H, W, 3]."""
        return resample(color, self._pinhole_pixels) if self.distortion else color

    @cached_property
    def visible(self) -> Mask:
        """[H, W]: the pinhole pixels that the real camera sees, and the mask leaves."""
        size = self.raw.height, self.raw.width
        kept = decode_mask(self.mask) if self.mask else np.ones(size, bool)
        return np.asarray(cv2.remap(kept.view(np.uint8), *self._raw_pixels, cv2.INTER_NEAREST) > 0)

    @cached_property
    def _raw_pixels(self) -> tuple[Array, Array]:
        return cv2.initUndistortRectifyMap(*self._model, cv2.CV_32FC1)

    @cached_property
    def _pinhole_pixels(self) -> tuple[Array, Array]:
        return cv2.initInverseRectificationMap(*self._model, cv2.CV_32FC1)

    @property
    def _model(self) -> tuple[Array, Array, Array, Array, tuple[int, int]]:
        distortion = np.array(self.distortion or (0.0,) * 4)
        size = self.raw.width, self.raw.height
        return self.raw.matrix, distortion, np.eye(3), self.pinhole.matrix, size


def _folds(camera: Camera, distortion: tuple[float, ...]) -> bool:
    """Tell whether ever wider rays turn back inwards before they reach the image's sides."""
    rays = np.outer(np.tan(np.radians(np.arange(80))), [1.0, 0, 0]) + np.array([0, 0, 1])
    zero = np.zeros(3)
    across = cv2.projectPoints(rays, zero, zero, np.eye(3), np.array(distortion))[0][:, 0, 0]
    rising = np.logical_and.accumulate(np.diff(across, prepend=-1) > 0)
    return bool(across[rising].max() < camera.width / 2 / camera.fx)


def _pick(depth: Float32, pixels: tuple[Array, Array]) -> Float32:
    # Interpolated depth would float between the two sides of an edge.
    return np.asarray(cv2.remap(depth, *pixels, cv2.INTER_NEAREST), np.float32)


def resample(color: Bytes, pixels: tuple[Array, Array]) -> Bytes:
    image = cv2.remap(color, *pixels, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(image, np.uint8)
