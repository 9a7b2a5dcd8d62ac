"""The CUDA rasteriser: anchoring in plain autograd, then gsplat."""

import torch
from torch import Tensor

from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.geometry.camera import Camera
from cogs_core.rendering.conventions import BLUR, NEAR_PLANE
from cogs_core.rendering.outputs import CHANNELS, Rendering
from cogs_core.rendering.toolchain import prepare_build
from cogs_core.transfer import upload


def rasterise(
    gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
) -> Rendering:
    import gsplat  # optional, and compiles its kernels when first used

    prepare_build()
    if len(gaussians) == 0:
        nothing = gaussians.sum() + 0 * camera_from_anchors.sum()  # still has gradients
        return Rendering(nothing.expand(CHANNELS, camera.height, camera.width))
    poses = camera_from_anchors.index_select(0, anchors)
    axes = _product(poses[:, :3, :3], _rotations(gaussians[:, ROTATION]))
    axes = axes * gaussians[:, None, LOG_SCALE].exp()
    intrinsics = camera.matrix
    intrinsics[:2, 2] += 0.5  # gsplat's pixel centres lie at half-integers
    features, alpha, _ = gsplat.rasterization(
        means=(poses[:, :3, :3] * gaussians[:, None, MEAN]).sum(dim=2) + poses[:, :3, 3],
        quats=None,
        scales=None,
        covars=_product(axes, axes.mT),
        opacities=gaussians[:, LOGIT_OPACITY].sigmoid(),
        colors=gaussians[:, COLOR],
        viewmats=torch.eye(4, device=gaussians.device)[None],
        Ks=upload(intrinsics, gaussians.device).float()[None],
        width=camera.width,
        height=camera.height,
        near_plane=NEAR_PLANE,
        eps2d=BLUR,
        packed=False,
        render_mode="RGB+D",
    )
    return Rendering(torch.cat([features[0], alpha[0]], dim=-1).permute(2, 0, 1))


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices [N, 3, 3] elementwise, as batched BLAS is made for larger ones."""
    return (a[:, :, :, None] * b[:, None]).sum(dim=2)


def _rotations(quaternions: Tensor) -> Tensor:
    unit = torch.nn.functional.normalize(quaternions, dim=1)
    w, axis = unit[:, :1, None], unit[:, 1:]
    identity = torch.eye(3, device=unit.device, dtype=unit.dtype)[None]
    skew = torch.linalg.cross(identity, axis[:, None])
    rotations: Tensor = identity + 2 * (w * skew + _product(skew, skew))
    return rotations
