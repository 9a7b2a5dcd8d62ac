"""Gradient descent on all keyframe poses.

A keyframe moves by a twist of its own, and by one that its whole segment shares. The keyframes of
one robot are tightly coupled, so their own twists alone would converge slowly. With pose-dependent
Gaussians, the gradients from within a segment cancel in the shared twist, and only those from other
segments remain.
"""

import numpy as np
import torch
from torch import Tensor

from cogs_core.arrays import Array, Float64, Mask
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.adam import RowAdam
from cogs_core.optimisation.compute import back_end_for
from cogs_server.refinement.pose_priors import PosePriors

POSE_RATE = 2e-4  # radians and metres a step
# Adam's steps do not shrink with the gradient, so the rate is capped by the priors' residual.
_SHARE_OF_RESIDUAL = 0.05
# With fewer visits to each keyframe, the map constrains poses less well than the priors do.
_MIN_ROUNDS = 17
_POSES_PER_VIEW = 200


def pose_rate(priors: PosePriors, rounds: float) -> float:
    """Return the rate for a refinement that visits each keyframe `rounds` times."""
    trust = min(rounds / _MIN_ROUNDS, 1) ** 4
    return min(POSE_RATE, _SHARE_OF_RESIDUAL * trust * priors.median_residual)


class PoseOptimiser:
    def __init__(
        self, start: Pose, segments: Array, priors: PosePriors, rate: float = POSE_RATE
    ) -> None:
        """`start` [K, 4, 4] is `world_from_cameras`, and `segments` [K] labels the keyframes."""
        self.world_from_cameras = self._start = start
        self._priors, self._rate = priors, torch.full([6], rate)
        _, pivots, segment_of = np.unique(segments, return_index=True, return_inverse=True)
        self._shared_row = len(start) + segment_of
        self._own_from_shared = poses.adjoint(poses.invert(start) @ start[pivots[segment_of]])
        self._table = torch.zeros(len(start) + len(pivots), 6, dtype=torch.float64)
        self._adam = RowAdam(self._table)
        self._twists = np.zeros((len(start), 6))  # own and shared together
        self._pending: list[tuple[int, Tensor]] = []  # views since the last move

    def add_gradient(
        self,
        keyframe: int,
        d_poses: Tensor,
        fixed_anchors: Pose | None,
        rate_scale: float,
        free: Mask,
    ) -> None:
        """Take the gradient [K, 4, 4] of a keyframe's loss by its `camera_from_anchors`.

        The anchors are the keyframes themselves, unless `fixed_anchors` [K, 4, 4] holds them in the
        world. A move costs O(K) and waits for a GPU, so several views may share one.
        """
        self._pending.append((keyframe, d_poses))
        views, batch = len(self._pending), back_end_for(d_poses.device).steps_per_readback
        if views < max(len(d_poses) // _POSES_PER_VIEW + 1, batch):
            return
        viewers = np.array([viewer for viewer, _ in self._pending])
        d_relative = torch.stack([each for _, each in self._pending]).cpu().numpy()
        anchors = self.world_from_cameras if fixed_anchors is None else fixed_anchors
        relative = poses.invert(self.world_from_cameras[viewers, None]) @ anchors
        by_anchors, by_cameras = twist_gradients(relative, d_relative)
        total = by_anchors.sum(axis=0) * (fixed_anchors is None)
        np.add.at(total, viewers, by_cameras)
        self._move(total, views, rate_scale * views**0.5, free)
        self._pending = []

    def _move(self, d_twists: Float64, views: int, rate_scale: float, free: Mask) -> None:
        count, table = len(d_twists), self._table.numpy()
        # Each view is one of a round's, so it takes that share of the priors.
        own = d_twists + self._priors.gradient(self._twists) * views / free.sum()
        gradient = np.vstack([own, np.zeros_like(table[count:])])
        np.add.at(gradient, self._shared_row, np.vecmat(own, self._own_from_shared))
        moving = np.concatenate([free, np.ones(len(table) - count, bool)])
        moving[self._shared_row[~free]] = False
        rows, gradients = map(torch.from_numpy, (np.flatnonzero(moving), gradient[moving]))
        self._adam.step(self._table, rows, gradients, rate_scale * self._rate)
        self._twists = table[:count] + np.matvec(self._own_from_shared, table[self._shared_row])
        self.world_from_cameras = self._start @ poses.from_twist(self._twists)


def twist_gradients(camera_from_anchors: Pose, d_poses: Array) -> tuple[Float64, Float64]:
    """Carry gradients by the entries of `camera_from_anchors` [..., K, 4, 4] over to twists.

    Return those by each anchor's twist [..., K, 6] and by the camera's [..., 6], each in its own
    frame. The first are what makes Gaussians pose-dependent: a view moves all that it draws from.
    """
    by_anchors = camera_from_anchors[..., :3, :3].mT @ d_poses[..., :3, :]
    by_camera = -(d_poses[..., :3, :] @ camera_from_anchors.mT).sum(axis=-3)
    return _along_generators(by_anchors), _along_generators(by_camera)


def _along_generators(matrix: Float64) -> Float64:
    """Project [..., 3, 4] on the six generators of SE(3)."""
    turn = matrix[..., [2, 0, 1], [1, 2, 0]] - matrix[..., [1, 2, 0], [2, 0, 1]]
    return np.concatenate([turn, matrix[..., 3]], axis=-1)
