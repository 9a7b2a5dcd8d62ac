import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial import KDTree

from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import distance_and_angle, from_tum, invert, transform
from cogs_tools.simulator import OVERVIEW, Room, look_at, room_camera, route, write_recording
from cogs_tools.simulator.interior import furnish

CAMERA = room_camera(320, 240)


@pytest.fixture(scope="module")
def room():
    return Room()


def find_in_view(room, source_pose, target_pose):
    """Return which pixels of the source view the target sees, and their errors there."""
    source, target = (room.render_frame(CAMERA, pose) for pose in (source_pose, target_pose))
    v, u = np.indices(source.depth.shape)
    points = CAMERA.unproject(u, v, source.depth).reshape(-1, 3)
    points = transform(invert(target_pose) @ source_pose, points)
    u, v = np.float32(CAMERA.project(points)).reshape(2, *u.shape)
    depth, color = (cv2.remap(x, u, v, cv2.INTER_LINEAR) for x in (target.depth, target.color))
    depth_error = np.abs(depth - points[:, 2].reshape(u.shape))
    seen = (depth > 0) & (depth_error < 0.05)
    return seen, depth_error[seen], np.abs(color.astype(int) - source.color)[seen]


def count_rigid_matches(a, b):
    sift = cv2.SIFT_create()
    (keys_a, codes_a), (keys_b, codes_b) = (sift.detectAndCompute(x.color, None) for x in (a, b))
    pairs = cv2.BFMatcher().knnMatch(codes_a, codes_b, k=2)
    matches = [best for best, second in pairs if best.distance < 0.8 * second.distance]
    if len(matches) < 6:
        return 0
    u, v = np.rint([keys_a[match.queryIdx].pt for match in matches]).astype(int).T
    points = CAMERA.unproject(u, v, a.depth[v, u])
    pixels = np.array([keys_b[match.trainIdx].pt for match in matches])
    found, *_, inliers = cv2.solvePnPRansac(
        points, pixels, CAMERA.matrix, None, reprojectionError=3
    )
    return len(inliers) if found else 0


def test_depth_is_exact_at_pixel_centres(room):
    pose = look_at((0, -1, 1), (0.1, -1.2, 0))
    v, u = np.indices((CAMERA.height, CAMERA.width))
    points = CAMERA.unproject(u, v, room.render_frame(CAMERA, pose).depth).reshape(-1, 3)
    assert np.median(np.abs(transform(pose, points)[:, 2])) < 1e-5


def test_robots_agree_on_depth_and_colour_at_the_sofa(room):
    seen, depth_error, color_error = find_in_view(room, route(0, 2)[-1], route(1, 2)[-1])
    assert seen.mean() > 0.4
    assert np.median(depth_error) < 2e-4
    assert np.median(color_error) <= 2


def test_overview_shows_only_what_robots_0_and_1_see(room):
    poses = np.concatenate([route(0, 12)[4:], route(1, 12)[4:]])
    assert np.any([find_in_view(room, OVERVIEW, pose)[0] for pose in poses], axis=0).mean() > 0.99


def test_views_match_within_a_room_but_not_across_seeds(room):
    other = Room(seed=1)
    for robot in range(3):
        for here, nearby in route(robot, 16).reshape(-1, 2, 4, 4)[::3]:
            view = room.render_frame(CAMERA, here)
            assert count_rigid_matches(view, room.render_frame(CAMERA, nearby)) > 40
            assert count_rigid_matches(view, other.render_frame(CAMERA, nearby)) < 15


@pytest.mark.parametrize("seed", range(5))
def test_routes_stay_clear_of_furniture(seed):
    contents = furnish(seed).contents
    vertices = KDTree(np.concatenate([surface.grid.reshape(-1, 3) for surface in contents]))
    positions = np.concatenate([route(robot, 40)[:, :3, 3] for robot in range(3)])
    assert vertices.query(positions)[0].min() > 0.5


def test_nothing_in_view_is_too_close(room):
    poses = np.concatenate([route(robot, 6) for robot in range(3)])
    assert min(room.render_frame(CAMERA, pose).depth.min() for pose in poses) > 0.8


@pytest.mark.parametrize("robot", range(3))
def test_more_frames_sample_the_same_route(robot):
    poses = route(robot, 81)
    np.testing.assert_allclose(poses[::8], route(robot, 11), atol=1e-9)
    assert 2.2 < distance_and_angle(poses[:-1], poses[1:])[0].sum() < 2.8
    assert 130 < np.degrees(distance_and_angle(poses[0], poses[-1])[1]) < 150


def test_recording_reads_back(room, tmp_path):
    poses = route(2, 3)
    write_recording(tmp_path, room, CAMERA, poses)

    truth = np.loadtxt(tmp_path / "groundtruth.txt")
    np.testing.assert_allclose(from_tum(truth[:, 1:]), poses, atol=1e-5)
    calibration = yaml.safe_load((tmp_path / "camera.yaml").read_text())
    matrix = np.reshape(calibration["camera_matrix"]["data"], (3, 3))
    size = calibration["image_width"], calibration["image_height"]
    assert Camera.from_matrix(*size, matrix) == CAMERA

    def read_last(kind, flags):
        stamp, name = (tmp_path / f"{kind}.txt").read_text().splitlines()[-1].split()
        assert float(stamp) == truth[-1, 0] == 0.066667
        return cv2.imread(str(tmp_path / name), flags)

    frame = room.render_frame(CAMERA, poses[-1])
    assert cv2.PSNR(read_last("rgb", cv2.IMREAD_COLOR)[..., ::-1].copy(), frame.color) > 33
    assert np.abs(read_last("depth", cv2.IMREAD_UNCHANGED) / 5000 - frame.depth).max() < 1.1e-4
