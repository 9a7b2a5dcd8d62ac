"""The pose graph over keyframes, whose covisibility edges correct the drift inside submaps."""

from collections.abc import Container
from itertools import pairwise

import gtsam
import numpy as np

from cogs_server.map.records import ROBUST_WIDTH, Constraint, Keyframe, Poses, by_segment, odometry
from cogs_server.pose_graph.factors import (
    Factor,
    between,
    full_noise,
    poses_of,
    problem,
)

# The information of a step between keyframes, from standard deviations in radians and metres.
_ODOMETRY = np.diag(np.repeat([np.radians(0.5), 0.01], 3) ** -2)


def odometry_steps(keyframes: list[Keyframe], at: Container[int] | None = None) -> list[Constraint]:
    """Return the steps between consecutive keyframes, or only those with an end `at` some."""
    return [
        Constraint("odometry", b.id, a.id, odometry(a, b), _ODOMETRY)
        for segment in by_segment(keyframes).values()
        for a, b in pairwise(segment)
        if at is None or a.id in at or b.id in at
    ]


def adjust_keyframes(
    keyframes: list[Keyframe], constraints: list[Constraint], rough: Poses
) -> Poses:
    factors = [
        between(step.target, step.source, step.target_from_source, full_noise(step.information))
        for step in odometry_steps(keyframes)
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
