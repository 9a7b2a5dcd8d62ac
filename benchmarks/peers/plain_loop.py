"""Refinement as one would first write it: render everything, autograd, and torch's dense Adam.

It has the product's rasteriser, which on CUDA is gsplat, and its loss and learning rates.
"""

import numpy as np
import torch

from cogs_core.gaussians import ATTRIBUTES
from cogs_core.optimisation.loss import autograd_loss
from cogs_core.optimisation.loss_kernel import BLOCK
from cogs_core.optimisation.optimiser import EXPOSURE_RATES, RATES
from cogs_core.settings import Refinement
from cogs_server.refinement.pose_optimiser import POSE_RATE

_COLUMNS = ATTRIBUTES.values()


class PlainLoop:
    def __init__(self, scene, views, steps, first_pace=1.0):
        self._anchors, self._views, self._rng = scene.anchors, views, np.random.default_rng(0)
        self._back_end = scene.back_end
        self._start = torch.tensor(scene.world_from_anchors, device=scene.device)
        self._parts = [scene.gaussians[:, each].clone().requires_grad_() for each in _COLUMNS]
        self._exposures = scene.exposures.clone().requires_grad_()
        self._twists = self._start.new_zeros(len(views), 6, requires_grad=True)
        rates = [*(RATES[each.start] for each in _COLUMNS), EXPOSURE_RATES[0], POSE_RATE]
        groups = zip([*self._parts, self._exposures, self._twists], rates, strict=True)
        self._adam = torch.optim.Adam(
            [{"params": [each], "lr": first_pace * float(rate)} for each, rate in groups],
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
        return self._back_end.render(gaussians, self._anchors, poses, poses[keyframe], camera)

    def exposure(self, keyframe):
        return self._exposures[keyframe]
