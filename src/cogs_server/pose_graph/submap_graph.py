"""The robust pose graph. Each submap is one rigid node, and GNC rejects false loops."""

from itertools import pairwise

import gtsam
import numpy as np

from cogs_core.geometry import poses
from cogs_server.map.records import Constraint, Keyframe, Poses, by_segment, odometry
from cogs_server.pose_graph.factors import between, diagonal_noise, full_noise, poses_of, problem

_ODOMETRY = np.radians(1.5), 0.05  # drift over a submap, in radians and metres
# Submaps are not really rigid. This, added to a loop's own covariance, keeps GNC from rejecting
# a true loop for the drift inside them.
_SLACK = np.diag(np.repeat([np.radians(1.5), 0.04], 3) ** 2)


def solve_submap_graph(
    keyframes: list[Keyframe], loops: list[Constraint], rough: Poses
) -> tuple[Poses, list[Constraint]]:
    """Return the poses of one component's keyframes, and the inlier loops."""
    heads: dict[tuple[int, int], Keyframe] = {}  # a submap's first keyframe is its node
    for segment in by_segment(keyframes).values():
        for keyframe in segment:
            heads.setdefault(keyframe.submap_key, keyframe)
    node_of = {each.id: heads[each.submap_key].id for each in keyframes}
    node_from = {each.id: odometry(heads[each.submap_key], each) for each in keyframes}

    factors = [
        between(a.id, b.id, odometry(a, b), diagonal_noise(*_ODOMETRY))
        for a, b in pairwise(heads.values())
        if a.segment == b.segment
    ]
    certain = list(range(len(factors)))
    loops = [loop for loop in loops if node_of[loop.source] != node_of[loop.target]]
    for loop in loops:
        measured = (
            node_from[loop.target] @ loop.target_from_source @ poses.invert(node_from[loop.source])
        )
        adjoint = poses.adjoint(node_from[loop.source])
        covariance = adjoint @ (np.linalg.inv(loop.information + np.eye(6)) + _SLACK) @ adjoint.T
        noise = full_noise(np.linalg.inv(covariance))
        factors.append(between(node_of[loop.target], node_of[loop.source], measured, noise))

    parameters = gtsam.GncLMParams()
    parameters.setKnownInliers([*certain, len(factors)])
    graph, values = problem(factors, {head.id: rough[head.id] for head in heads.values()})
    optimiser = gtsam.GncLMOptimizer(graph, values, parameters)
    nodes = poses_of(optimiser.optimize())
    weights = optimiser.getWeights()[len(certain) : len(factors)]
    inliers = [loop for loop, weight in zip(loops, weights, strict=True) if weight > 0.5]
    return {key: nodes[node] @ node_from[key] for key, node in node_of.items()}, inliers
