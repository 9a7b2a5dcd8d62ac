"""Learning a camera's timing while it tracks: its rolling shutter, and how late its depth is.

Between two frames taken at different velocities, a rolling shutter makes the top and the bottom of
the image ask for different poses, and late depth makes geometry and texture do so. Both effects are
linear in the timing, so each frame adds to one small least-squares problem.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cogs_agent.odometry.local_map import TrackedFrame
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.pyramid import Level
from cogs_core.registration.residuals import Noise, accumulate
from cogs_core.registration.solver import term_weights

_LEVEL, _STRIDE, _GATE = 1, 2, 0.05
_BANDS = 4
# The unknowns are the readout time and the depth's delay beyond its stamp, both in seconds.
_PRIOR = np.diag([0.02**-2, 0.02**-2])
_LIMIT = 0.05
_NOTICEABLE = 0.002  # seconds; less is within the estimate's bias
_CERTAIN, _OUTLIER = 2.0, 2.0  # standard deviations
# Robust weights make a Gauss-Newton step fall short of the minimum by about this factor.
_BOLDNESS = 2.0
_MEMORY = 0.995  # for each frame that is learnt from
_LEAST_CHANGE = 0.03  # rad/s and m/s between two frames' velocities


class TemporalCalibration:
    def __init__(self) -> None:
        self.readout = self._delay = 0.0
        self._information, self._evidence = np.zeros((2, 2)), np.zeros(2)
        self._mean = np.zeros(2)

    def shutter(self, velocity: Float64, depth_lag: float) -> Shutter:
        """Return the shutter of a frame whose depth is stamped `depth_lag` seconds after it."""
        return Shutter(velocity, self.readout, self._delay + depth_lag)

    def learn(self, source: TrackedFrame, target: TrackedFrame, noise: Noise) -> None:
        """Take in two aligned frames whose velocities are known."""
        ours, theirs = source.target, target.target
        target_from_source = poses.invert(theirs.world_from_camera) @ ours.world_from_camera
        carry = poses.adjoint(poses.invert(target_from_source))
        faster = source.velocity - carry @ target.velocity
        if np.linalg.norm(faster) < _LEAST_CHANGE:
            return
        left = _remaining_skew(source) - carry @ _remaining_skew(target)
        other, gain = theirs.pyramid.levels[_LEVEL], theirs.exposure / ours.exposure
        heights, bands = zip(*_bands(ours.pyramid.levels[_LEVEL]), strict=True)
        sums = [
            accumulate(b, other, target_from_source, gain, noise, _GATE, _STRIDE) for b in bands
        ]
        weights, system = term_weights(sums)[1], np.zeros((9, 9))
        for height, each in zip(heights, sums, strict=True):
            for term, weight, is_depth in zip(each[:2], weights, (1, 0), strict=True):
                # A row of (twist, residual) as a function of (twist, timing, 1).
                late, change = np.array([height, is_depth]), np.zeros((7, 9))
                change[:6, :6], change[6, 8] = np.eye(6), _BOLDNESS
                change[:6, 6:8], change[:6, 8] = np.outer(faster, late), left @ late
                system += weight * change.T @ term[:7, :7] @ change
        pose_part = np.linalg.solve(system[:6, :6] + np.eye(6), system[:6, 6:])
        timing_part = system[6:8, 6:] - system[6:8, :6] @ pose_part
        # A frame that was tracked badly asks for a timing far from the present one.
        pull = timing_part @ [*self._mean, 1]
        chi_squared = pull @ np.linalg.solve(timing_part[:, :2] + _PRIOR, pull)
        timing_part /= 1 + chi_squared / _OUTLIER**2
        self._information = _MEMORY * self._information + timing_part[:, :2]
        self._evidence = _MEMORY * self._evidence - timing_part[:, 2]
        self._estimate()

    def _estimate(self) -> None:
        covariance = np.linalg.inv(self._information + _PRIOR)
        self._mean = mean = (covariance @ self._evidence).clip(-_LIMIT, _LIMIT)
        real = abs(mean) > np.maximum(_NOTICEABLE, _CERTAIN * np.sqrt(covariance.diagonal()))
        # Keyframes of one readout time share a lens on the server, so it moves in steps.
        self.readout, self._delay = (mean * real).round(3).tolist()


def _remaining_skew(frame: TrackedFrame) -> Float64:
    """Return the twists [6, 2] left in a frame's height and its depth if both unknowns are 0."""
    used = frame.preprocessed.shutter
    stamped = np.outer(frame.velocity, [0, frame.preprocessed.depth_lag])
    return stamped - np.outer(used.velocity, [used.readout, used.depth_delay])


def _bands(level: Level) -> list[tuple[float, Level]]:
    """Cut a level across, and give each part its height in the image, from -0.5 to 0.5."""
    camera, pixels = level
    cuts = np.linspace(0, camera.height, _BANDS + 1).astype(int).tolist()
    return [
        (
            (top + bottom) / 2 / camera.height - 0.5,
            Level(replace(camera, cy=camera.cy - top, height=bottom - top), pixels[top:bottom]),
        )
        for top, bottom in pairwise(cuts)
    ]
