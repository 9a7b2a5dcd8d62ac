import cv2
import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.free_space import is_behind, is_in_front, is_on_surface, surface_offset
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.voxels import sum_by_voxel

CAMERA = Camera(320, 240, 190.0, 195.0, 161.3, 118.2)
D455 = (-0.057, 0.068, 0.0004, 0.0007, -0.022)


def random_poses(seed, count=50):
    return poses.from_twist(np.random.default_rng(seed).normal(0, 0.8, (count, 6)))


def test_poses_survive_every_change_of_form():
    pose = random_poses(0)
    np.testing.assert_allclose(poses.from_twist(poses.to_twist(pose)), pose, atol=1e-12)
    np.testing.assert_allclose(poses.from_tum(poses.to_tum(pose)), pose, atol=1e-12)
    np.testing.assert_allclose(poses.invert(pose), np.linalg.inv(pose), atol=1e-12)


def test_a_tum_row_ends_in_the_scalar():
    quarter_turn = poses.from_tum(np.array([1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5]))
    np.testing.assert_allclose(poses.transform(quarter_turn, np.array([1.0, 0, 0])), [1, 3, 3])


def test_the_adjoint_maps_small_twists_between_frames():
    pose, twist = random_poses(1), np.random.default_rng(1).normal(0, 1e-6, 6)
    carried = poses.to_twist(pose @ poses.from_twist(twist) @ poses.invert(pose))
    np.testing.assert_allclose(poses.adjoint(pose) @ twist, carried, atol=1e-10)


def test_interpolation_divides_distance_and_angle():
    start, end, progress = random_poses(2), random_poses(3), np.linspace(0, 1, 50)
    part = poses.distance_and_angle(start, poses.interpolate(start, end, progress))
    np.testing.assert_allclose(part, progress * poses.distance_and_angle(start, end), atol=1e-9)


@pytest.mark.parametrize("thickness", [1, 0])
def test_a_rigid_fit_finds_the_pose_and_never_a_mirror_image(thickness):
    points = np.random.default_rng(4).normal(size=(20, 3)) * [1, 1, thickness]
    for pose in random_poses(4):
        found = poses.fit_rigid(poses.transform(pose, points), points)
        np.testing.assert_allclose(found, pose, atol=1e-9)


def test_a_halved_camera_sees_each_block_at_its_centre():
    point = CAMERA.unproject(np.array(10.5), np.array(20.5), np.array(2.0))
    np.testing.assert_allclose(CAMERA.halved().project(point), (5, 10))
    points = np.array([point, -point, point + np.array([-1, 0, 0])])
    assert CAMERA.sees(points).tolist() == [1, 0, 0]


def test_a_point_is_in_front_on_the_surface_or_behind_unless_depth_is_unknown():
    offset = surface_offset(np.array([1.85, 1.95, 2.05, 2.15, 2]), np.array([0.5] * 4 + [np.nan]))
    assert is_in_front(offset, 0.05).tolist() == [1, 0, 0, 0, 0]
    assert is_on_surface(offset, 0.05).tolist() == [0, 1, 1, 0, 0]
    assert is_behind(offset, 0.05).tolist() == [0, 0, 0, 1, 0]


def test_voxel_sums_equal_those_of_a_dictionary():
    points, expected = np.random.default_rng(7).uniform(-1, 1, (500, 3)) + 1000 * np.eye(3)[0], {}
    for point in points:
        key = tuple(np.floor(point / 0.5))
        expected[key] = expected.get(key, 0) + point
    found = sum_by_voxel(points, points, 0.5)
    np.testing.assert_allclose(sorted(found.tolist()), sorted(map(list, expected.values())))
    assert sum_by_voxel(points[:0], points[:0], 0.5).shape == (0, 3)


def test_undistortion_moves_points_to_where_a_pinhole_sees_them():
    lens = Lens.of(CAMERA, (-0.25, 0.08, 0.002, -0.001, 0.0))
    for point in np.random.default_rng(5).uniform([-1.4, -1, 2], [1.4, 1, 2], (10, 3)):
        model = np.zeros(3), np.zeros(3), CAMERA.matrix, np.array(lens.distortion)
        raw_u, raw_v = cv2.projectPoints(point, *model)[0].ravel()
        v, u = np.indices((240, 320))
        spot = np.exp(-((u - raw_u) ** 2 + (v - raw_v) ** 2) / 8).astype(np.float32)
        frame = lens.undistort(Frame(0, cv2.merge([(255 * spot).astype(np.uint8)] * 3), spot))
        for image in frame.color[..., 0], frame.depth:
            centre = np.average(u, weights=image), np.average(v, weights=image)
            np.testing.assert_allclose(centre, lens.pinhole.project(point), atol=0.5)


def test_distortion_undoes_undistortion_up_to_the_border():
    lens = Lens.of(CAMERA, D455)
    noise = np.random.default_rng(6).integers(256, size=(15, 20, 3), dtype=np.uint8)
    color = cv2.resize(noise, (320, 240), interpolation=cv2.INTER_CUBIC)
    undistorted = lens.undistort(Frame(0, color, np.ones((240, 320), np.float32)))
    assert cv2.PSNR(lens.distort(undistorted.color), color) > 45
    assert np.array_equal(undistorted.depth > 0, lens.visible)


@pytest.mark.parametrize("side", [8, 10_000])
def test_images_outside_the_limits_are_refused(side):
    with pytest.raises(InputError, match="resize"):
        Lens.of(Camera(side, side, 100, 100, 4, 4))


def test_distortion_that_folds_the_image_is_refused():
    camera = Camera(640, 480, 385, 385, 320, 240)
    assert Lens.of(camera, (-0.057, 0.068, 0.0004, 0.0007, -0.022)).visible.mean() > 0.9
    with pytest.raises(InputError, match="fold"):
        Lens.of(camera, (-0.6, 0.0, 0.0, 0.0, 0.0))
