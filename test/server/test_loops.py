import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from cogs_core.geometry import poses
from cogs_core.registration.features import detect_features, estimate_pose, ransac
from cogs_core.registration.rectification import rectified_views
from cogs_server.loop_closure.two_view import verify
from cogs_tools.simulator import OVERVIEW, look_at, room_camera
from simulated import pyramid

CAMERA = room_camera(320, 240)
TABLE = np.array([0, 0.6, 0.1])


def around_the_table(degrees):
    angle = np.radians(degrees)
    return look_at(TABLE + np.array([1.5 * np.sin(angle), -1.5 * np.cos(angle), 1.1]), TABLE)


def loop_error(source_pose, target_pose, target_room=0):
    """Return how far off the loop is, in metres, or None if there is none."""
    source, target = pyramid(source_pose, 0, CAMERA), pyramid(target_pose, target_room, CAMERA)
    guess = estimate_pose(detect_features(source), detect_features(target))
    if guess is None or (found := verify(source, target, guess)) is None:
        return None
    return poses.distance_and_angle(target_pose @ found.world_from_source, source_pose)[0]


@pytest.mark.parametrize("degrees", [20, 60, 100, 150])
def test_a_loop_is_found_from_quite_different_viewpoints(degrees):
    assert loop_error(around_the_table(-degrees / 2), around_the_table(degrees / 2)) < 0.01


def test_a_head_on_view_shows_the_floor_without_perspective():
    camera = around_the_table(-40)
    corners = np.array([[-0.4, -0.1, 0], [0, -0.1, 0], [0, 0.3, 0], [-0.4, 0.3, 0]])
    pixels = np.column_stack(CAMERA.project(poses.transform(poses.invert(camera), corners)))
    views = rectified_views(pyramid(camera, 0, CAMERA).levels[0])
    shapes = [pdist(cv2.perspectiveTransform(pixels[None], each.homography)[0]) for each in views]
    assert min(np.ptp(np.log(each / pdist(corners))) for each in shapes) < 0.05
    assert np.ptp(np.log(pdist(pixels) / pdist(corners))) > 0.2


def test_the_same_view_of_another_room_is_no_loop():
    assert loop_error(OVERVIEW, OVERVIEW, target_room=1) is None
    assert verify(pyramid(OVERVIEW, 0), pyramid(OVERVIEW, 1), np.eye(4)) is None


@pytest.mark.parametrize("seed", range(5))
def test_ransac_finds_the_pose_among_mostly_wrong_matches(seed):
    rng = np.random.default_rng(seed)
    pose = poses.from_twist(rng.normal(0, 0.2, 6))
    source, target = rng.uniform([-2, -2, 1], [2, 2, 4], (2, 100, 3))
    assert ransac(source, target) is None
    target[:20] = poses.transform(pose, source[:20])
    np.testing.assert_allclose(ransac(source, target), pose, atol=0.01)
