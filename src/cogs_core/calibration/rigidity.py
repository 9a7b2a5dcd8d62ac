"""Calibration errors that show because the scene is rigid.

A focal length that is wrong by a factor scales all points across the optical axis, so shapes change
as the camera pans or tilts. A wrong depth unit scales one camera's points against another's. Each
factor is fitted to matched points together with the pose between their views.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from cogs_core.arrays import Array, Float64
from cogs_core.geometry import poses
from cogs_core.registration.features import ransac

# Corrects the source's and the target's points [..., 3] by factors [..., 1].
Correction = Callable[[Array, Array, Array], tuple[Array, Array]]

_NOISE = np.array([0.003, 0.003, 0.01])  # of a match: radians across and down, and relative depth
_INLIER = 3.0  # standard deviations
_MIN_INLIERS = 20
_PAIRS = 2000  # of matches, whose distances find the starting factor
_FLOOR = 0.01  # relative error that no number of matches removes, as from a rolling shutter


class Estimate(NamedTuple):
    log_factor: float
    deviation: float  # standard deviation of `log_factor`


def estimate_focal_factor(source: Float64, target: Float64) -> Estimate | None:
    """Return the true focal length over the assumed one, from one camera's matches [N, 3]."""

    def correct(source: Array, target: Array, factor: Array) -> tuple[Array, Array]:
        across = factor ** np.array([-1.0, -1, 0])
        return source * across, target * across

    return _fit(source, target, correct, reach=3)


def estimate_scale(source: Float64, target: Float64) -> Estimate | None:
    """Return the scene's size to the target's camera over that to the source's."""

    def correct(source: Array, target: Array, factor: Array) -> tuple[Array, Array]:
        return source * factor**0.5, target / factor**0.5

    return _fit(source, target, correct, reach=12)


def combine(estimates: Sequence[Estimate]) -> Estimate:
    """Return the weighted median, with a deviation that grows if the estimates scatter."""
    values, deviations = np.transpose(estimates)
    weights = deviations**-2
    median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    scatter = 1.5 * np.median(abs(values - median) / deviations)
    return Estimate(float(median), float(max(scatter, 1) / np.sqrt(weights.sum())))


def _fit(source: Float64, target: Float64, correct: Correction, reach: float) -> Estimate | None:
    """Fit a factor between 1 / `reach` and `reach`, or return None if too few matches agree."""
    if len(source) < _MIN_INLIERS:
        return None
    start = _most_rigid(source, target, correct, reach)
    if (guess := ransac(*correct(source, target, np.exp([start])))) is None:
        return None

    def residuals(unknowns: Float64, rows: Array) -> Float64:
        """Return errors [N, 3] in what the cameras measured, so that no factor shrinks them."""
        factor, pose = np.exp(unknowns[6:]), guess @ poses.from_twist(unknowns[:6])
        moved = poses.transform(pose, correct(source[rows], target[rows], factor)[0])
        predicted = correct(moved, moved, 1 / factor)[1]
        return np.asarray((_measured(predicted) - _measured(target[rows])) / _NOISE)

    unknowns = np.r_[np.zeros(6), start]
    for gate in 4 * _INLIER, _INLIER:
        rows = np.linalg.norm(residuals(unknowns, np.arange(len(source))), axis=1) < gate
        if rows.sum() < _MIN_INLIERS:
            return None
        fit = least_squares(
            lambda x, rows: residuals(x, rows).ravel(), unknowns, loss="cauchy", args=(rows,),
            max_nfev=15, ftol=1e-4,
        )  # fmt: skip
        unknowns = fit.x
    variance = np.linalg.inv(fit.jac.T @ fit.jac + 1e-6 * np.eye(7))[6, 6]
    return Estimate(float(unknowns[6]), float(np.sqrt(variance + _FLOOR**2)))


def _most_rigid(source: Float64, target: Float64, correct: Correction, reach: float) -> float:
    """Return the log factor at which most pairs of matches keep their distance."""
    first, second = np.random.default_rng(0).integers(len(source), size=(2, _PAIRS))
    first, second = first[first != second], second[first != second]
    candidates = np.linspace(-1, 1, 61) * np.log(reach)
    sides = correct(
        source[first] - source[second], target[first] - target[second],
        np.exp(candidates)[:, None, None],
    )  # fmt: skip
    a, b = (np.einsum("...i,...i", side, side) for side in sides)
    mismatch = abs(a - b) / (a + b + 1e-12)
    return float(candidates[np.minimum(mismatch, 0.1).sum(axis=1).argmin()])


def _measured(points: Float64) -> Float64:
    """Return [N, 3]: the image coordinates at unit focal length, and the log of the depth."""
    depth = np.maximum(points[:, 2:], 1e-3)
    return np.hstack([points[:, :2] / depth, np.log(depth)])
