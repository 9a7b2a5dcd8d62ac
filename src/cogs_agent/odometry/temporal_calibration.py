"""Online temporal calibration: the rolling shutter's readout time, and the delay of depth.

Between two frames taken at different velocities, a rolling shutter makes the top and the bottom of
the image align at different poses. Delayed depth does the same to the geometric and photometric
terms. Both effects are linear in the two unknowns, so each frame adds to one least-squares problem.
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
_LIMIT = 0.05  # seconds
_MIN_MAGNITUDE = 0.002  # seconds; less is within the estimate's bias
_SIGNIFICANT, _OUTLIER = 2.0, 2.0  # standard deviations
# Robust weights make a Gauss-Newton step fall short of the minimum by about this factor.
_STEP_SCALE = 2.0
_FORGETTING_FACTOR = 0.995  # per update
_MIN_VELOCITY_CHANGE = 0.03  # rad/s and m/s between two frames' velocities


class TemporalCalibration:
    def __init__(self) -> None:
        self.readout = self._delay = 0.0
        self._information, self._information_vector = np.zeros((2, 2)), np.zeros(2)
        self._mean = np.zeros(2)

    def shutter(self, velocity: Float64, depth_lag: float) -> Shutter:
        """Return the shutter of a frame whose depth is stamped `depth_lag` seconds after it."""
        return Shutter(velocity, self.readout, self._delay + depth_lag)

    def learn(self, source: TrackedFrame, target: TrackedFrame, noise: Noise) -> None:
        """Update the estimate from two aligned frames whose velocities are known."""
        ours, theirs = source.target, target.target
        target_from_source = poses.invert(theirs.world_from_camera) @ ours.world_from_camera
        adjoint = poses.adjoint(poses.invert(target_from_source))
        velocity_change = source.velocity - adjoint @ target.velocity
        if np.linalg.norm(velocity_change) < _MIN_VELOCITY_CHANGE:
            return
        skew = _remaining_skew(source) - adjoint @ _remaining_skew(target)
        other, gain = theirs.pyramid.levels[_LEVEL], theirs.exposure / ours.exposure
        heights, bands = zip(*_bands(ours.pyramid.levels[_LEVEL]), strict=True)
        sums = [
            accumulate(b, other, target_from_source, gain, noise, _GATE, _STRIDE) for b in bands
        ]
        weights, system = term_weights(sums)[1], np.zeros((9, 9))
        for height, each in zip(heights, sums, strict=True):
            for term, weight, is_depth in zip(each[:2], weights, (1, 0), strict=True):
                # `change` maps (twist, readout, delay, 1) to this term's (twist, 1).
                time_offsets, change = np.array([height, is_depth]), np.zeros((7, 9))
                change[:6, :6], change[6, 8] = np.eye(6), _STEP_SCALE
                change[:6, 6:8], change[:6, 8] = (
                    np.outer(velocity_change, time_offsets),
                    skew @ time_offsets,
                )
                system += weight * change.T @ term[:7, :7] @ change
        # Marginalise the twist out, by the Schur complement.
        pose_part = np.linalg.solve(system[:6, :6] + np.eye(6), system[:6, 6:])
        timing_part = system[6:8, 6:] - system[6:8, :6] @ pose_part
        # A Cauchy weight, since a badly tracked frame disagrees with the present estimate.
        gradient = timing_part @ [*self._mean, 1]
        chi_squared = gradient @ np.linalg.solve(timing_part[:, :2] + _PRIOR, gradient)
        timing_part /= 1 + chi_squared / _OUTLIER**2
        self._information = _FORGETTING_FACTOR * self._information + timing_part[:, :2]
        self._information_vector = _FORGETTING_FACTOR * self._information_vector - timing_part[:, 2]
        self._estimate()

    def _estimate(self) -> None:
        covariance = np.linalg.inv(self._information + _PRIOR)
        self._mean = mean = (covariance @ self._information_vector).clip(-_LIMIT, _LIMIT)
        significant = abs(mean) > np.maximum(
            _MIN_MAGNITUDE, _SIGNIFICANT * np.sqrt(covariance.diagonal())
        )
        # Rounded to milliseconds, since the server keeps one lens for each distinct readout time.
        self.readout, self._delay = (mean * significant).round(3).tolist()


def _remaining_skew(frame: TrackedFrame) -> Float64:
    """Return the twists [6, 2] by which a deskewed frame is off if both unknowns are 0.

    The columns are the twist from the first row to the last, and that from colour to depth.
    """
    used = frame.preprocessed.shutter
    stamped = np.outer(frame.velocity, [0, frame.preprocessed.depth_lag])
    return stamped - np.outer(used.velocity, [used.readout, used.depth_delay])


def _bands(level: Level) -> list[tuple[float, Level]]:
    """Split a level into horizontal bands, each with its centre's height, from -0.5 to 0.5."""
    camera, pixels = level
    cuts = np.linspace(0, camera.height, _BANDS + 1).astype(int).tolist()
    return [
        (
            (top + bottom) / 2 / camera.height - 0.5,
            Level(replace(camera, cy=camera.cy - top, height=bottom - top), pixels[top:bottom]),
        )
        for top, bottom in pairwise(cuts)
    ]
