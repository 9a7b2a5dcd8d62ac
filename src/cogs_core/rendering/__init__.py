"""Differentiable rendering of anchored Gaussians, on the device that holds them."""

import numpy as np
import torch
from torch import Tensor

from cogs_core.camera import Camera
from cogs_core.rendering import cpu, cuda

_BLUR_REACH = 3  # pixels by which a splat can outgrow its Gaussian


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
    back_end = cuda if gaussians.is_cuda else cpu
    poses = _camera_from_anchors(world_from_anchors, world_from_camera)
    image: Tensor = back_end.rasterise(gaussians, anchors, poses, camera)
    return image


@torch.no_grad()
def in_view(
    gaussians: Tensor,
    anchors: Tensor,
    world_from_anchors: Tensor,
    world_from_camera: Tensor,
    camera: Camera,
) -> Tensor:
    """Return the indices [V] of Gaussians that reach into the frustum; arguments as `render`."""
    fx, fy, cx, cy = camera.intrinsics
    right, bottom = camera.width - 1 - cx, camera.height - 1 - cy
    sides = np.array([[fx, 0, cx], [-fx, 0, right], [0, fy, cy], [0, -fy, bottom]], np.float32)
    sides[:, 2] += _BLUR_REACH
    sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    back_end = cuda if gaussians.is_cuda else cpu
    poses = _camera_from_anchors(world_from_anchors, world_from_camera)
    indices: Tensor = back_end.in_frustum(gaussians, anchors, poses, sides)
    return indices


def _camera_from_anchors(world_from_anchors: Tensor, world_from_camera: Tensor) -> Tensor:
    # Composed before rounding to float32, so that precision does not fall far from the origin.
    poses: Tensor = torch.linalg.inv_ex(world_from_camera).inverse @ world_from_anchors
    return poses.float()
