"""A plain, slow renderer to check the kernels against: every Gaussian at every pixel."""

import inspect

import gsplat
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


def blend(centres, depths, conics, opacities, features, width, height, near_plane):
    """Return features [N, F] blended into [H, W, F], by the rules of gsplat's CUDA kernel."""
    rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    image = torch.zeros(height, width, features.shape[1], dtype=centres.dtype)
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
        image = image + weight[..., None] * features[i]
        transmittance = transmittance - weight
    return image


def render(gaussians, anchors, world_from_anchors, world_from_camera, camera):
    gaussians = gaussians.double()
    splats = gsplat_projection(gaussians, anchors, world_from_anchors, world_from_camera, camera)
    features = torch.column_stack([gaussians[:, COLOR], splats[1], torch.ones_like(splats[1])])
    look = gaussians[:, LOGIT_OPACITY].sigmoid(), features
    return Rendering(blend(*splats, *look, camera.width, camera.height, 0.1).permute(2, 0, 1))


def stand_in_for_gsplat(patch):
    """Replace the CUDA kernels that the product calls with torch code of the same signatures."""
    last = {}

    def project(means, covars, viewmats, Ks, width, height, eps2d, near_plane, **_):  # noqa: N803
        covariances = covars[:, [0, 1, 2, 1, 3, 4, 2, 4, 5]].reshape(-1, 3, 3)
        found = _fully_fused_projection(means, covariances, viewmats, Ks, width, height, eps2d)
        last.update(depths=found[2][0].detach(), near_plane=near_plane)
        return found

    def rasterise(means2d, conics, colors, opacities, image_width, image_height, **_):
        splats = means2d[0], last["depths"], conics[0], opacities[0], colors[0]
        return blend(*splats, image_width, image_height, last["near_plane"])[None], None

    def replace(name, function):
        bind = inspect.signature(getattr(gsplat, name)).bind
        patch.setattr(gsplat, name, lambda *a, **k: function(**bind(*a, **k).arguments))

    replace("fully_fused_projection", project)
    replace("isect_tiles", lambda **_: [None] * 3)
    replace("isect_offset_encode", lambda **_: None)
    replace("rasterize_to_pixels", rasterise)
