"""The motion prior: the camera keeps its velocity."""

import numpy as np

from cogs_core import poses
from cogs_core.arrays import Float64
from cogs_core.poses import Pose

# Standard deviations of the change in velocity between frames, in rad/s and m/s.
_SURPRISE = np.array([1.0, 1.0, 1.0, 0.5, 0.5, 0.5])
# Seconds. Bounds on the time between frames keep odd stamps from making odd predictions.
_SHORTEST, _LONGEST = 1 / 120, 0.5


class ConstantVelocity:
    def __init__(self, stamp: float, segment_from_camera: Pose) -> None:
        self._stamp, self._pose = stamp, segment_from_camera
        self._velocity = np.zeros(6)  # twist per second

    def predict(self, stamp: float) -> tuple[Pose, Float64]:
        """Return the expected `segment_from_camera` and its information [6, 6]."""
        elapsed = self._elapsed(stamp)
        pose = self._pose @ poses.from_twist(self._velocity * elapsed)
        return pose, np.diag((_SURPRISE * elapsed) ** -2)

    def update(self, stamp: float, segment_from_camera: Pose) -> None:
        moved = poses.to_twist(poses.invert(self._pose) @ segment_from_camera)
        self._velocity = moved / self._elapsed(stamp)
        self._stamp, self._pose = stamp, segment_from_camera

    def _elapsed(self, stamp: float) -> float:
        return min(max(stamp - self._stamp, _SHORTEST), _LONGEST)
