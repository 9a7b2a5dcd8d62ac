"""`GaussianAdam.step` on the CPU, in one pass over rows of any width, eight columns at a time."""

import math

import numpy as np

from cogs_core.arrays import Array, Float32
from cogs_core.gaussians import LOGIT_OPACITY
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, load, store
from cogs_core.kernels.threads import share
from cogs_core.optimisation.adam import (
    BETA1,
    BETA2,
    DEPTH_COLUMN,
    EPSILON,
    OPACITY_DECAY,
    SOFTENING,
)

Tables = tuple[Float32, Float32, Float32]  # [N, C] each: values, first and second moments
Update = tuple[Lanes, Lanes, Lanes]  # eight columns of each


@kernel
def fused_adam_step(
    worker: int,
    workers: int,
    table: Float32,
    gradients: Float32,
    rates: Float32,
    first: Float32,
    second: Float32,
    lower: Float32,
    upper: Float32,
    counts: Float32,
    rows: Array,
    decay: float,
) -> None:
    tables, bounds, columns = (table, first, second), (lower, upper), table.shape[1]
    tail = columns - WIDTH
    is_opacity = np.zeros(columns, np.float32)
    is_opacity[LOGIT_OPACITY] = 1
    for i in range(*share(worker, workers, len(rows))):
        counts[rows[i]] += 1
        count = lanes.broadcast(counts[rows[i]])
        unbias = lanes.sqrt(1 - lanes.exp(count * math.log(BETA2)))
        unbias = unbias / (1 - lanes.exp(count * math.log(BETA1)))
        at, given = rows[i] * columns, i * columns

        # The first eight columns hold the mean and the log scales.
        z = abs(table[rows[i], DEPTH_COLUMN])
        scales = lanes.pack(0, 0, 0, 1, 1, 1, 0, 0)
        shrink = scales * lanes.exp(2 * scales * load(table, at)) * (decay / (z * z + SOFTENING**2))
        fade = OPACITY_DECAY * lanes.total(shrink) / (1 + math.exp(table[rows[i], LOGIT_OPACITY]))
        rate = load(rates, 0) * lanes.pack(z, z, z, 1, 1, 1, 1, 1)
        head = _update(tables, bounds, at, 0, load(gradients, given) + shrink, rate * unbias)

        # The last eight may overlap others, so they are computed before anything is stored.
        gradient = load(gradients, given + tail) + load(is_opacity, tail) * fade
        last = _update(tables, bounds, at, tail, gradient, load(rates, tail) * unbias)
        for column in range(WIDTH, tail, WIDTH):
            gradient = load(gradients, given + column) + load(is_opacity, column) * fade
            middle = _update(tables, bounds, at, column, gradient, load(rates, column) * unbias)
            _store(tables, at + column, middle)
        _store(tables, at, head)
        _store(tables, at + tail, last)


@inline
def _update(
    tables: Tables,
    bounds: tuple[Float32, Float32],
    row_start: int,
    column: int,
    gradient: Lanes,
    rate: Lanes,
) -> Update:
    (table, first, second), (lower, upper), at = tables, bounds, row_start + column
    mean = BETA1 * load(first, at) + (1 - BETA1) * gradient
    square = BETA2 * load(second, at) + (1 - BETA2) * gradient * gradient
    # An occluded Gaussian's moments would decay into denormal numbers, which are very slow.
    mean, square = lanes.where(lanes.absolute(mean) > 1e-25, mean, 0), lanes.maximum(square, 1e-32)
    value = load(table, at) - rate * mean / (lanes.sqrt(square) + EPSILON)
    value = lanes.minimum(lanes.maximum(value, load(lower, column)), load(upper, column))
    return value, mean, square


@inline
def _store(tables: Tables, at: int, update: Update) -> None:
    store(tables[0], at, update[0])
    store(tables[1], at, update[1])
    store(tables[2], at, update[2])
