"""Check the CUDA back end against the CPU one, and time refinement beside a plain loop.

It runs offline, from a clone: PYTHONPATH=src python benchmarks/back_ends.py. It needs torch, NumPy,
SciPy, Numba, OpenCV, gsplat, Pillow, and the small cachetools, msgspec, pydantic, PyYAML,
threadpoolctl and zstandard.
"""

import argparse
import sys
import time

import numpy as np
import torch

from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.gaussians import ATTRIBUTES
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.exposure import EXPOSURE_SIZE, expose
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.seeding import seed, uncovered
from cogs_core.optimisation.view import View
from cogs_core.settings import Refinement
from cogs_server.refinement.pose_optimiser import PoseOptimiser
from cogs_server.refinement.pose_priors import PosePriors
from cogs_server.refinement.refiner import Refiner
from cogs_server.refinement.schedule import Schedule
from cogs_tools.simulator import Room, room_camera, route
from common import print_header, print_row
from peers.plain_loop import PlainLoop

CPU = torch.device("cpu")
LENS = Lens.of(room_camera(640, 480))
PATH = np.concatenate([route(robot, 8) for robot in (0, 1)])
STEPS = 300
TOLERANCE = 0.02  # rounding puts a few contributions on the other side of a threshold


def seeded_blocks(views):
    scene, neutral = Scene(CPU), torch.zeros(EXPOSURE_SIZE)
    for anchor, (pose, view) in enumerate(zip(PATH, views, strict=True)):
        scene.add_keyframes(pose[None], neutral[None])
        gaps = uncovered(scene.draw(pose, view.camera), view)
        scene.add_gaussians({anchor: seed(view, neutral, gaps, spacing=3)})
    return dict(enumerate(scene.by_anchor()))


def scene_on(device, blocks):
    scene = Scene(device)
    scene.add_keyframes(PATH, torch.zeros(len(PATH), EXPOSURE_SIZE))
    scene.add_gaussians(blocks)
    return scene


def image_and_gradients(scene, view):
    # A little off, so that the pose gradients do not cancel to noise.
    pose = PATH[-1] @ poses.from_twist(np.full(6, 0.005))
    rows, (gaussians, anchors, relative) = scene.visible(pose, view.camera)
    free = [tensor.requires_grad_() for tensor in (gaussians, relative)]
    image = scene.back_end.render(gaussians, anchors, relative, view.camera)
    loss = scene.back_end.loss(image, scene.exposures[-1], view, Refinement(), (0, 0))
    d_visible, d_poses = torch.autograd.grad(image.planes, free, loss.d_image.planes)
    d_gaussians = torch.zeros_like(scene.gaussians).index_copy(0, rows, d_visible)
    return {
        "Colour": image.color, "Depth": image.accumulated_depth, "Alpha": image.alpha,
        "Loss": loss.value,
        **{f"Gradient to {name}": d_gaussians[:, at] for name, at in ATTRIBUTES.items()},
        "Gradient to poses": d_poses[:, :3],
        "Gradient to exposure": loss.d_exposure,
    }  # fmt: skip


def refiner_of(scene, views, settings, progress=0.0):
    start = scene.world_from_anchors
    robots = np.arange(len(start)) * 2 // len(start)
    cameras = PoseOptimiser(start, robots, PosePriors([], dict(enumerate(start)), 0))
    schedule = Schedule(np.full(len(start), progress), settings)
    return Refiner(scene, views.__getitem__, cameras, schedule, settings)


def seconds_for(steps, step, device):
    wait, start = torch.get_device_module(device).synchronize, time.perf_counter()
    for _ in range(steps):
        step()
    wait()
    return time.perf_counter() - start


@torch.no_grad()
def mean_psnr(views, draw, exposure_of):
    errors = [
        (expose(draw(i).color, exposure_of(i)) - view.color / 255).square().mean().item()
        for i, view in enumerate(views)
    ]
    return -10 * np.log10(errors).mean()


def refine(scene, views):
    """Return the seconds of our refinement, and the mean PSNR at its end."""
    refiner = refiner_of(scene, views, Refinement(steps=STEPS))
    seconds, scene = seconds_for(STEPS, refiner.step, scene.device), refiner.snapshot()
    poses, exposure_of = scene.world_from_anchors, scene.exposures.__getitem__
    return seconds, mean_psnr(views, lambda i: scene.draw(poses[i], LENS.pinhole), exposure_of)


def refine_plainly(scene, views, wanted):
    """Return the steps, seconds and PSNR of the first plain run that is as good, or of the last."""
    for steps in (STEPS * factor for factor in (1, 2, 4)):
        loop = PlainLoop(scene, views, steps)
        seconds = seconds_for(steps, loop.step, scene.device)
        if (psnr := mean_psnr(views, loop.draw, loop.exposure)) >= wanted:
            break
    return steps, seconds, psnr


def compare(device):
    room = Room()
    frames = [room.render_frame(LENS.pinhole, pose) for pose in PATH]
    sides = [(each, [View.of(frame, LENS, each) for frame in frames]) for each in (CPU, device)]
    blocks = seeded_blocks(sides[0][1])

    wanted, found = (image_and_gradients(scene_on(on, blocks), views[-1]) for on, views in sides)
    differences = {
        name: ((found[name].cpu() - value).norm() / value.norm()).item()
        for name, value in wanted.items()
    }
    print_header("Quantity", "Relative difference")
    for name, difference in differences.items():
        print_row(name, f"{difference:.1e}")

    print()
    print_header("Loop", "Device", "Steps", "Time", "PSNR")
    psnrs = []
    for on, views in sides:
        seconds, psnr = refine(scene_on(on, blocks), views)
        print_row("Co-GS", on, STEPS, f"{seconds:.1f} s", f"{psnr:.2f} dB")
        psnrs.append(psnr)
    steps, seconds, psnr = refine_plainly(scene_on(device, blocks), views, psnr)
    print_row("Plain", device, steps, f"{seconds:.1f} s", f"{psnr:.2f} dB")
    return all(each < TOLERANCE for each in differences.values()) and np.ptp(psnrs) < 0.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    try:
        agree = compare(set_up_device(parser.parse_args().device))
    except InputError as error:
        sys.exit(str(error))
    sys.exit(0 if agree else "The back ends disagree.")
