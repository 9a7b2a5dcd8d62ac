"""The pinhole camera: x right, y down, z ahead, and integer coordinates at pixel centres."""

from dataclasses import dataclass

import numpy as np

from cogs_core.arrays import Array, Float64, Mask

Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy, as kernels take them


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_matrix(cls, width: int, height: int, matrix: Array) -> "Camera":
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        return cls(width, height, fx, fy, cx, cy)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def matrix(self) -> Float64:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def intrinsics(self) -> Intrinsics:
        return float(self.fx), float(self.fy), float(self.cx), float(self.cy)

    def has_shape_of(self, width: int, height: int) -> bool:
        """Tell whether an image is this camera's at another scale, but for rounding."""
        slack = max(width + height, self.width + self.height) / 2
        return abs(width * self.height - height * self.width) <= slack

    def halved(self) -> "Camera":
        """Return the camera of the image whose pixels are 2x2 blocks of this one's."""
        cx, cy = (self.cx - 0.5) / 2, (self.cy - 0.5) / 2
        return Camera(self.width // 2, self.height // 2, self.fx / 2, self.fy / 2, cx, cy)

    def resized(self, width: int, height: int) -> "Camera":
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return Camera(width, height, self.fx * across, self.fy * down, cx, cy)

    def unproject(self, u: Array, v: Array, depth: Array) -> Float64:
        """Return the camera-frame points [..., 3] at pixels (u, v) and depths in metres."""
        x, y = (u - self.cx) / self.fx * depth, (v - self.cy) / self.fy * depth
        return np.stack([x, y, depth], axis=-1, dtype=np.float64)

    def project(self, points: Array) -> tuple[Array, Array]:
        """Return the pixels (u, v) of camera-frame points [..., 3]; far outside if z <= 0."""
        depth = np.maximum(points[..., 2], 1e-9)
        u, v = points[..., 0] / depth, points[..., 1] / depth
        return u * self.fx + self.cx, v * self.fy + self.cy

    def frustum(self, depth: float = 0.1) -> Float64:
        """Return the edges [8, 2, 3] of the view frustum, in the camera frame."""
        u, v = np.array([0, 0, 1, 1, 0]) * self.width, np.array([0, 0, 0, 1, 1]) * self.height
        corners = self.unproject(u, v, np.array([0, 1, 1, 1, 1]) * depth)
        return corners.take([[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]], 0)

    def sees(self, points: Array) -> Mask:
        """Tell which camera-frame points [..., 3] lie in the field of view."""
        u, v = self.project(points)
        across, down = abs(u + 0.5 - self.width / 2), abs(v + 0.5 - self.height / 2)
        return np.asarray(
            (points[..., 2] > 0) & (across < self.width / 2) & (down < self.height / 2)
        )

    def nearest_pixels(self, points: Array) -> tuple[Array, Array]:
        """Return the rows and columns [...] of camera-frame points [..., 3] that it `sees`."""
        u, v = self.project(points)
        return np.rint(v).astype(int), np.rint(u).astype(int)
