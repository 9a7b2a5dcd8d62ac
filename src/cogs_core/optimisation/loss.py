"""The rendering loss: Huber and SSIM on colour, and L1 on depth.

SSIM is taken over whole 8x8 blocks, on a grid that shifts at random from step to step. On average
that is SSIM with a sliding window, for a fraction of the work.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, huber_loss

from cogs_core.optimisation.exposure import expose
from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement

BLOCK = 8  # pixels; the side of an SSIM window, and the CPU kernel's lanes
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2
HUBER_DELTA = 0.08  # the colour error past which the cost grows only linearly
HUBER_WEIGHT = 50.0
HOLE_COST = 0.1  # metres of depth error that an empty pixel counts as

Shift = tuple[int, int]  # of the SSIM grid, across and down, each under BLOCK


class Loss(NamedTuple):
    value: Tensor
    d_image: Rendering
    d_exposure: Tensor  # [6]


def autograd_loss(
    image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
) -> Loss:
    """The loss in plain torch, which the back ends' kernels are tested against."""
    image = Rendering(image.planes.detach().requires_grad_())
    exposure = exposure.detach().requires_grad_()
    photo, exposed = view.color / 255, expose(image.color, exposure)
    # A saturated pixel gives only a lower bound, so a brighter render has no error there.
    exposed = torch.where(view.visible & ((view.color < 255) | (exposed < 1)), exposed, photo)
    left, top = shift
    dissimilarity = 1 - _block_ssim(exposed[:, top:, left:], photo[:, top:, left:])
    color = (
        (1 - settings.ssim_weight) * HUBER_WEIGHT * huber_loss(exposed, photo, delta=HUBER_DELTA)
    )
    color = color + settings.ssim_weight * dissimilarity.sum() * BLOCK**2 / photo.numel()
    depth = (image.accumulated_depth - image.alpha * view.depth).abs() + HOLE_COST * (
        1 - image.alpha
    )
    value = color + settings.depth_weight * (depth * (view.depth > 0)).mean()
    d_planes, d_exposure = torch.autograd.grad(value, [image.planes, exposure])
    return Loss(value.detach(), Rendering(d_planes), d_exposure)


def _block_ssim(a: Tensor, b: Tensor) -> Tensor:
    mean_a, mean_b, squares, product = avg_pool2d(torch.stack([a, b, a * a + b * b, a * b]), BLOCK)
    means_product, means_squares = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * means_product + SSIM_C1) / (means_squares + SSIM_C1)
    structure = (2 * (product - means_product) + SSIM_C2) / (squares - means_squares + SSIM_C2)
    return torch.mul(luminance, structure)
