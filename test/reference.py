"""A plain, slow renderer to check the kernels against: every Gaussian at every pixel."""

import numpy as np
import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci

from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.rendering.outputs import Rendering


def gsplat_projection(gaussians, anchors, world_from_anchors, world_from_camera, camera):
    """Return centres, depths and conics by gsplat's own torch code, in its pixel coordinates."""
    poses = world_from_anchors[anchors.long()]
    rotations = poses[:, :3, :3]
    means = (rotations @ gaussians[:, MEAN, None])[..., 0] + poses[:, :3, 3]
    own, _ = _quat_scale_to_covar_preci(
        gaussians[:, ROTATION], gaussians[:, LOG_SCALE].exp(), compute_preci=False
    )
    intrinsics = means.new_tensor(camera.matrix + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]))
    _, centres, depths, conics, _ = _fully_fused_projection(
        means,
        rotations @ own @ rotations.mT,
        torch.linalg.inv(world_from_camera)[None],
        intrinsics[None],
        camera.width,
        camera.height,
    )
    return centres[0], depths[0], conics[0]


def blend(centres, depths, conics, opacities, colors, width, height, near_plane):
    """Return [H, W, 5] by the rules of gsplat's CUDA kernel."""
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    features = torch.zeros(height, width, 4, dtype=centres.dtype)
    transmittance = torch.ones(height, width, dtype=centres.dtype)
    finished = torch.zeros(height, width, dtype=torch.bool)
    for i in depths.argsort():
        if depths[i] < near_plane:
            continue
        dx, dy = columns + 0.5 - centres[i, 0], rows + 0.5 - centres[i, 1]
        power = 0.5 * (conics[i, 0] * dx**2 + conics[i, 2] * dy**2) + conics[i, 1] * dx * dy
        alpha = (opacities[i] * torch.exp(-power)).clamp(max=0.999)
        alpha = alpha * (alpha >= 1 / 255)
        finished = finished | (transmittance * (1 - alpha) <= 1e-4)
        weight = alpha * transmittance * ~finished
        features = features + weight[..., None] * torch.cat([colors[i], depths[i, None]])
        transmittance = transmittance - weight
    return torch.cat([features, 1 - transmittance[..., None]], dim=-1)


def render(gaussians, anchors, world_from_anchors, world_from_camera, camera):
    gaussians = gaussians.double()
    splats = gsplat_projection(gaussians, anchors, world_from_anchors, world_from_camera, camera)
    look = gaussians[:, LOGIT_OPACITY].sigmoid(), gaussians[:, COLOR]
    return Rendering(blend(*splats, *look, camera.width, camera.height, 0.1).permute(2, 0, 1))
