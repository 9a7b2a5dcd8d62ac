"""The CUDA back end: gsplat for rendering, and one Triton kernel for each other operation.

A step's arithmetic is so quick that its time goes with the number of kernels launched.
"""

from torch import Tensor

from cogs_core.geometry.camera import Camera
from cogs_core.optimisation.adam import RowAdam
from cogs_core.optimisation.compute.cuda.adam import fused_adam_step
from cogs_core.optimisation.compute.cuda.loss import fused_loss
from cogs_core.optimisation.compute.interface import ComputeBackEnd
from cogs_core.optimisation.loss import Loss, Shift
from cogs_core.optimisation.view import View
from cogs_core.rendering.cuda import rasterise
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement


class CudaBackEnd(ComputeBackEnd):
    steps_per_readback = 8

    def _render(
        self, gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
    ) -> Rendering:
        return rasterise(gaussians, anchors, camera_from_anchors, camera)

    def loss(
        self, image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
    ) -> Loss:
        return fused_loss(image, exposure, view, settings, shift)

    def _adam_step(
        self, adam: RowAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
    ) -> None:
        fused_adam_step(adam, table, rows, gradients, rates)
