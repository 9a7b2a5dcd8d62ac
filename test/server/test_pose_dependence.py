"""The paper's central claim, on two robots whose merge is a little wrong."""

from functools import cache

import numpy as np
import pytest

import simulated
from cogs_core.gaussians import no_gaussians
from cogs_core.geometry import poses
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.view import View
from cogs_core.settings import Refinement
from cogs_server.fusion.submaps import fuse
from cogs_server.map.store import Block
from cogs_server.refinement.pose_optimiser import PoseOptimiser
from cogs_server.refinement.pose_priors import PosePriors
from cogs_server.refinement.refiner import Refiner
from cogs_server.refinement.schedule import Schedule
from cogs_tools.evaluation.trajectories import joint_error
from cogs_tools.simulator import route
from simulated import CPU, FRAMES, LENS

NUMBERS = [9, 17, 25, 33, 41, 49]  # each robot's keyframes; both end at the sofa
TRUTH = np.concatenate([route(robot, FRAMES)[NUMBERS] for robot in (0, 1)])
STEPS = 240


@cache
def view_of(index):
    robot, keyframe = divmod(index, len(NUMBERS))
    return View.of(simulated.frames(robot)[NUMBERS[keyframe]], LENS, CPU)


def badly_merged(seed):
    """Return a scene whose second robot is 10 cm and 2.5 degrees off."""
    twist = np.random.default_rng(seed).normal(size=(2, 3))
    twist *= np.array([[np.radians(2.5)], [0.1]]) / np.linalg.norm(twist, axis=1, keepdims=True)
    start = TRUTH.copy()
    start[len(NUMBERS) :] = (
        TRUTH[-1]
        @ poses.from_twist(twist.ravel())
        @ poses.invert(TRUTH[-1])
        @ TRUTH[len(NUMBERS) :]
    )
    scene, nothing = Scene(CPU), Block(no_gaussians(), np.zeros(6, np.float32))
    for index, pose in enumerate(start):
        fuse(scene, nothing, view_of(index), pose, spacing=3)
    return scene


def refined_poses(scene, mode, steps, pose_rate=2e-4):
    """Refine by the rendering loss alone, with no pairwise priors to help."""
    start, robots = scene.world_from_anchors, np.repeat([0, 1], len(NUMBERS))
    cameras = PoseOptimiser(start, robots, PosePriors([], dict(enumerate(start)), 0), pose_rate)
    settings = Refinement(mode=mode, steps=STEPS)
    refiner = Refiner(scene, view_of, cameras, Schedule(np.zeros(len(start)), settings), settings)
    for _ in range(steps):
        refiner.step()
    return refiner.snapshot().world_from_anchors


@pytest.mark.parametrize(("mode", "robots_moved"), [("pd", 2), ("world", 1), ("map-only", 0)])
def test_one_render_moves_the_other_robots_anchors_only_with_pd(mode, robots_moved):
    scene = badly_merged(0)
    start = scene.world_from_anchors
    moved = poses.distance_and_angle(start, refined_poses(scene, mode, steps=1))[0] > 1e-9
    assert moved.reshape(2, -1).any(axis=1).sum() == robots_moved


@pytest.mark.parametrize("seed", range(2))
def test_pd_corrects_a_bad_merge_better_than_world_gaussians(seed):
    """Each mode is given the best of the same pose rates."""
    errors = {
        mode: min(
            joint_error(refined_poses(badly_merged(seed), mode, STEPS, rate), TRUTH).ate_cm
            for rate in (7e-4, 2e-3, 6e-3)
        )
        for mode in ("pd", "world")
    }
    assert errors["pd"] < joint_error(badly_merged(seed).world_from_anchors, TRUTH).ate_cm / 2
    assert errors["pd"] < 0.8 * errors["world"]
