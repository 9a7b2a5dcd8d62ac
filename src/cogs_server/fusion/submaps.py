"""Fitting submaps into a component's map, so that each surface is there once."""

import numpy as np
import torch

from cogs_core.gaussians import BRIGHTEST, COLOR, LOG_SCALE, MEAN, Gaussians
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import match_exposure, recolor
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.seeding import replace_coarse, seed, uncovered, unexplained
from cogs_core.optimisation.view import View
from cogs_core.rendering.conventions import NEAR_PLANE
from cogs_server.fusion.views import Views
from cogs_server.map.records import Keyframe
from cogs_server.map.resident import Changes, Map
from cogs_server.map.store import Block
from cogs_server.map.working_set import WorkingSet

_REOPENED_AT = 0.2, 0.5  # progress of the keyframes that overlap new ones, and of those beyond
_MISPLACED = 0.1  # relative difference from the plane sweep's depth
_MAX_COVER = 20  # squared sizes for each pixel; an agent's come to about 1


def fuse_submap(
    map_: Map, working: WorkingSet, keyframes: list[Keyframe], view_of: Views, spacing: int
) -> None:
    """Add keyframes to a working set, store it, and reopen refinement around them."""
    working.page_in(keyframes)
    working.follow_map()
    view_of.prepare(keyframes)
    for each in keyframes:
        pose = map_.estimates[each.id].refined
        fuse(working.scene, map_.store.block(each), view_of(each), pose, spacing)
    working.add_anchors(keyframes)
    working.save(Changes(progress=_reopened(keyframes, map_)))


def _reopened(added: list[Keyframe], map_: Map) -> dict[int, float]:
    """Return the progress of new keyframes, and of the covisible ones that are refined again."""
    before, progress = map_.progress, {each.id: 0.0 for each in added}
    for share in _REOPENED_AT:
        near = {end for edge in map_.edges(progress) for end in edge.ends}
        progress = {key: min(before[key], share) for key in near & before.keys()} | progress
    return progress


def fuse(scene: Scene, block: Block, view: View, world_from_camera: Pose, spacing: int) -> None:
    """Add a keyframe, with those of its Gaussians that show something new."""
    image = replace_coarse(scene, view, world_from_camera)
    missing = unexplained(image, view)
    exposure = match_exposure(image, view, view.visible & ~missing)

    gaussians = _plausible(block.gaussians, view.camera)
    u, v = view.camera.project(gaussians[:, MEAN])
    column = np.rint(u).clip(0, view.camera.width - 1).astype(int)
    row = np.rint(v).clip(0, view.camera.height - 1).astype(int)
    # Where the sensor gave no depth, the plane sweep overrules the robot's guess.
    depth = view.dense_depth().cpu().numpy()[row, column]
    misplaced = (view.depth.cpu().numpy()[row, column] == 0) & (depth > 0)
    misplaced &= abs(gaussians[:, MEAN][:, 2] - depth) > _MISPLACED * depth
    kept = gaussians[missing.cpu().numpy()[row, column] & ~misplaced]
    colors, own = torch.from_numpy(kept[:, COLOR]), torch.from_numpy(block.exposure)
    kept[:, COLOR] = recolor(colors, own, exposure).clamp(0, BRIGHTEST)
    anchor = len(scene.exposures)
    scene.add_keyframes(world_from_camera[None], exposure[None])
    scene.add_gaussians({anchor: kept})
    # The robot seeded nothing where its other keyframes' Gaussians were, which may be dropped.
    gaps = uncovered(scene.draw(world_from_camera, view.camera, view.occlusion_depth), view)
    scene.add_gaussians({anchor: seed(view, exposure, gaps, spacing)})


def _plausible(gaussians: Gaussians, camera: Camera) -> Gaussians:
    """Return none if they overlap so much that they would make every render slow."""
    size, depth = np.exp(gaussians[:, LOG_SCALE].max(axis=1)), gaussians[:, MEAN][:, 2]
    covered = np.square(camera.fx * size / np.maximum(depth, NEAR_PLANE), dtype=float).sum()
    return gaussians if covered < _MAX_COVER * camera.width * camera.height else gaussians[:0]
