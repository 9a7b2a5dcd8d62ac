"""The pose graph over keyframes, whose covisibility edges correct the drift inside submaps."""

from itertools import pairwise

import gtsam
import numpy as np

from cogs_server.map.records import ROBUST_WIDTH, Constraint, Keyframe, Poses, by_segment, odometry
from cogs_server.pose_graph.factors import (
    Factor,
    between,
    diagonal_noise,
    full_noise,
    poses_of,
    problem,
)

_ODOMETRY = np.radians(0.5), 0.01  # between consecutive keyframes, in radians and metres


def adjust_keyframes(
    keyframes: list[Keyframe], constraints: list[Constraint], rough: Poses
) -> Poses:
    factors = [
        between(a.id, b.id, odometry(a, b), diagonal_noise(*_ODOMETRY))
        for segment in by_segment(keyframes).values()
        for a, b in pairwise(segment)
    ]
    values = rough
    # Huber's loss is convex, so it finds the basin; Cauchy's then rejects outliers.
    for loss in gtsam.noiseModel.mEstimator.Huber, gtsam.noiseModel.mEstimator.Cauchy:
        measured = [_robust_factor(each, loss.Create(ROBUST_WIDTH)) for each in constraints]
        optimiser = gtsam.LevenbergMarquardtOptimizer(*problem(factors + measured, values))
        values = poses_of(optimiser.optimize())
    return values


def _robust_factor(constraint: Constraint, loss: object) -> Factor:
    noise = gtsam.noiseModel.Robust.Create(loss, full_noise(constraint.information + np.eye(6)))
    return between(constraint.target, constraint.source, constraint.target_from_source, noise)
