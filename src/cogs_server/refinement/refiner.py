"""The paper's joint refinement, and its ablations, as one loop."""

from collections.abc import Callable

import numpy as np

from cogs_core import poses
from cogs_core.gaussians import transform_gaussians
from cogs_core.mapping.optimiser import Optimiser
from cogs_core.mapping.scene import Scene
from cogs_core.mapping.view import View
from cogs_core.poses import Pose
from cogs_core.settings import Refinement
from cogs_server.refinement.detail import missing_detail, unfaded
from cogs_server.refinement.fusion import centre_exposures
from cogs_server.refinement.pose_optimiser import POSE_RATE, PoseOptimiser
from cogs_server.refinement.pose_priors import PosePriors

_FINAL_PACE = 0.1
_DETAIL_EVERY, _DETAIL_UNTIL = 6, 0.65  # rounds over all keyframes; share of the steps


def refine(
    scene: Scene,
    view_of: Callable[[int], View],
    priors: PosePriors,
    settings: Refinement,
    steps: int,
    rng: np.random.Generator,
    on_step: Callable[[], object] = lambda: None,
    pose_rate: float = POSE_RATE,
) -> None:
    """Minimise all keyframes' rendering loss over the scene's Gaussians, exposures and poses."""
    count = len(scene.exposures)
    optimiser = Optimiser(scene, settings, rng)
    cameras = PoseOptimiser(scene.world_from_anchors, priors, settings.prior_weight, pose_rate)
    for step in range(steps):
        rounds, turn = divmod(step, count)
        if turn == 0:
            order = rng.permutation(count).tolist()
            if rounds % _DETAIL_EVERY == _DETAIL_EVERY - 1 and step < _DETAIL_UNTIL * steps:
                _add_detail(scene, optimiser, view_of, cameras.world_from_cameras)
        keyframe, pace = order[turn], _FINAL_PACE ** (step / steps)
        pose = cameras.world_from_cameras[keyframe]
        d_anchors, d_camera = optimiser.step(keyframe, view_of(keyframe), pose, pace)

        if settings.mode != "map-only":
            # Pose-dependent Gaussians ride on their anchors, so a view pulls on every keyframe
            # that it draws from. In `world` mode they stay put, and it pulls only on itself.
            d_poses = d_anchors if settings.mode == "pd" else d_anchors.zero_()
            d_poses[keyframe] += d_camera
            cameras.step(d_poses.cpu().numpy(), pace)
            if settings.mode == "pd":
                scene.world_from_anchors = cameras.world_from_cameras
        on_step()
    scene.keep(unfaded(scene.gaussians))
    scene.move_anchors(cameras.world_from_cameras)
    centre_exposures(scene)


def _add_detail(
    scene: Scene, optimiser: Optimiser, view_of: Callable[[int], View], world_from_cameras: Pose
) -> None:
    added = {}
    for keyframe, pose in enumerate(world_from_cameras):
        view = view_of(keyframe)
        detail = missing_detail(scene.draw(pose, view.camera), view, scene.exposures[keyframe])
        anchor_from_camera = poses.invert(scene.world_from_anchors[keyframe]) @ pose
        added[keyframe] = transform_gaussians(anchor_from_camera, detail)
    optimiser.reshape(unfaded(scene.gaussians), added)
