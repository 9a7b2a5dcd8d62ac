"""Refinement as one would first write it: render everything, autograd, and torch's dense Adam.

It has the product's loss and learning rates. It renders with gsplat's `rasterization` on CUDA, and
with the product's rasteriser on the CPU.
"""

import numpy as np
import torch

from cogs_core.gaussians import ATTRIBUTES, COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.optimisation.loss import BLOCK, autograd_loss
from cogs_core.optimisation.optimiser import EXPOSURE_RATES, RATES
from cogs_core.rendering.conventions import BLUR, NEAR_PLANE
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement
from cogs_core.transfer import upload
from cogs_server.refinement.pose_optimiser import POSE_RATE

_COLUMNS = ATTRIBUTES.values()


class PlainLoop:
    def __init__(self, scene, views, steps, rate_scale=1.0):
        self._anchors, self._views, self._rng = scene.anchors, views, np.random.default_rng(0)
        self._back_end = scene.back_end
        self._start = torch.tensor(scene.world_from_anchors, device=scene.device)
        self._parts = [scene.gaussians[:, each].clone().requires_grad_() for each in _COLUMNS]
        self._exposures = scene.exposures.clone().requires_grad_()
        self._twists = self._start.new_zeros(len(views), 6, requires_grad=True)
        rates = [*(RATES[each.start] for each in _COLUMNS), EXPOSURE_RATES[0], POSE_RATE]
        groups = zip([*self._parts, self._exposures, self._twists], rates, strict=True)
        self._adam = torch.optim.Adam(
            [{"params": [each], "lr": rate_scale * float(rate)} for each, rate in groups],
            betas=(0.9, 0.99), eps=1e-15,
        )  # fmt: skip
        self._schedule = torch.optim.lr_scheduler.LinearLR(self._adam, 1.0, 0.02, steps)

    def step(self):
        keyframe, shift = self._rng.integers(len(self._views)), self._rng.integers(BLOCK, size=2)
        image, exposure = self.draw(keyframe), self._exposures[keyframe]
        loss = autograd_loss(image, exposure, self._views[keyframe], Refinement(), shift.tolist())
        self._adam.zero_grad()
        torch.autograd.backward([image.planes, exposure], [loss.d_image.planes, loss.d_exposure])
        self._adam.step()
        self._schedule.step()

    def draw(self, keyframe):
        x, y, z, *shift = self._twists.T
        zero = torch.zeros_like(x)
        rows = zero, -z, y, shift[0], z, zero, -x, shift[1], -y, x, zero, shift[2], *[zero] * 4
        poses = self._start @ torch.stack(rows, dim=1).reshape(-1, 4, 4).matrix_exp()
        gaussians, camera = torch.cat(self._parts, dim=1), self._views[keyframe].camera
        relative = (torch.linalg.inv_ex(poses[keyframe]).inverse @ poses).float()
        render = render_with_gsplat if gaussians.is_cuda else self._back_end.render
        return render(gaussians, self._anchors, relative, camera)

    def exposure(self, keyframe):
        return self._exposures[keyframe]


def render_with_gsplat(gaussians, anchors, camera_from_anchors, camera):
    import gsplat  # only a GPU needs it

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


def _product(a, b):
    """Multiply matrices [N, 3, 3] elementwise, as batched BLAS is made for larger ones."""
    return (a[:, :, :, None] * b[:, None]).sum(dim=2)


def _rotations(quaternions):
    unit = torch.nn.functional.normalize(quaternions, dim=1)
    w, axis = unit[:, :1, None], unit[:, 1:]
    identity = torch.eye(3, device=unit.device, dtype=unit.dtype)[None]
    skew = torch.linalg.cross(identity, axis[:, None])
    return identity + 2 * (w * skew + _product(skew, skew))
