"""Gradient descent on all keyframe poses."""

import numpy as np
import torch

from cogs_core import poses
from cogs_core.arrays import Float64
from cogs_core.mapping.adam import RowAdam
from cogs_core.poses import Pose
from cogs_server.refinement.pose_priors import PosePriors

POSE_RATE = 2e-4  # radians and metres a step


class PoseOptimiser:
    def __init__(self, start: Pose, priors: PosePriors, prior_weight: float, rate: float) -> None:
        self.world_from_cameras = self._start = start
        self._priors, self._prior_weight = priors, prior_weight
        self._twists = torch.zeros(len(start), 6, dtype=torch.float64)
        self._adam, self._rate = RowAdam(self._twists), torch.full([6], rate)

    def step(self, d_poses: Float64, pace: float) -> None:
        """Move against the gradient [K, 4, 4] by the entries of `world_from_cameras`."""
        local = self.world_from_cameras[:, :3, :3].swapaxes(1, 2) @ d_poses[:, :3]
        turn = local[:, [2, 0, 1], [1, 2, 0]] - local[:, [1, 2, 0], [2, 0, 1]]
        gradient = np.hstack([turn, local[:, :, 3]])
        # A step sees one view in K, so it takes that share of the priors.
        gradient += self._prior_weight / len(local) * self._priors.gradient(self._twists.numpy())
        everyone = torch.arange(len(local))
        self._adam.step(self._twists, everyone, torch.from_numpy(gradient), pace * self._rate)
        self.world_from_cameras = self._start @ poses.from_twist(self._twists.numpy())
