"""Sparse Adam in plain torch: only the given rows of a table move, each with its own step count."""

import torch
from torch import Tensor

from cogs_core.arrays import Float32
from cogs_core.gaussians import LOG_SCALE, LOGIT_OPACITY, MEAN

BETA1, BETA2 = 0.9, 0.99
EPSILON = 1e-15
DEPTH_COLUMN = MEAN.start + 2
SOFTENING = 0.1  # metres; keeps the solid angle finite at zero depth
OPACITY_DECAY = 0.5  # relative to the decay of scale


class RowAdam:
    def __init__(self, like: Tensor) -> None:
        self.first, self.second = torch.zeros_like(like), torch.zeros_like(like)  # moments [N, C]
        self.counts = like.new_zeros(len(like))  # [N] steps taken

    def step(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        """Move `table[rows]` against `gradients` [len(rows), C], at `rates` [C]."""
        counts = self.counts[rows] + 1
        first = self.first[rows].lerp_(gradients, 1 - BETA1)
        second = self.second[rows].lerp_(gradients.square(), 1 - BETA2)
        self.counts[rows], self.first[rows], self.second[rows] = counts, first, second
        unbias = (1 - BETA2**counts).sqrt() / (1 - BETA1**counts)
        table[rows] -= rates * unbias[:, None] * first / (second.sqrt() + EPSILON)

    def rearrange(self, kept: Tensor | slice, added: int) -> None:
        """Keep the state of the rows `kept`, and append zero state for `added` new rows."""
        self.first, self.second, self.counts = (
            torch.cat([state[kept], state.new_zeros(added, *state.shape[1:])])
            for state in (self.first, self.second, self.counts)
        )


class GaussianAdam(RowAdam):
    """Also clamps each column, and scales a mean's rate by its depth, as a pixel's size scales.

    `decay` penalises scale and opacity by the solid angle that a Gaussian fills. Without it,
    Gaussians grow where views disagree, which blurs depth and makes renders several times slower.
    """

    def __init__(self, like: Tensor, lower: Float32, upper: Float32, decay: float) -> None:
        super().__init__(like)
        self.lower, self.upper = like.new_tensor(lower), like.new_tensor(upper)  # [C]
        self.decay = decay

    def step(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        """The step in plain torch, which the back ends' kernels are tested against."""
        moving, gradients, rates = table[rows], gradients.clone(), rates.repeat(len(rows), 1)
        depth = moving[:, DEPTH_COLUMN, None].abs()
        rates[:, MEAN] *= depth
        shrink = self.decay * (2 * moving[:, LOG_SCALE]).exp() / (depth**2 + SOFTENING**2)
        gradients[:, LOG_SCALE] += shrink
        gradients[:, LOGIT_OPACITY] += (
            OPACITY_DECAY * shrink.sum(dim=1) * (-moving[:, LOGIT_OPACITY]).sigmoid()
        )
        super().step(table, rows, gradients, rates)
        table[rows] = table[rows].clamp(self.lower, self.upper)
