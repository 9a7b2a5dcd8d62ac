from dataclasses import replace

import cv2
import numpy as np
import pytest
import small_gicp

import simulated
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.registration.pyramid import NORMAL, Pyramid
from cogs_core.registration.residuals import Noise, accumulate
from cogs_core.registration.solver import COARSE, FINE, Target, align, align_rigidly
from cogs_tools.simulator import OVERVIEW
from simulated import CAMERA

MOVE = poses.from_twist(np.array([0.03, -0.05, 0.02, 0.06, -0.03, 0.05]))
V, U = np.indices((CAMERA.height, CAMERA.width))


@pytest.fixture(scope="module")
def pair():
    return [simulated.room().render_frame(CAMERA, OVERVIEW @ move) for move in (MOVE, np.eye(4))]


def aligned(source, target):
    return align(
        Pyramid.of(source, CAMERA), [Target(Pyramid.of(target, CAMERA), np.eye(4))], np.eye(4)
    )


def assert_close(found, wanted, metres, degrees):
    distance, angle = poses.distance_and_angle(found, wanted)
    assert distance < metres
    assert np.degrees(angle) < degrees


def wall(world_from_camera):
    """Render the plane z = 2, which has a soft pattern on it."""
    rays = CAMERA.unproject(U, V, np.ones(U.shape)) @ world_from_camera[:3, :3].T
    depth = (2 - world_from_camera[2, 3]) / rays[..., 2]
    x, y, _ = np.moveaxis(rays * depth[..., None] + world_from_camera[:3, 3], -1, 0)
    shade = np.rint(128 + 50 * np.sin(7 * x) + 50 * np.cos(6 * y + 2 * x)).astype(np.uint8)
    return Frame(0, cv2.merge([shade] * 3), depth.astype(np.float32))


def test_normals_are_those_of_the_plane():
    for level in Pyramid.of(wall(MOVE), CAMERA).levels:
        np.testing.assert_allclose(
            level.pixels[..., NORMAL : NORMAL + 3] - MOVE[2, :3], 0, atol=1e-3
        )


def test_a_pose_is_found_to_a_millimetre(pair):
    assert_close(aligned(*pair).world_from_source, MOVE, 0.001, 0.03)


def test_a_rigid_set_of_views_is_aligned_in_its_own_frame():
    pairs = []
    for turn, gain in (-0.3, 0.7), (0.3, 1.0):
        mount = poses.from_twist(np.array([0, turn, 0, turn, 0, 0]))
        source, target = (
            simulated.room().render_frame(CAMERA, OVERVIEW @ move @ mount)
            for move in (MOVE, np.eye(4))
        )
        source = replace(source, color=(source.color * gain).round().astype(np.uint8))
        pairs.append([Target(Pyramid.of(frame, CAMERA), mount) for frame in (source, target)])
    assert_close(align_rigidly(pairs, np.eye(4), COARSE + FINE), MOVE, 0.001, 0.03)


def test_without_colour_it_agrees_with_small_gicp(pair):
    grey = [replace(frame, color=np.full_like(frame.color, 128)) for frame in pair]
    source, target = (CAMERA.unproject(U, V, frame.depth).reshape(-1, 3) for frame in pair)
    oracle = small_gicp.align(
        target, source, downsampling_resolution=0.02, max_correspondence_distance=0.15
    )
    assert_close(aligned(*grey).world_from_source, oracle.T_target_source, 0.003, 0.1)


def test_colour_constrains_the_pose_where_geometry_is_degenerate():
    assert_close(aligned(wall(MOVE), wall(np.eye(4))).world_from_source, MOVE, 0.001, 0.03)


def test_a_change_of_exposure_is_measured_and_does_no_harm(pair):
    found = aligned(replace(pair[0], color=(pair[0].color * 0.6).round().astype(np.uint8)), pair[1])
    assert found.exposure == pytest.approx(0.6, abs=0.01)
    assert_close(found.world_from_source, MOVE, 0.001, 0.03)


def test_an_occluder_does_no_harm(pair):
    color, depth = pair[0].color.copy(), pair[0].depth.copy()
    color[30:, 60:130], depth[30:, 60:130] = 40, 0.9
    assert_close(aligned(Frame(0, color, depth), pair[1]).world_from_source, MOVE, 0.002, 0.05)


@pytest.mark.parametrize("term", ["geometric", "photometric"])
def test_jacobians_match_finite_differences(term):
    """A step of the pose must change the cost's gradient by the Gauss-Newton Hessian."""
    source, target = (Pyramid.of(wall(pose), CAMERA).levels[0] for pose in (MOVE, np.eye(4)))

    def sums(twist):
        pose = MOVE @ poses.from_twist(twist)
        return getattr(accumulate(source, target, pose, 1.0, Noise(1e3, 1e3), 0.1), term)

    step = 1e-3
    slopes = [(sums(step * e)[:6, 6] - sums(-step * e)[:6, 6]) / (2 * step) for e in np.eye(6)]
    hessian = sums(np.zeros(6))[:6, :6]
    assert np.linalg.norm(slopes - hessian) < 0.03 * np.linalg.norm(hessian)


@pytest.mark.parametrize(("scale", "expected"), [(0.9, (1, 0)), (1.02, (1, 1)), (1.1, (0, 0))])
def test_counts_tell_free_space_from_surface_and_occlusion(scale, expected):
    frame = wall(np.eye(4))
    source, target = (
        Pyramid.of(replace(frame, depth=frame.depth * np.float32(s)), CAMERA).levels[0]
        for s in (scale, 1)
    )
    counts = accumulate(source, target, np.eye(4), 1.0, Noise(1.0, 1.0), 0.05).counts
    assert (counts.unhidden / counts.compared, counts.matched / counts.compared) == expected


def test_frames_without_depth_leave_the_pose_alone(pair):
    found = aligned(replace(pair[0], depth=0 * pair[0].depth), pair[1])
    assert np.array_equal(found.world_from_source, np.eye(4))
    assert found.counts[0].matched == 0
