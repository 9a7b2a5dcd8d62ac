"""Adam over the rows of a table. Only rows in view move, and each counts its own steps."""

import math

import torch
from torch import Tensor

from cogs_core.arrays import Array, Float32
from cogs_core.gaussians import COLUMNS, LOG_SCALE, LOGIT_OPACITY, MEAN
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, load, store
from cogs_core.kernels.threads import in_parallel, share

_BETA1, _BETA2 = 0.9, 0.99
_EPSILON = 1e-15
_DEPTH = MEAN.start + 2  # column
_NEAREST = 0.1  # metres
_FADE = 0.5  # the decay of opacity, relative to that of size


class RowAdam:
    def __init__(self, like: Tensor) -> None:
        self._first, self._second = torch.zeros_like(like), torch.zeros_like(like)
        self._counts = like.new_zeros(len(like))

    def step(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        """Move `table[rows]` against `gradients` [len(rows), C], at `rates` [C]."""
        counts = self._counts[rows] + 1
        first = self._first[rows].lerp_(gradients, 1 - _BETA1)
        second = self._second[rows].lerp_(gradients.square(), 1 - _BETA2)
        self._counts[rows], self._first[rows], self._second[rows] = counts, first, second
        unbias = (1 - _BETA2**counts).sqrt() / (1 - _BETA1**counts)
        table[rows] -= rates * unbias[:, None] * first / (second.sqrt() + _EPSILON)

    def rearrange(self, kept: Tensor, added: int) -> None:
        """Follow the table as it keeps some rows and gains new ones at its end."""
        self._first, self._second, self._counts = (
            torch.cat([state[kept], state.new_zeros(added, *state.shape[1:])])
            for state in (self._first, self._second, self._counts)
        )


class GaussianAdam(RowAdam):
    """Also bounds each column, and scales a mean's rate by its depth, which is a pixel's size.

    `decay` shrinks and fades each Gaussian by the solid angle that it fills. Without it, Gaussians
    swell where views disagree, which blurs depth and makes every render several times slower.
    """

    def __init__(self, like: Tensor, lower: Float32, upper: Float32, decay: float) -> None:
        super().__init__(like)
        self._decay = decay
        self._bounds = like.new_tensor(lower), like.new_tensor(upper)

    def step(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        if not table.is_cpu:
            self.step_in_torch(table, rows, gradients, rates)
        else:
            state = self._first, self._second, self._counts
            tensors = table, rows, gradients, rates, *state, *self._bounds
            in_parallel(_fused_step, *(tensor.numpy() for tensor in tensors), self._decay)

    def step_in_torch(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        """What CUDA runs, and what the CPU kernel is tested against."""
        moving, gradients, rates = table[rows], gradients.clone(), rates.repeat(len(rows), 1)
        depth = moving[:, _DEPTH, None].abs()
        rates[:, MEAN] *= depth
        shrink = self._decay * (2 * moving[:, LOG_SCALE]).exp() / (depth**2 + _NEAREST**2)
        gradients[:, LOG_SCALE] += shrink
        gradients[:, LOGIT_OPACITY] += (
            _FADE * shrink.sum(dim=1) * (-moving[:, LOGIT_OPACITY]).sigmoid()
        )
        super().step(table, rows, gradients, rates)
        table[rows] = table[rows].clamp(*self._bounds)


@kernel
def _fused_step(
    worker: int,
    workers: int,
    table: Float32,
    rows: Array,
    gradients: Float32,
    rates: Float32,
    first: Float32,
    second: Float32,
    counts: Float32,
    lower: Float32,
    upper: Float32,
    decay: float,
) -> None:
    tail = COLUMNS - WIDTH  # two sets of lanes cover a row, and agree where they overlap
    for i in range(*share(worker, workers, len(rows))):
        counts[rows[i]] += 1
        count = lanes.broadcast(counts[rows[i]])
        unbias = lanes.sqrt(1 - lanes.exp(count * math.log(_BETA2)))
        unbias = unbias / (1 - lanes.exp(count * math.log(_BETA1)))
        at, given = rows[i] * COLUMNS, i * COLUMNS
        z = abs(table[rows[i], _DEPTH])
        low_rates = load(rates, 0) * lanes.pack(z, z, z, 1, 1, 1, 1, 1)
        scales = lanes.pack(0, 0, 0, 1, 1, 1, 0, 0)
        shrink = scales * lanes.exp(2 * scales * load(table, at)) * (decay / (z * z + _NEAREST**2))
        fade = _FADE * lanes.total(shrink) / (1 + math.exp(table[rows[i], LOGIT_OPACITY]))
        low = _moments(first, second, at, load(gradients, given) + shrink)
        faded = load(gradients, given + tail) + lanes.pack(0, 0, 0, 0, fade, 0, 0, 0)
        high = _moments(first, second, at + tail, faded)
        halves = (
            (0, load(table, at), low_rates, *low),
            (tail, load(table, at + tail), load(rates, tail), *high),
        )
        for column, value, rate, mean, square in halves:
            value -= rate * unbias * mean / (lanes.sqrt(square) + _EPSILON)
            value = lanes.minimum(lanes.maximum(value, load(lower, column)), load(upper, column))
            store(table, at + column, value)
            store(first, at + column, mean)
            store(second, at + column, square)


@inline
def _moments(first: Float32, second: Float32, at: int, gradient: Lanes) -> tuple[Lanes, Lanes]:
    mean = _BETA1 * load(first, at) + (1 - _BETA1) * gradient
    square = _BETA2 * load(second, at) + (1 - _BETA2) * gradient * gradient
    # A hidden Gaussian's moments would decay into denormal numbers, which are very slow.
    return lanes.where(lanes.absolute(mean) > 1e-25, mean, 0), lanes.maximum(square, 1e-32)
