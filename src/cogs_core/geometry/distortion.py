"""Lens distortion models, under the names that ROS gives them."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np

from cogs_core.arrays import Array, Float64
from cogs_core.geometry.camera import Camera

Model = Literal["plumb_bob", "equidistant"]
PixelMap = tuple[Array, Array]  # u and v [H, W] float32, as `cv2.remap` takes them

# Largest angle from the axis. A wider pinhole image would have too few pixels at its centre.
_WIDEST = np.radians(60)


@dataclass(frozen=True)
class RadialTangential:
    """OpenCV's standard model. With 8 coefficients, ROS calls it rational_polynomial."""

    counts: ClassVar[tuple[int, ...]] = 4, 5, 8, 12, 14
    raw: Camera
    coefficients: tuple[float, ...]

    def folds(self) -> bool:
        """Tell whether the distorted radius stops rising before it reaches the image's sides."""
        rays = np.outer(np.tan(np.radians(np.arange(80))), [1.0, 0, 0]) + np.array([0, 0, 1])
        zero, coefficients = np.zeros(3), np.array(self.coefficients)
        across = cv2.projectPoints(rays, zero, zero, np.eye(3), coefficients)[0][:, 0, 0]
        return bool(across[_rising(across)].max() < self.raw.width / 2 / self.raw.fx)

    def pinhole(self) -> Camera:
        """Return the pinhole camera of the same size that loses no raw pixel."""
        raw, coefficients = self.raw, np.array(self.coefficients)
        matrix, _ = cv2.getOptimalNewCameraMatrix(raw.matrix, coefficients, raw.size, 1)
        return Camera.from_matrix(*raw.size, matrix)

    def raw_pixels(self, pinhole: Camera) -> PixelMap:
        """Return where each pinhole pixel lies in the raw image."""
        return cv2.initUndistortRectifyMap(*_arguments(self, pinhole), cv2.CV_32FC1)

    def pinhole_pixels(self, pinhole: Camera) -> PixelMap:
        """Return where each raw pixel lies in the pinhole image."""
        return cv2.initInverseRectificationMap(*_arguments(self, pinhole), cv2.CV_32FC1)


@dataclass(frozen=True)
class Equidistant:
    """Kannala and Brandt's fisheye model: the radius is a polynomial in the angle from the axis."""

    counts: ClassVar[tuple[int, ...]] = (4,)
    raw: Camera
    coefficients: tuple[float, ...]

    def folds(self) -> bool:
        angles, radii = self._profile()
        return bool(angles[-1] < _WIDEST and radii[-1] < self.raw.width / 2 / self.raw.fx)

    def pinhole(self) -> Camera:
        """Return the pinhole camera of the same size that sees as much, up to `_WIDEST`."""
        rays = self._rays().clip(-np.tan(_WIDEST), np.tan(_WIDEST))
        low, high = rays.min(axis=(1, 2)), rays.max(axis=(1, 2))
        focal = (np.array(self.raw.size) - 1) / (high - low)
        return Camera(*self.raw.size, *focal.tolist(), *(-low * focal).tolist())

    def raw_pixels(self, pinhole: Camera) -> PixelMap:
        u, v = cv2.fisheye.initUndistortRectifyMap(*_arguments(self, pinhole), cv2.CV_32FC1)
        # Rays past the polynomial's turning point would land inside the image again.
        angles = np.arctan(np.hypot(*_normalised_pixels(pinhole)))
        return np.where(angles <= self._profile()[0][-1], u, -1), v

    def pinhole_pixels(self, pinhole: Camera) -> PixelMap:
        x, y = self._rays().astype(np.float32)
        return x * pinhole.fx + pinhole.cx, y * pinhole.fy + pinhole.cy

    def _profile(self) -> tuple[Float64, Float64]:
        """Return angles [N] from the axis and their normalised radii [N], while the radii rise."""
        angles = np.radians(np.arange(0, 85, 0.05))
        radii = angles * np.polyval([*self.coefficients[::-1], 1], angles**2)
        return angles[_rising(radii)], radii[_rising(radii)]

    def _rays(self) -> Float64:
        """Return x / z and y / z [2, H, W] of the raw pixels."""
        angles, radii = self._profile()
        distorted = _normalised_pixels(self.raw)
        radius = np.hypot(*distorted).clip(1e-9)
        return np.asarray(distorted * np.tan(np.interp(radius, radii, angles)) / radius)


Distortion = RadialTangential | Equidistant
MODELS: dict[Model, type[Distortion]] = {"plumb_bob": RadialTangential, "equidistant": Equidistant}


def _arguments(
    distortion: Distortion, pinhole: Camera
) -> tuple[Array, Array, Array, Array, tuple[int, int]]:
    coefficients = np.array(distortion.coefficients)
    return distortion.raw.matrix, coefficients, np.eye(3), pinhole.matrix, pinhole.size


def _normalised_pixels(camera: Camera) -> Float64:
    v, u = np.mgrid[: camera.height, : camera.width]
    return np.array([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy])


def _rising(values: Array) -> Array:
    return np.logical_and.accumulate(np.diff(values, prepend=-1) > 0)
