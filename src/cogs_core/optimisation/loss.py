"""The rendering loss: Huber and SSIM on colour, and L1 on depth.

SSIM is taken over whole 8x8 blocks, on a grid that shifts at random from step to step. On average
that is SSIM with a sliding window, for a fraction of the work.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, huber_loss

from cogs_core.kernels.threads import in_parallel
from cogs_core.optimisation.exposure import expose
from cogs_core.optimisation.loss_kernel import (
    BLOCK,
    HOLE_COST,
    KNEE,
    SSIM_C1,
    SSIM_C2,
    STIFFNESS,
    fused_loss,
)
from cogs_core.optimisation.view import View
from cogs_core.rendering.conventions import ALPHA, DEPTH, RGB
from cogs_core.settings import Refinement

Shift = tuple[int, int]  # of the SSIM grid, across and down, each under BLOCK


class Loss(NamedTuple):
    value: Tensor
    d_image: Tensor  # [5, H, W]
    d_exposure: Tensor  # [6]


def rendering_loss(
    image: Tensor, exposure: Tensor, view: View, settings: Refinement, shift: Shift
) -> Loss:
    """Compare a render [5, H, W] with a view."""
    if not image.is_cpu:
        return autograd_loss(image, exposure, view, settings, shift)
    pixels = image.detach().contiguous()
    d_image = torch.empty_like(pixels)
    arrays = (x.numpy() for x in (pixels, exposure, view.color, view.depth, view.visible, d_image))
    parts = in_parallel(fused_loss, *arrays, settings.ssim_weight, settings.depth_weight, shift)
    sums = torch.from_numpy(np.sum(parts, axis=0)).float()
    return Loss(sums[-1], d_image, sums[:-1])


def autograd_loss(
    image: Tensor, exposure: Tensor, view: View, settings: Refinement, shift: Shift
) -> Loss:
    """The loss in plain torch: what CUDA runs, and what the CPU kernel is tested against."""
    image, exposure = image.detach().requires_grad_(), exposure.detach().requires_grad_()
    photo, drawn = view.color / 255, expose(image[RGB], exposure)
    # Where the camera clipped, anything brighter is right too.
    drawn = torch.where(view.visible & ((view.color < 255) | (drawn < 1)), drawn, photo)
    left, top = shift
    dissimilarity = 1 - _block_ssim(drawn[:, top:, left:], photo[:, top:, left:])
    color = (1 - settings.ssim_weight) * STIFFNESS * huber_loss(drawn, photo, delta=KNEE)
    color = color + settings.ssim_weight * dissimilarity.sum() * BLOCK**2 / photo.numel()
    depth = (image[DEPTH] - image[ALPHA] * view.depth).abs() + HOLE_COST * (1 - image[ALPHA])
    value = color + settings.depth_weight * (depth * (view.depth > 0)).mean()
    return Loss(value.detach(), *torch.autograd.grad(value, [image, exposure]))


def _block_ssim(a: Tensor, b: Tensor) -> Tensor:
    mean_a, mean_b, squares, product = avg_pool2d(torch.stack([a, b, a * a + b * b, a * b]), BLOCK)
    means_product, means_squares = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * means_product + SSIM_C1) / (means_squares + SSIM_C1)
    structure = (2 * (product - means_product) + SSIM_C2) / (squares - means_squares + SSIM_C2)
    return torch.mul(luminance, structure)
