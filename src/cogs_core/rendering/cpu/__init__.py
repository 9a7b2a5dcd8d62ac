"""The CPU rasteriser: project, bin and blend in Numba, as one step of torch's autograd."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cogs_core.geometry.camera import Camera
from cogs_core.kernels.threads import in_parallel
from cogs_core.rendering.cpu.batches import DRAWN_COLUMNS
from cogs_core.rendering.cpu.binning import bin_splats
from cogs_core.rendering.cpu.blending import blend, blend_backward
from cogs_core.rendering.cpu.projection import project
from cogs_core.rendering.cpu.projection_gradients import project_backward
from cogs_core.rendering.cpu.splats import GRADIENT_SIZE, SPLAT_SIZE, TILE
from cogs_core.rendering.outputs import CHANNELS, Rendering


def rasterise(
    gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
) -> Rendering:
    image: Tensor = _Rasterise.apply(gaussians, anchors, camera_from_anchors, camera)
    return Rendering(image[:, : camera.height, : camera.width])


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _Rasterise(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, gaussians: Tensor, anchors: Tensor, poses: Tensor, camera: Camera
    ) -> Tensor:
        parameters = (*camera.intrinsics, float(camera.width), float(camera.height))
        splats = np.empty((len(gaussians), SPLAT_SIZE), np.float32)
        in_parallel(project, *_arrays(gaussians, anchors, poses), parameters, splats)
        columns, rows = -(-camera.width // TILE), -(-camera.height // TILE)
        bins = bin_splats(splats, columns, rows)
        image = torch.empty(CHANNELS, rows * TILE, columns * TILE)
        in_parallel(blend, splats, bins, image.numpy())
        context.save_for_backward(gaussians, anchors, poses, image)
        context.stages = parameters, splats, bins
        return image

    @staticmethod
    def backward(context: Any, d_image: Tensor) -> tuple[Tensor, None, Tensor, None]:
        *inputs, image = _arrays(*context.saved_tensors)
        parameters, splats, bins = context.stages
        slots = np.empty((len(bins.entries), GRADIENT_SIZE), np.float32)
        in_parallel(blend_backward, splats, bins, image, *_arrays(d_image), slots)
        d_gaussians = np.empty_like(inputs[0])
        d_gaussians[:, DRAWN_COLUMNS:] = 0
        parts = in_parallel(
            project_backward, *inputs, parameters, bins.first_slots, slots, d_gaussians
        )
        d_poses = np.sum(parts, axis=0).astype(np.float32)
        return torch.from_numpy(d_gaussians), None, torch.from_numpy(d_poses), None
