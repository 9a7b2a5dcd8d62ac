"""Differentiable rendering of anchored Gaussians, on the device that holds them."""

import torch
from torch import Tensor

from cogs_core.geometry.camera import Camera
from cogs_core.rendering import cpu, cuda


def render(
    gaussians: Tensor,
    anchors: Tensor,
    world_from_anchors: Tensor,
    world_from_camera: Tensor,
    camera: Camera,
) -> Tensor:
    """Draw Gaussians, with gradients to all of their attributes and to both kinds of pose.

    Args:
        gaussians: [N, 14] float32, each in its anchor's frame (see `cogs_core.gaussians`).
        anchors: [N] int32, indices into `world_from_anchors`.
        world_from_anchors: [K, 4, 4].
        world_from_camera: [4, 4].

    Returns:
        [5, H, W] float32: colour over black, depth and alpha (see `conventions`).
    """
    back_end = cpu if gaussians.is_cpu else cuda
    # Composed before rounding to float32, so that precision does not fall far from the origin.
    poses = (torch.linalg.inv_ex(world_from_camera).inverse @ world_from_anchors).float()
    image: Tensor = back_end.rasterise(gaussians, anchors, poses, camera)
    return image
