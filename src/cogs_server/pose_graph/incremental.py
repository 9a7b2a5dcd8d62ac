"""The keyframe graph in iSAM2, so that a new keyframe costs only the part that it moves."""

import gtsam
import numpy as np

from cogs_core.arrays import Float64
from cogs_server.map.records import (
    ROBUST_WIDTH,
    Constraint,
    Poses,
    cauchy_weights,
    chi_squared,
)
from cogs_server.pose_graph.factors import Factor, between, factor_graph, full_noise, problem

_RELINEARISE = 0.01  # radians and metres that a pose may be from its linearisation point
_MOVED = 5e-5  # in any entry of a pose; a smaller change waits until it has added up


class IncrementalGraph:
    """iSAM2 would fix a robust factor's weight at the initial pose, where a true loop looks like an
    outlier. So new constraints are reweighted here as the solution settles, and then keep that."""

    def __init__(
        self, steps: list[Constraint], measured: list[Constraint], solved: Poses, origin: int
    ) -> None:
        """`steps` are odometry, which is never an outlier. `origin` stays where it is."""
        parameters = gtsam.ISAM2Params()
        parameters.setRelinearizeThreshold(_RELINEARISE)
        parameters.relinearizeSkip = 1
        back_substitution = gtsam.ISAM2GaussNewtonParams()
        back_substitution.setWildfireThreshold(_MOVED / 2)
        parameters.setOptimizationParams(back_substitution)
        self._isam = gtsam.ISAM2(parameters)
        weights = cauchy_weights(chi_squared(measured, solved))
        self._isam.update(*problem(_factors(steps) + _factors(measured, weights), solved, origin))
        self._keys = np.array(sorted(solved))
        self._reported = self._table(solved)

    def extend(self, steps: list[Constraint], measured: list[Constraint], initial: Poses) -> Poses:
        """Add keyframes at `initial` poses, and constraints. Return the new and moved poses."""
        values = gtsam.Values()
        for key, pose in initial.items():
            values.insert(key, gtsam.Pose3(pose))
        added = self._isam.update(factor_graph(_factors(measured) + _factors(steps)), values)
        ends = {end for each in measured for end in each.ends}
        # Huber's loss is convex, so it finds the basin; Cauchy's then rejects outliers.
        for weigh in (_huber_weights, cauchy_weights) if measured else ():
            solved = {key: self._isam.calculateEstimatePose3(key).matrix() for key in ends}
            factors = factor_graph(_factors(measured, weigh(chi_squared(measured, solved))))
            replaced = added.getNewFactorsIndices()[: len(measured)]
            added = self._isam.update(factors, gtsam.Values(), replaced)
        return self._moved_poses(sorted(initial))

    def _moved_poses(self, new: list[int]) -> Poses:
        at = np.searchsorted(self._keys, new)
        self._keys = np.insert(self._keys, at, new)
        self._reported = np.insert(self._reported, at, np.inf, axis=0)
        table = gtsam.utilities.extractPose3(self._isam.calculateEstimate())
        rows = np.flatnonzero(abs(table - self._reported).max(axis=1) > _MOVED)
        self._reported[rows] = table[rows]
        moved = np.tile(np.eye(4), (len(rows), 1, 1))
        moved[:, :3, :3], moved[:, :3, 3] = table[rows, :9].reshape(-1, 3, 3), table[rows, 9:]
        return dict(zip(self._keys[rows].tolist(), moved, strict=True))

    def _table(self, solved: Poses) -> Float64:
        """Return [K, 12] in GTSAM's layout: by key, the rotation's rows and then the position."""
        stacked = np.array([solved[key] for key in self._keys])
        return np.hstack([stacked[:, :3, :3].reshape(-1, 9), stacked[:, :3, 3]])


def _factors(constraints: list[Constraint], weights: Float64 | None = None) -> list[Factor]:
    weights = np.ones(len(constraints)) if weights is None else weights
    return [
        between(
            c.target, c.source, c.target_from_source, full_noise(w * (c.information + np.eye(6)))
        )
        for c, w in zip(constraints, weights, strict=True)
    ]


def _huber_weights(chi_squared: Float64) -> Float64:
    return np.asarray(ROBUST_WIDTH / np.maximum(np.sqrt(chi_squared), ROBUST_WIDTH))
