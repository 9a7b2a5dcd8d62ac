"""The rendering loss and its gradients on the CPU, in one pass over strips of eight lines."""

import numpy as np

from cogs_core.arrays import Bytes, Float32, Float64, Mask
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import load, total
from cogs_core.kernels.threads import share
from cogs_core.optimisation.loss import (
    BLOCK,
    HOLE_COST,
    HUBER_DELTA,
    HUBER_WEIGHT,
    SSIM_C1,
    SSIM_C2,
)

f32 = np.float32


@kernel
def fused_loss(
    worker: int,
    workers: int,
    color: Float32,
    accumulated_depth: Float32,
    alpha: Float32,
    exposure: Float32,
    photo: Bytes,
    depth: Float32,
    visible: Mask,
    d_color: Float32,
    d_depth: Float32,
    d_alpha: Float32,
    ssim_weight: float,
    depth_weight: float,
    shift: tuple[int, int],
) -> Float64:
    """Fill in the `d_` arrays. Return this worker's part [7] of d_exposure, then of the loss."""
    height, width = depth.shape
    pixel_weight, block_weight = (1 - ssim_weight) / photo.size, ssim_weight * BLOCK**2 / photo.size
    sums = np.zeros(7)
    strip = np.empty((4, BLOCK, width), np.float32)
    exposed, observed, valid, d_exposed = strip[0], strip[1], strip[2], strip[3]
    for index in range(*share(worker, workers, height // BLOCK + 2)):
        top = shift[1] + (index - 1) * BLOCK
        lines = range(max(top, 0), min(top + BLOCK, height))
        for channel in range(3):
            gain, offset = np.exp(exposure[channel]), exposure[3 + channel]
            for i, v in enumerate(lines):
                sums[6] += pixel_weight * _huber_line(
                    color[channel, v], gain, offset, photo[channel, v], visible[v],
                    f32(pixel_weight), exposed[i], observed[i], valid[i], d_exposed[i],
                )  # fmt: skip
            if len(lines) == BLOCK:
                for left in range(shift[0], width - BLOCK + 1, BLOCK):
                    sums[6] += _add_ssim(exposed, observed, left, block_weight, d_exposed)
            for i, v in enumerate(lines):
                d_gain, d_offset = _exposure_backward(
                    d_exposed[i], valid[i], color[channel, v], gain, d_color[channel, v]
                )
                sums[channel] += d_gain
                sums[3 + channel] += d_offset
        for v in lines:
            sums[6] += _depth_line(
                accumulated_depth[v], alpha[v], depth[v], f32(depth_weight / depth.size),
                d_depth[v], d_alpha[v],
            )  # fmt: skip
    return sums


@inline
def _signed(weight: f32, error: f32) -> f32:
    return weight if error > 0 else (-weight if error < 0 else f32(0))


@inline
def _huber_line(
    color: Float32,
    gain: f32,
    offset: f32,
    photo: Bytes,
    visible: Mask,
    weight: f32,
    exposed: Float32,
    observed: Float32,
    valid: Float32,
    d_exposed: Float32,
) -> f32:
    """Expose a line, start its gradient with the Huber term, and return its summed error."""
    error = f32(0)
    for u in range(len(color)):
        value, target = color[u] * gain + offset, f32(photo[u]) * f32(1 / 255)
        is_valid = visible[u] & ((photo[u] < 255) | (value < f32(1)))
        value = value if is_valid else target
        exposed[u], observed[u], valid[u] = value, target, f32(1) if is_valid else f32(0)
        slope = min(max(value - target, f32(-HUBER_DELTA)), f32(HUBER_DELTA))
        d_exposed[u] = weight * f32(HUBER_WEIGHT) * slope
        error += f32(HUBER_WEIGHT) * slope * (value - target - f32(0.5) * slope)
    return error


@inline
def _add_ssim(
    exposed: Float32, observed: Float32, left: int, weight: float, d_exposed: Float32
) -> float:
    """Add one block's SSIM term to the gradient, and return the term."""
    width, size = exposed.shape[1], BLOCK**2
    sum_a = sum_b = squares = product = lanes.broadcast(0)
    for i in range(BLOCK):
        a, b = load(exposed, i * width + left), load(observed, i * width + left)
        sum_a, sum_b = sum_a + a, sum_b + b
        squares, product = squares + a * a + b * b, product + a * b
    mean_a, mean_b = total(sum_a) / size, total(sum_b) / size
    brightness = mean_a * mean_a + mean_b * mean_b
    contrast = total(squares) / size - brightness + SSIM_C2
    luminance = (2 * mean_a * mean_b + SSIM_C1) / (brightness + SSIM_C1)
    structure = (2 * (total(product) / size - mean_a * mean_b) + SSIM_C2) / contrast
    by_b = -2 * weight / size * luminance / contrast
    by_a = -by_b * structure
    by_mean = (
        -2 * weight / size * structure * (mean_b - luminance * mean_a) / (brightness + SSIM_C1)
    )
    constant = by_mean - by_a * mean_a - by_b * mean_b
    for i in range(BLOCK):
        at = i * width + left
        change = by_a * load(exposed, at) + by_b * load(observed, at) + constant
        lanes.store(d_exposed, at, load(d_exposed, at) + change)
    return float(weight * (1 - luminance * structure))


@inline
def _exposure_backward(
    d_exposed: Float32, valid: Float32, color: Float32, gain: f32, d_color: Float32
) -> tuple[f32, f32]:
    """Carry a line's gradient back through the exposure; return those of log gain and offset."""
    d_gain = d_offset = f32(0)
    for u in range(len(color)):
        gradient = d_exposed[u] * valid[u]
        d_color[u] = gradient * gain
        d_gain, d_offset = d_gain + gradient * color[u], d_offset + gradient
    return d_gain * gain, d_offset


@inline
def _depth_line(
    depth: Float32,
    alpha: Float32,
    measured: Float32,
    weight: f32,
    d_depth: Float32,
    d_alpha: Float32,
) -> f32:
    loss = f32(0)
    for u in range(len(depth)):
        known = weight if measured[u] > 0 else f32(0)
        error = depth[u] - alpha[u] * measured[u]
        slope = _signed(known, error)
        loss += slope * error + known * f32(HOLE_COST) * (f32(1) - alpha[u])
        d_depth[u], d_alpha[u] = slope, -slope * measured[u] - known * f32(HOLE_COST)
    return loss
