"""The rendering loss and its gradients in Triton, with one program for each SSIM block."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from cogs_core.optimisation import loss as plain
from cogs_core.optimisation.exposure import EXPOSURE_SIZE, LOG_GAIN, OFFSET
from cogs_core.optimisation.loss import BLOCK, Loss, Shift
from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import ALPHA, DEPTH, Rendering
from cogs_core.settings import Refinement

_BLOCK, _DEPTH, _ALPHA = map(tl.constexpr, (BLOCK, DEPTH, ALPHA))
_LOG_GAIN, _OFFSET, _VALUE = map(tl.constexpr, (LOG_GAIN.start, OFFSET.start, EXPOSURE_SIZE))
_HUBER_DELTA, _HUBER_WEIGHT, _HOLE_COST = map(
    tl.constexpr, (plain.HUBER_DELTA, plain.HUBER_WEIGHT, plain.HOLE_COST)
)
_C1, _C2 = map(tl.constexpr, (plain.SSIM_C1, plain.SSIM_C2))


def fused_loss(
    image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
) -> Loss:
    planes = image.planes.detach().permute(1, 2, 0).contiguous()  # as gsplat leaves them
    height, width, channels = planes.shape
    grid = width // BLOCK + 2, height // BLOCK + 2  # with the partial blocks on both sides
    d_planes, parts = torch.empty_like(planes), planes.new_empty(grid[0] * grid[1], _VALUE + 1)
    measured = (each.contiguous() for each in (view.color, view.depth, view.visible))
    _block_loss[grid](
        planes, exposure, *measured, d_planes, parts, settings.ssim_weight, settings.depth_weight,
        *shift, width, height, channels, num_warps=1,
    )  # fmt: skip
    sums = parts.sum(dim=0)
    return Loss(sums[-1], Rendering(d_planes.permute(2, 0, 1)), sums[:-1])


@triton.jit(
    do_not_specialize=["left", "top", "width", "height"],
    do_not_specialize_on_alignment=["exposure"],
)
def _block_loss(
    planes: tl.tensor, exposure: tl.tensor, photos: tl.tensor, depths: tl.tensor,
    visible: tl.tensor, d_planes: tl.tensor, parts: tl.tensor,
    ssim_weight: float, depth_weight: float,
    left: int, top: int, width: int, height: int, channels: tl.constexpr,
) -> None:  # fmt: skip
    """Fill in `d_planes`, and the block's row of `parts`: d_exposure, then the loss."""
    within = tl.arange(0, _BLOCK * _BLOCK)
    u = left + (tl.program_id(0) - 1) * _BLOCK + within % _BLOCK
    v = top + (tl.program_id(1) - 1) * _BLOCK + within // _BLOCK
    pixel, inside = v * width + u, (u >= 0) & (u < width) & (v >= 0) & (v < height)
    part = parts + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * (_VALUE + 1)
    is_visible, pixels = tl.load(visible + pixel, inside, 0) != 0, width * height
    pixel_weight = _HUBER_WEIGHT * (1 - ssim_weight) / (3 * pixels)
    is_whole = tl.min(inside.to(tl.int32), 0)
    block_weight = is_whole * ssim_weight * _BLOCK * _BLOCK / (3 * pixels)

    at = pixel * channels
    measured, alpha = (
        tl.load(depths + pixel, inside, 0.0),
        tl.load(planes + at + _ALPHA, inside, 0.0),
    )
    known = tl.where(measured > 0, depth_weight / pixels, 0.0)
    error = tl.load(planes + at + _DEPTH, inside, 0.0) - alpha * measured
    slope = tl.where(error > 0, known, tl.where(error < 0, -known, 0.0))
    value = tl.sum(slope * error + known * _HOLE_COST * (1 - alpha), 0)
    tl.store(d_planes + at + _DEPTH, slope, inside)
    tl.store(d_planes + at + _ALPHA, -slope * measured - known * _HOLE_COST, inside)

    for channel in tl.static_range(3):
        color = tl.load(planes + at + channel, inside, 0.0)
        photo = tl.load(photos + channel * pixels + pixel, inside, 0).to(tl.float32)
        gain = tl.exp(tl.load(exposure + _LOG_GAIN + channel))
        drawn, wanted = color * gain + tl.load(exposure + _OFFSET + channel), photo / 255
        counts = is_visible & ((photo < 255) | (drawn < 1))
        drawn = tl.where(counts, drawn, wanted)
        slope = tl.clamp(drawn - wanted, -_HUBER_DELTA, _HUBER_DELTA)
        similarity, d_similarity = _ssim(drawn, wanted)
        value += pixel_weight * tl.sum(slope * (drawn - wanted - 0.5 * slope), 0)
        value += block_weight * (1 - similarity)
        d_drawn = tl.where(counts, pixel_weight * slope - block_weight * d_similarity, 0.0)
        tl.store(d_planes + at + channel, d_drawn * gain, inside)
        tl.store(part + _LOG_GAIN + channel, tl.sum(d_drawn * color, 0) * gain)
        tl.store(part + _OFFSET + channel, tl.sum(d_drawn, 0))
    tl.store(part + _VALUE, value)


@triton.jit
def _ssim(a: tl.tensor, b: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the similarity of two blocks, and its gradient by the first."""
    size = _BLOCK * _BLOCK
    mean_a, mean_b = tl.sum(a, 0) / size, tl.sum(b, 0) / size
    a, b = a - mean_a, b - mean_b
    brightness = mean_a * mean_a + mean_b * mean_b + _C1
    contrast = tl.sum(a * a + b * b, 0) / size + _C2
    luminance = (2 * mean_a * mean_b + _C1) / brightness
    structure = (2 * tl.sum(a * b, 0) / size + _C2) / contrast
    by_luminance = structure * (mean_b - luminance * mean_a) / brightness
    by_structure = luminance * (b - structure * a) / contrast
    return luminance * structure, 2 * (by_luminance + by_structure) / size
