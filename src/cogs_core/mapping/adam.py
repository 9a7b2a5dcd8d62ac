"""Adam over the rows of a table. Only rows in view move, and each counts its own steps."""

import math

import torch
from torch import Tensor

from cogs_core.arrays import Array, Float32
from cogs_core.gaussians import COLUMNS, MEAN
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, load, store
from cogs_core.kernels.threads import in_parallel, share

_BETA1, _BETA2 = 0.9, 0.99
_EPSILON = 1e-15
_DEPTH = MEAN.start + 2  # column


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
    """Also bounds each column, and scales a mean's rate by its depth, which is a pixel's size."""

    def __init__(self, like: Tensor, lower: Float32, upper: Float32) -> None:
        super().__init__(like)
        self._bounds = like.new_tensor(lower), like.new_tensor(upper)

    def step(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        if table.is_cuda:
            self.step_in_torch(table, rows, gradients, rates)
        else:
            state = self._first, self._second, self._counts
            tensors = table, rows, gradients, rates, *state, *self._bounds
            in_parallel(_fused_step, *(tensor.numpy() for tensor in tensors))

    def step_in_torch(self, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor) -> None:
        """What CUDA runs, and what the CPU kernel is tested against."""
        rates = rates.repeat(len(rows), 1)
        rates[:, MEAN] *= table[rows, _DEPTH, None].abs()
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
        low = _moments(first, second, at, load(gradients, given))
        high = _moments(first, second, at + tail, load(gradients, given + tail))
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
