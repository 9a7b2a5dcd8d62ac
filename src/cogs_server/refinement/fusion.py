"""Fitting submaps into a component's map, so that each surface is there once."""

import numpy as np
import torch
from torch import Tensor

from cogs_core.gaussians import COLOR, MEAN
from cogs_core.mapping.exposure import LOG_GAIN, OFFSET, match_exposure
from cogs_core.mapping.scene import Scene
from cogs_core.mapping.seeding import make_room, seed, uncovered, unexplained
from cogs_core.mapping.view import View
from cogs_core.poses import Pose
from cogs_server.store import Block

_ASTRAY = 0.1  # relative depth


def fuse(scene: Scene, block: Block, view: View, world_from_camera: Pose, spacing: int) -> None:
    """Add a keyframe, with those of its Gaussians that show something new."""
    image = make_room(scene, view, world_from_camera)
    missing = unexplained(image, view)
    own = torch.from_numpy(block.exposure)
    exposure = match_exposure(image, view, view.visible & ~missing)
    exposure = own if exposure is None else exposure.cpu()

    u, v = view.camera.project(block.gaussians[:, MEAN])
    column = np.rint(u).clip(0, view.camera.width - 1).astype(int)
    row = np.rint(v).clip(0, view.camera.height - 1).astype(int)
    # The robot's guesses at missing depth give way to better ones.
    depth = view.dense_depth().cpu().numpy()[row, column]
    astray = (view.depth.cpu().numpy()[row, column] == 0) & (depth > 0)
    astray &= abs(block.gaussians[:, MEAN][:, 2] - depth) > _ASTRAY * depth
    kept = block.gaussians[missing.cpu().numpy()[row, column] & ~astray]
    kept[:, COLOR] = recolor(torch.from_numpy(kept[:, COLOR]), own, exposure)
    anchor = len(scene.exposures)
    scene.add_keyframes(world_from_camera[None], exposure[None])
    scene.add_gaussians({anchor: kept})
    # The robot left out what its other keyframes covered, and those may have lost it here.
    gaps = uncovered(scene.draw(world_from_camera, view.camera), view)
    scene.add_gaussians({anchor: seed(view, exposure, gaps, spacing)})


def centre_exposures(scene: Scene) -> None:
    """Make the mean exposure the identity, so that the map looks right without one."""
    mean = scene.exposures.mean(dim=0)
    scene.gaussians[:, COLOR] = recolor(scene.gaussians[:, COLOR], mean, torch.zeros_like(mean))
    scene.exposures[:, LOG_GAIN] -= mean[LOG_GAIN]
    scene.exposures[:, OFFSET] -= mean[OFFSET] * scene.exposures[:, LOG_GAIN].exp()


def recolor(colors: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Return the colours [N, 3] that look under exposure `new` as `colors` did under `old`."""
    return (colors * old[LOG_GAIN].exp() + old[OFFSET] - new[OFFSET]) / new[LOG_GAIN].exp()
