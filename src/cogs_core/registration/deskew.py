"""Deskewing: warping a moving camera's images to a single instant.

A rolling shutter exposes each row a little later than the last, and few cameras take depth and
colour at the same moment. The reference instant is that of the middle colour row.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cogs_core.arrays import Float32, Float64
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera, Intrinsics
from cogs_core.geometry.lens import resample
from cogs_core.kernels.compiling import kernel
from cogs_core.registration.pyramid import ImagePair, inverse

_TYPICAL_DEPTH = 2.0  # metres, for pixels that have none
_NEGLIGIBLE = 5e-4  # radians, which is a quarter of a pixel in most cameras
_FAST_TURN = np.array([1.0, 0, 0, 0, 0, 0])  # twist per second

f32 = np.float32


@dataclass(frozen=True)
class Shutter:
    """When one frame's pixels were taken, and how the camera moved meanwhile."""

    velocity: Float64  # [6]: twist per second
    readout: float  # seconds from the first row to the last
    depth_delay: float = 0.0  # seconds from a colour row to the same row of depth

    @property
    def needs_deskew(self) -> bool:
        """Whether the timing would displace pixels noticeably in a fast turn."""
        return self.skew(_FAST_TURN) > _NEGLIGIBLE

    def skew(self, velocity: Float64 | None = None) -> float:
        """Return by about how many radians a velocity, by default its own, displaces pixels."""
        twist = self.velocity if velocity is None else velocity
        speed = np.linalg.norm(twist[:3]) + np.linalg.norm(twist[3:]) / _TYPICAL_DEPTH
        return float(speed * (abs(self.readout) / 2 + abs(self.depth_delay)))

    def deskew_images(self, images: ImagePair) -> ImagePair:
        if self.skew() < _NEGLIGIBLE:
            return images
        inverse_depth = self._deskew_depth(images.inverse_depth, images.camera)
        intensity = images.intensity
        if self.readout:
            u, v, _ = self._pixels(inverse_depth, images.camera, 0.0)
            moved = cv2.remap(intensity, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            intensity = np.asarray(moved, f32)
        return ImagePair(images.camera, intensity, inverse_depth)

    def deskew(self, frame: Frame, camera: Camera) -> Frame:
        if self.skew() < _NEGLIGIBLE:
            return frame
        inverse_depth = self._deskew_depth(inverse(frame.depth), camera)
        color = frame.color
        if self.readout:
            # Smooth, or holes and noise in the depth would tear the image.
            u, v, _ = self._pixels(_smooth(inverse_depth), camera, 0.0)
            color = resample(color, (u, v))
        return replace(frame, color=color, depth=inverse(inverse_depth), depth_lag=0.0)

    def roll(self, instant: Frame, camera: Camera) -> Frame:
        """Undo `deskew`: return what the moving camera would have recorded."""
        return replace(self, velocity=-self.velocity).deskew(instant, camera)

    def _deskew_depth(self, inverse_depth: Float32, camera: Camera) -> Float32:
        u, v, depth_ratio = self._pixels(inverse_depth, camera, self.depth_delay)
        return np.asarray(cv2.remap(inverse_depth, u, v, cv2.INTER_NEAREST) * depth_ratio, f32)

    def _pixels(self, inverse_depth: Float32, camera: Camera, delay: float) -> Float32:
        return _displace(inverse_depth, camera.intrinsics, self.velocity, delay, self.readout)


def _smooth(inverse_depth: Float32) -> Float32:
    total, known = (cv2.blur(x, (31, 31)) for x in (inverse_depth, np.sign(inverse_depth)))
    return np.asarray(total / np.maximum(known, 1e-6), f32)


@kernel
def _displace(
    inverse_depth: Float32,
    intrinsics: Intrinsics,
    velocity: Float64,
    delay: float,
    readout: float,
) -> Float32:
    """Return [3, H, W]: each deskewed pixel's recorded u and v, and recorded over new depth."""
    height, width = inverse_depth.shape
    fx, fy, cx, cy = f32(intrinsics[0]), f32(intrinsics[1]), f32(intrinsics[2]), f32(intrinsics[3])
    recorded = np.empty((3, height, width), f32)
    for v in range(height):
        # The image moves vertically during readout, which changes when a point is exposed.
        row_rate = fy * (velocity[0] - velocity[4] / _TYPICAL_DEPTH)  # rows per second
        time_offset = (delay + readout * ((v + 0.5) / height - 0.5)) / max(
            1 - readout * row_rate / height, 0.5
        )
        rx, ry, rz = (
            f32(time_offset * velocity[0]),
            f32(time_offset * velocity[1]),
            f32(time_offset * velocity[2]),
        )
        tx, ty, tz = (
            f32(time_offset * velocity[3]),
            f32(time_offset * velocity[4]),
            f32(time_offset * velocity[5]),
        )
        y = (f32(v) - cy) / fy
        for u in range(width):
            x, known = (f32(u) - cx) / fx, inverse_depth[v, u]
            inverse_z = known if known > 0 else f32(1 / _TYPICAL_DEPTH)
            depth_ratio = f32(1) - rx * y + ry * x - tz * inverse_z
            recorded[0, v, u] = fx * (x - ry + rz * y - tx * inverse_z) / depth_ratio + cx
            recorded[1, v, u] = fy * (y - rz * x + rx - ty * inverse_z) / depth_ratio + cy
            recorded[2, v, u] = depth_ratio
    return recorded
