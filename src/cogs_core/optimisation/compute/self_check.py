"""One small step on a back end and on the CPU, so that a GPU that computes wrongly is not used."""

import numpy as np
import torch
from torch import Tensor

from cogs_core.gaussians import COLUMNS, LOG_SCALE, MEAN
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.optimisation.adam import GaussianAdam
from cogs_core.optimisation.compute.cpu import CpuBackEnd
from cogs_core.optimisation.compute.interface import ComputeBackEnd
from cogs_core.optimisation.exposure import EXPOSURE_SIZE
from cogs_core.optimisation.view import View
from cogs_core.settings import Refinement

_CAMERA, _COUNT = Camera(32, 24, 30, 30, 15.5, 11.5), 20
_TOLERANCE = 0.05  # relative; rounding puts a few contributions on the other side of a threshold


def check_back_end(back_end: ComputeBackEnd) -> None:
    """Raise if it fails, or if any result differs from the CPU's."""
    found, wanted = _step(back_end), _step(CpuBackEnd(torch.device("cpu")))
    for name, value in wanted.items():
        if not (found[name].cpu() - value).norm() < _TOLERANCE * value.norm():
            raise RuntimeError(f"the {name} differs from the CPU's")


def _step(back_end: ComputeBackEnd) -> dict[str, Tensor]:
    rng, size = np.random.default_rng(0), (_CAMERA.height, _CAMERA.width)
    rows = rng.random((_COUNT, COLUMNS), np.float32)
    rows[:, MEAN] += [-0.5, -0.5, 1.5]
    rows[:, LOG_SCALE] -= 2.5
    arrays = (
        rows, np.arange(_COUNT, dtype=np.int32) % 2, poses.from_twist(rng.normal(0, 0.1, (2, 6))),
        rng.integers(255, size=(3, *size), dtype=np.uint8), np.ones(size, np.float32),
    )  # fmt: skip
    table, anchors, relative, color, depth = (torch.tensor(x).to(back_end.device) for x in arrays)
    free = [table.clone().requires_grad_(), relative.requires_grad_()]
    image = back_end.render(free[0], anchors, relative, _CAMERA)
    view, exposure = View(_CAMERA, color, depth, depth > 0), table.new_zeros(EXPOSURE_SIZE)
    loss = back_end.loss(image, exposure, view, Refinement(), (0, 0))
    d_gaussians, d_poses = torch.autograd.grad(image.planes, free, loss.d_image.planes)
    bound, before = np.full(COLUMNS, np.inf, np.float32), table.clone()
    adam, every = GaussianAdam(table, -bound, bound, 1e-4), torch.arange(_COUNT).to(table.device)
    back_end.adam_step(adam, table, every, before - 0.5, table.new_ones(COLUMNS))
    return {
        "image": image.planes.detach(), "loss": loss.value, "Gaussians' gradient": d_gaussians,
        "poses' gradient": d_poses, "Adam step": table - before,
    }  # fmt: skip
