"""A frame prepared for alignment: a pyramid of depth, normals, intensity and its gradient.

Depth is kept as its inverse, in which planes are linear and stereo noise is the same everywhere.
Averaging and interpolating it therefore keeps planes flat.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from cogs_core.arrays import Array, Float32, Float64
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera, Intrinsics
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel

# A pixel's channels. Unknown depths and normals are NaN.
INVERSE_DEPTH = 0  # per metre
NORMAL = 1  # x, y, z in the camera frame, pointing away from the camera
INTENSITY = 4  # 0..1
GRADIENT = 5  # of intensity, per pixel across and down
CHANNELS = 8  # so that one SIMD load reads a pixel

LEVELS = 4
_MAX_PIXELS = 120_000  # of the finest level; larger images are halved until they fit
_NORMAL_LEVEL = 2  # on finer levels, noise would swamp the slope between neighbours
_MAX_SLOPE = 8.0  # largest change of depth per unit of width on a continuous surface
_NOISE_STEP = 0.02  # relative change of depth between neighbours that noise explains


class Level(NamedTuple):
    camera: Camera
    pixels: Float32  # [H, W, CHANNELS]

    def points(self) -> Float64:
        """Return [H, W, 3] in the camera frame; NaN where the depth is unknown."""
        u, v = np.meshgrid(np.arange(self.camera.width), np.arange(self.camera.height))
        return self.camera.unproject(u, v, 1 / self.pixels[..., INVERSE_DEPTH])


class ImagePair(NamedTuple):
    """Intensity and inverse depth at one resolution, from which a level is built."""

    camera: Camera
    intensity: Float32  # [H, W]
    inverse_depth: Float32  # [H, W]; 0 where unknown

    @classmethod
    def of(cls, frame: Frame, camera: Camera) -> "ImagePair":
        """Return a frame at the size of the finest level."""
        gray: Array = cv2.cvtColor(frame.color, cv2.COLOR_RGB2GRAY)
        images = cls(camera, gray, inverse(frame.depth))
        while images.intensity.size > _MAX_PIXELS:
            images = images.halved()
        return images._replace(intensity=images.intensity * np.float32(1 / 255))

    def halved(self) -> "ImagePair":
        camera, intensity, inverse_depth = self
        return ImagePair(camera.halved(), *_halve(intensity, inverse_depth, camera.intrinsics[0]))


@dataclass(frozen=True)
class Pyramid:
    levels: tuple[Level, ...]  # finest first

    @classmethod
    def of(cls, frame: Frame, camera: Camera) -> "Pyramid":
        return cls.from_images(ImagePair.of(frame, camera))

    @classmethod
    def from_images(cls, finest: ImagePair) -> "Pyramid":
        images = [finest]
        while len(images) < LEVELS:
            images.append(images[-1].halved())
        smooth = images[_NORMAL_LEVEL]
        normals = _normals(smooth.inverse_depth, smooth.camera.intrinsics)
        return cls(
            tuple(
                Level(camera, _interleave(intensity, inverse_depth, normals, level))
                for level, (camera, intensity, inverse_depth) in enumerate(images)
            )
        )

    @property
    def nbytes(self) -> int:
        return sum(level.pixels.nbytes for level in self.levels)

    @cached_property
    def coverage(self) -> float:
        """The share of the image that has depth."""
        return float(np.isfinite(self.levels[-1].pixels[..., INVERSE_DEPTH]).mean())

    @cached_property
    def sparse_points(self) -> Float64:
        """About a thousand points [N, 3] in the camera frame."""
        points = self.levels[-1].points()
        return np.asarray(points[np.isfinite(points[..., 2])])


@kernel
def inverse(depth: Float32) -> Float32:
    """Turn depth [H, W] into its inverse, or back. Zero stays zero."""
    inverted = np.empty_like(depth)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            inverted[v, u] = np.float32(1) / depth[v, u] if depth[v, u] > 0 else np.float32(0)
    return inverted


@kernel
def _halve(intensity: Float32, inverse_depth: Float32, focal: float) -> tuple[Float32, Float32]:
    """Average 2x2 blocks. One that straddles an edge, or is mostly unknown, gets no depth (0)."""
    shape = intensity.shape[0] // 2, intensity.shape[1] // 2
    small_intensity, small_inverse = np.empty(shape, np.float32), np.empty(shape, np.float32)
    zero, one, least = np.float32(0), np.float32(1), np.float32(1 - _max_step(focal))
    for v in range(shape[0]):
        for u in range(shape[1]):
            brightness = total = count = nearest = zero
            farthest = np.float32(np.inf)
            for i in range(4):
                brightness += np.float32(intensity[2 * v + i // 2, 2 * u + i % 2])
                value = inverse_depth[2 * v + i // 2, 2 * u + i % 2]
                total, count = total + value, count + (one if value > 0 else zero)
                nearest = value if value > nearest else nearest
                farthest = value if (value > 0) & (value < farthest) else farthest
            small_intensity[v, u] = brightness * np.float32(0.25)
            continuous = (count > one) & (farthest > least * nearest)
            small_inverse[v, u] = total / count if continuous else zero
    return small_intensity, small_inverse


@kernel
def _normals(inverse_depth: Float32, intrinsics: Intrinsics) -> Float32:
    fx, fy, cx, cy = intrinsics
    height, width = inverse_depth.shape
    normals = np.empty((height, width, 3), np.float32)
    for v in range(height):
        for u in range(width):
            here = inverse_depth[v, u]
            left, right = inverse_depth[v, u - 1] * (u > 0), inverse_depth[v, (u + 1) % width]
            above, below = inverse_depth[v - 1, u] * (v > 0), inverse_depth[(v + 1) % height, u]
            across = _slope(left, here, right * (u + 1 < width), _max_step(fx))
            down = _slope(above, here, below * (v + 1 < height), _max_step(fy))
            x, y, z = fx * across, fy * down, here - (u - cx) * across - (v - cy) * down
            length = np.sqrt(x * x + y * y + z * z)
            normals[v, u, 0], normals[v, u, 1], normals[v, u, 2] = (
                x / length,
                y / length,
                z / length,
            )
    return normals


@inline
def _max_step(focal: float) -> float:
    return _NOISE_STEP + _MAX_SLOPE / focal


@inline
def _slope(before: float, here: float, after: float, max_step: float) -> float:
    """Differentiate over the neighbours that lie on the same surface; NaN if none does."""
    use_before, use_after = (
        abs(here - before) < max_step * here,
        abs(after - here) < max_step * here,
    )
    return ((here - before) * use_before + (after - here) * use_after) / (use_before + use_after)


@kernel
def _interleave(
    intensity: Float32, inverse_depth: Float32, normals: Float32, level: int
) -> Float32:
    height, width = intensity.shape
    pixels = np.empty((height, width, CHANNELS), np.float32)
    for v in range(height):
        row = min(v << level >> _NORMAL_LEVEL, normals.shape[0] - 1)
        above, below = max(v - 1, 0), min(v + 1, height - 1)
        for u in range(width):
            column = min(u << level >> _NORMAL_LEVEL, normals.shape[1] - 1)
            value = inverse_depth[v, u]
            across = intensity[v, min(u + 1, width - 1)] - intensity[v, max(u - 1, 0)]
            down = intensity[below, u] - intensity[above, u]
            channels = lanes.pack(
                value if value > 0 else np.float32(np.nan),
                normals[row, column, 0], normals[row, column, 1], normals[row, column, 2],
                intensity[v, u], np.float32(0.5) * across, np.float32(0.5) * down, 0,
            )  # fmt: skip
            lanes.store(pixels, (v * width + u) * CHANNELS, channels)
    return pixels
