"""The CUDA back end: gsplat for rendering, and plain torch for the rest."""

from torch import Tensor

from cogs_core.geometry.camera import Camera
from cogs_core.optimisation.adam import GaussianAdam
from cogs_core.optimisation.compute.interface import ComputeBackEnd
from cogs_core.optimisation.loss import Loss, Shift, autograd_loss
from cogs_core.optimisation.view import View
from cogs_core.rendering.cuda import rasterise
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement


class CudaBackEnd(ComputeBackEnd):
    steps_per_readback = 8

    def loss(
        self, image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
    ) -> Loss:
        return autograd_loss(image, exposure, view, settings, shift)

    def adam_step(
        self, adam: GaussianAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
    ) -> None:
        adam.step(table, rows, gradients, rates)

    def _rasterise(
        self, gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
    ) -> Rendering:
        return rasterise(gaussians, anchors, camera_from_anchors, camera)
