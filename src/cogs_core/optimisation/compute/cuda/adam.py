"""`RowAdam.step` and `GaussianAdam.step` as one Triton kernel, for rows of any width."""

import math

import triton
import triton.language as tl
from torch import Tensor

from cogs_core.gaussians import LOG_SCALE, LOGIT_OPACITY, MEAN
from cogs_core.optimisation import adam as plain
from cogs_core.optimisation.adam import GaussianAdam, RowAdam

_BATCH = tl.constexpr(32)  # rows for each program
_BETA1, _BETA2, _EPSILON = map(tl.constexpr, (plain.BETA1, plain.BETA2, plain.EPSILON))
_LOG_BETA1, _LOG_BETA2 = (tl.constexpr(math.log(each)) for each in (plain.BETA1, plain.BETA2))
_SOFTENING, _OPACITY_DECAY = map(tl.constexpr, (plain.SOFTENING, plain.OPACITY_DECAY))
_MEAN, _LOG_SCALE = map(tl.constexpr, (MEAN.start, LOG_SCALE.start))
_DEPTH, _OPACITY = map(tl.constexpr, (plain.DEPTH_COLUMN, LOGIT_OPACITY))


def fused_adam_step(
    adam: RowAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
) -> None:
    count, columns = gradients.shape
    bounds = (
        (adam.lower, adam.upper, adam.decay)
        if isinstance(adam, GaussianAdam)
        else (None, None, 0.0)
    )
    _step[(-(-count // _BATCH.value),)](
        table, rows, gradients.contiguous(), rates, adam.first, adam.second, adam.counts,
        *bounds, count, columns, 1 << (columns - 1).bit_length(),
    )  # fmt: skip


@triton.jit(do_not_specialize=["count"])
def _step(
    table: tl.tensor, rows: tl.tensor, gradients: tl.tensor, rates: tl.tensor,
    first: tl.tensor, second: tl.tensor, counts: tl.tensor,
    lower: tl.tensor, upper: tl.tensor, decay: float,
    count: int, columns: tl.constexpr, padded_columns: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * _BATCH + tl.arange(0, _BATCH)
    row, column = tl.load(rows + index, index < count, 0), tl.arange(0, padded_columns)[None, :]
    at, is_real = row[:, None] * columns + column, (index < count)[:, None] & (column < columns)
    value, rate = tl.load(table + at, is_real, 0.0), tl.load(rates + column, column < columns)
    gradient = tl.load(gradients + index[:, None] * columns + column, is_real, 0.0)
    if lower is not None:
        depth = tl.abs(tl.sum(tl.where(column == _DEPTH, value, 0.0), 1))[:, None]
        rate = tl.where((column >= _MEAN) & (column < _MEAN + 3), rate * depth, rate)
        shrink = decay * tl.exp(2 * value) / (depth * depth + _SOFTENING * _SOFTENING)
        shrink = tl.where((column >= _LOG_SCALE) & (column < _LOG_SCALE + 3), shrink, 0.0)
        fade = _OPACITY_DECAY * tl.sum(shrink, 1)[:, None] * tl.sigmoid(-value)
        gradient += tl.where(column == _OPACITY, fade, shrink)
    steps = tl.load(counts + row) + 1
    mean = _BETA1 * tl.load(first + at, is_real, 0.0) + (1 - _BETA1) * gradient
    square = _BETA2 * tl.load(second + at, is_real, 0.0) + (1 - _BETA2) * gradient * gradient
    unbias = tl.sqrt(1 - tl.exp(steps * _LOG_BETA2)) / (1 - tl.exp(steps * _LOG_BETA1))
    value -= rate * unbias[:, None] * mean / (tl.sqrt(square) + _EPSILON)
    if lower is not None:
        value = tl.maximum(value, tl.load(lower + column, column < columns))
        value = tl.minimum(value, tl.load(upper + column, column < columns))
    tl.store(table + at, value, is_real)
    tl.store(first + at, mean, is_real)
    tl.store(second + at, square, is_real)
    tl.debug_barrier()  # several threads read a row's count, and one writes it
    tl.store(counts + row, steps, index < count)
