"""Time the CPU rasteriser, and a whole refinement step beside a plain loop's."""

from dataclasses import replace

import numpy as np
import torch

from back_ends import refiner_of
from cogs_core.devices import CPU, set_up_device
from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.compute import back_end_for
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.view import View
from cogs_core.settings import Refinement
from cogs_tools.simulator import OVERVIEW, Room
from common import median_milliseconds, print_header, print_row
from peers.plain_loop import PlainLoop

CAMERA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)
KEYFRAMES = 10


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
        return back_end_for(CPU).render(gaussians, anchors, pose[None], CAMERA).planes

    both = median_milliseconds(lambda: torch.autograd.grad(forward(), [gaussians, pose], d_image))
    return median_milliseconds(forward), both


def time_step(count, pixels):
    """Return our milliseconds and the plain loop's, at rates that leave the sizes as they are."""
    view = View.of(Room().render_frame(CAMERA, OVERVIEW), Lens.of(CAMERA), CPU)
    scene, views = Scene(CPU), [replace(view, occlusion_depth=None)] * KEYFRAMES
    scene.add_keyframes(np.tile(np.eye(4), (KEYFRAMES, 1, 1)), torch.zeros(KEYFRAMES, 6))
    scene.add_gaussians(
        dict(enumerate(np.split(scattered_gaussians(count, pixels).numpy(), KEYFRAMES)))
    )
    plain = PlainLoop(scene, views, 1000, rate_scale=0.03)
    ours = refiner_of(scene, views, Refinement(steps=10**4), progress=0.99)
    return median_milliseconds(ours.step), median_milliseconds(plain.step)


if __name__ == "__main__":
    set_up_device("cpu")
    print_header("Visible Gaussians", "Render", "With gradients", "Whole step", "Plain step")
    for count, pixels in (100_000, 1.5), (300_000, 1.0):
        times = *time_rasteriser(count, pixels), *time_step(count, pixels)
        print_row(f"{count:,} of {pixels} px", *(f"{each:.1f} ms" for each in times))
