"""What the two GTSAM graphs share."""

from typing import Any

import gtsam
import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry.poses import Pose
from cogs_server.map.records import Poses

Factor = Any  # GTSAM has no types


def between(target: int, source: int, target_from_source: Pose, noise: Any) -> Factor:
    return gtsam.BetweenFactorPose3(target, source, gtsam.Pose3(target_from_source), noise)


def diagonal_noise(radians: float, metres: float) -> Any:
    return gtsam.noiseModel.Diagonal.Sigmas(np.repeat([radians, metres], 3))


def full_noise(information: Float64) -> Any:
    return gtsam.noiseModel.Gaussian.Information((information + information.T) / 2)


def factor_graph(factors: list[Factor]) -> Any:
    graph = gtsam.NonlinearFactorGraph()
    for factor in factors:
        graph.add(factor)
    return graph


def problem(factors: list[Factor], initial: Poses, fixed: int | None = None) -> tuple[Any, Any]:
    """Return a graph and its values. A last factor holds the `fixed` key, by default the lowest."""
    graph, values, fixed = factor_graph(factors), gtsam.Values(), fixed or min(initial)
    graph.add(
        gtsam.PriorFactorPose3(fixed, gtsam.Pose3(initial[fixed]), diagonal_noise(1e-6, 1e-6))
    )
    for key, pose in initial.items():
        values.insert(key, gtsam.Pose3(pose))
    return graph, values


def poses_of(values: Any) -> Poses:
    return {key: values.atPose3(key).matrix() for key in values.keys()}  # noqa: SIM118 (no dict)
