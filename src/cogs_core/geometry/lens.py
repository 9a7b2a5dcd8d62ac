"""Converting between a real camera's images and the pinhole images that all stages work on."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from cogs_core.arrays import Array, Bytes, Float32, Mask
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.distortion import MODELS, Model, PixelMap
from cogs_core.wire.image_codecs import decode_mask, encode_mask

MIN_SIDE, MAX_SIDE = 64, 4096  # pixels
_SAME_SURFACE = 0.01  # relative change of depth within half a pixel


@dataclass(frozen=True)
class Lens:
    raw: Camera  # as calibrated
    distortion: Annotated[tuple[float, ...], Meta(max_length=14)]  # OpenCV's order; may be empty
    pinhole: Camera  # of the undistorted images, which are as large as the raw ones
    mask: bytes = b""  # a PNG of the raw size that is 0 where pixels are ignored
    readout: float = 0.0  # seconds from the first row to the last; 0 for a global shutter
    model: Model = "plumb_bob"
    # The camera of raw depth if only colour is distorted, as with a RealSense's aligned depth.
    pinhole_depth: Camera | None = None

    @classmethod
    def of(
        cls,
        camera: Camera,
        distortion: tuple[float, ...] = (),
        model: Model = "plumb_bob",
        pinhole_depth: Camera | None = None,
    ) -> "Lens":
        camera, distortion = _checked(camera), tuple(map(float, distortion))
        if not any(distortion):
            return cls(camera, (), camera)
        if model not in MODELS or len(distortion) not in MODELS[model].counts:
            raise InputError(
                f"The calibration has {len(distortion)} coefficients of {model!r}. Give 4, 5, 8, "
                "12 or 14 of plumb_bob, 4 of equidistant, or rectified images."
            )
        if not np.isfinite(distortion).all() or MODELS[model](camera, distortion).folds():
            raise InputError(
                "The distortion coefficients fold the image over itself. Calibrate again, with "
                "the target in the corners too."
            )
        depth = _checked(pinhole_depth) if pinhole_depth else None
        if depth and depth.size != camera.size:
            raise InputError("pinhole_depth must have the camera's size. Resize the depth images.")
        pinhole = MODELS[model](camera, distortion).pinhole()
        return cls(camera, distortion, pinhole, model=model, pinhole_depth=depth)

    def resized(self, width: int, height: int) -> "Lens":
        """Return the lens of the resized images, without a mask."""
        depth = self.pinhole_depth.resized(width, height) if self.pinhole_depth else None
        return Lens.of(self.raw.resized(width, height), self.distortion, self.model, depth)

    def masked(self, path: Path | str) -> "Lens":
        """Return the lens that ignores the black pixels of an image file, scaled to fit."""
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if Path(path).is_file() else None
        if image is not None and self.raw.has_shape_of(*image.shape[::-1]):
            ignored = (image <= image.max() // 2).astype(np.float32)
            # A pixel that mixes in any ignored one is ignored too.
            kept = cv2.resize(ignored, self.raw.size, interpolation=cv2.INTER_AREA) == 0
            if kept.any():
                return replace(self, mask=encode_mask(kept))
        raise InputError(
            f"{path} is no mask. Give an image of {self.raw.width}x{self.raw.height}, or of that "
            "shape, that is black where pixels are to be ignored, and white elsewhere."
        )

    def undistort(self, frame: Frame) -> Frame:
        if not self.distortion:
            return frame
        color = resample(frame.color, self._raw_pixels)
        return replace(frame, color=color, depth=self.undistort_depth(frame.depth))

    def undistort_depth(self, depth: Float32) -> Float32:
        """Return raw depth [H, W] as the `pinhole` camera sees it."""
        return _resample_depth(depth, self._raw_depth_pixels) if self.distortion else depth

    def distort_depth(self, depth: Float32) -> Float32:
        """Return the `pinhole` camera's depth [H, W] as raw depth."""
        if self.pinhole_depth:
            return _resample_depth(depth, _pixels_between(self.pinhole_depth, self.pinhole))
        return _resample_depth(depth, self._pinhole_pixels) if self.distortion else depth

    def distort(self, color: Bytes) -> Bytes:
        """Return what the real camera shows of a pinhole image [H, W, 3]."""
        return resample(color, self._pinhole_pixels) if self.distortion else color

    @cached_property
    def visible(self) -> Mask:
        """[H, W]: the pinhole pixels that the real camera sees, and the mask leaves."""
        return self._undistort_mask(decode_mask(self.mask) if self.mask else None)

    def _undistort_mask(self, kept: Mask | None) -> Mask:
        kept = np.ones(self.raw.size[::-1], bool) if kept is None else kept
        return np.asarray(cv2.remap(kept.view(np.uint8), *self._raw_pixels, cv2.INTER_NEAREST) > 0)

    @cached_property
    def _raw_pixels(self) -> PixelMap:
        coefficients = self.distortion or (0.0,) * 4
        return MODELS[self.model](self.raw, coefficients).raw_pixels(self.pinhole)

    @cached_property
    def _pinhole_pixels(self) -> PixelMap:
        return MODELS[self.model](self.raw, self.distortion).pinhole_pixels(self.pinhole)

    @cached_property
    def _raw_depth_pixels(self) -> PixelMap:
        if self.pinhole_depth is None:
            return self._raw_pixels
        u, v = _pixels_between(self.pinhole, self.pinhole_depth)
        return np.where(self._undistort_mask(None), u, -1), v  # no depth where there is no colour


def _checked(camera: Camera) -> Camera:
    """Return a valid camera in plain numbers, which messages can encode."""
    camera = Camera(int(camera.width), int(camera.height), *camera.intrinsics)
    if not (np.isfinite(camera.intrinsics).all() and min(camera.fx, camera.fy) > 1):
        raise InputError("The calibration is no camera's. Give fx, fy, cx and cy in pixels.")
    if min(camera.size) < MIN_SIDE or max(camera.size) > MAX_SIDE:
        raise InputError(
            f"Images of {camera.width}x{camera.height} are outside the limits: "
            f"resize them to between {MIN_SIDE} and {MAX_SIDE} pixels a side."
        )
    return camera


def _pixels_between(target: Camera, source: Camera) -> PixelMap:
    """Return where each pixel of one pinhole camera lies in another with the same pose."""
    return MODELS["plumb_bob"](source, (0.0,) * 4).raw_pixels(target)


def _resample_depth(depth: Float32, pixels: PixelMap) -> Float32:
    """Interpolate bilinearly within a surface, and take the nearest pixel at depth edges."""
    nearest, linear = (
        cv2.remap(depth, *pixels, how) for how in (cv2.INTER_NEAREST, cv2.INTER_LINEAR)
    )
    on_surface = cv2.absdiff(linear, nearest) < _SAME_SURFACE * nearest
    return np.asarray(np.where(on_surface, linear, nearest), np.float32)


def resample(color: Bytes, pixels: tuple[Array, Array]) -> Bytes:
    image = cv2.remap(color, *pixels, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(image, color.dtype)
