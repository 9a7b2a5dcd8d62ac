"""The CPU back end: Numba kernels that work on the tensors' own memory."""

import numpy as np
import torch
from torch import Tensor

from cogs_core.geometry.camera import Camera
from cogs_core.kernels.threads import in_parallel
from cogs_core.optimisation.adam import GaussianAdam, RowAdam
from cogs_core.optimisation.compute.cpu.adam import fused_adam_step
from cogs_core.optimisation.compute.cpu.loss import fused_loss
from cogs_core.optimisation.compute.interface import ComputeBackEnd
from cogs_core.optimisation.loss import Loss, Shift
from cogs_core.optimisation.view import View
from cogs_core.rendering.cpu import rasterise
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement


class CpuBackEnd(ComputeBackEnd):
    steps_per_readback = 1

    def loss(
        self, image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
    ) -> Loss:
        image = Rendering(image.planes.detach().contiguous())
        d_image = Rendering(torch.empty_like(image.planes))
        tensors = (
            image.color, image.accumulated_depth, image.alpha, exposure,
            view.color, view.depth, view.visible,
            d_image.color, d_image.accumulated_depth, d_image.alpha,
        )  # fmt: skip
        weights = settings.ssim_weight, settings.depth_weight
        parts = in_parallel(fused_loss, *(tensor.numpy() for tensor in tensors), *weights, shift)
        sums = torch.from_numpy(np.sum(parts, axis=0)).float()
        return Loss(sums[-1], d_image, sums[:-1])

    def _adam_step(
        self, adam: RowAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
    ) -> None:
        if not isinstance(adam, GaussianAdam):  # a few short rows, too few for the kernel
            adam.step(table, rows, gradients, rates)
            return
        by_column = table, gradients, rates, adam.first, adam.second, adam.lower, adam.upper
        arrays = (tensor.numpy() for tensor in (*by_column, adam.counts, rows))
        in_parallel(fused_adam_step, *arrays, adam.decay)

    def _render(
        self, gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
    ) -> Rendering:
        return rasterise(gaussians, anchors, camera_from_anchors, camera)
