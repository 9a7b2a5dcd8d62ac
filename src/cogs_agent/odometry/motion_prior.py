"""The constant-velocity motion prior."""

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.frame import SHORTEST_STEP
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose

# Standard deviations of the change in velocity between frames, in rad/s and m/s.
_VELOCITY_NOISE = np.array([1.0, 1.0, 1.0, 0.5, 0.5, 0.5])
_LONGEST_STEP = 0.5  # seconds; bounds the prediction after a gap in the stamps


class ConstantVelocity:
    def __init__(self, stamp: float, segment_from_camera: Pose) -> None:
        self._stamp, self._pose = stamp, segment_from_camera
        self.velocity = np.zeros(6)  # twist per second

    def predict(self, stamp: float) -> tuple[Pose, Float64]:
        """Return the expected `segment_from_camera` and its information [6, 6]."""
        elapsed = self._elapsed(stamp)
        pose = self._pose @ poses.from_twist(self.velocity * elapsed)
        return pose, np.diag((_VELOCITY_NOISE * elapsed) ** -2)

    def velocity_to(self, stamp: float, segment_from_camera: Pose) -> Float64:
        return poses.to_twist(poses.invert(self._pose) @ segment_from_camera) / self._elapsed(stamp)

    def update(self, stamp: float, segment_from_camera: Pose) -> None:
        self.velocity = self.velocity_to(stamp, segment_from_camera)
        self._stamp, self._pose = stamp, segment_from_camera

    def _elapsed(self, stamp: float) -> float:
        return min(max(stamp - self._stamp, SHORTEST_STEP), _LONGEST_STEP)
