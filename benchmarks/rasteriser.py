"""Time the CPU rasteriser: python benchmarks/rasteriser.py"""

import numpy as np
import torch

from cogs_core.camera import Camera
from cogs_core.devices import set_up_device
from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.rendering import render
from common import median_milliseconds, print_header, print_row

CAMERA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)


def scattered_gaussians(count, pixels):
    """Gaussians of about `pixels` standard deviation, all in view, in random order."""
    rng = np.random.default_rng(0)
    u, v, depth = rng.uniform([0, 0, 1], [CAMERA.width - 1, CAMERA.height - 1, 4], (count, 3)).T
    gaussians = np.empty((count, COLUMNS), np.float32)
    gaussians[:, MEAN] = CAMERA.unproject(u, v, depth)
    spread = rng.normal(0, 0.1, (count, 3))
    gaussians[:, LOG_SCALE] = np.log(pixels * depth / CAMERA.fx)[:, None] + spread
    gaussians[:, ROTATION] = rng.normal(size=(count, 4))
    gaussians[:, LOGIT_OPACITY] = rng.uniform(-1, 3, count)
    gaussians[:, COLOR] = rng.random((count, 3))
    return torch.from_numpy(gaussians)


def time_rasteriser(count, pixels):
    gaussians = scattered_gaussians(count, pixels).requires_grad_()
    anchors, pose = torch.zeros(count, dtype=torch.int32), torch.eye(4, requires_grad=True)
    d_image = torch.randn(5, CAMERA.height, CAMERA.width)

    def forward():
        return render(gaussians, anchors, torch.eye(4)[None], pose, CAMERA)

    both = median_milliseconds(lambda: torch.autograd.grad(forward(), [gaussians, pose], d_image))
    print_row(
        f"{count:,} of {pixels} px", f"{median_milliseconds(forward):.1f} ms", f"{both:.1f} ms"
    )


if __name__ == "__main__":
    set_up_device("cpu")
    print_header("Visible Gaussians", "Project, bin, sort, blend", "With the backward pass")
    time_rasteriser(100_000, 1.5)
    time_rasteriser(300_000, 1.0)
