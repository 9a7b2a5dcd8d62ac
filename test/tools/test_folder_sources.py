import json
import shutil

import numpy as np
import pytest
import yaml

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_tools.evaluation.truth import read_truth
from cogs_tools.options import Selection
from cogs_tools.recordings import open_recording, open_recordings
from cogs_tools.recordings.public_cameras import SEVEN_SCENES_COLOR_FROM_DEPTH
from cogs_tools.simulator import route
from command import cogs
from simulated import CAMERA, FRAMES, frames, room
from writers import calibration, in_units, save, write_replica

COUNT = 12
TRUTH = route(0, FRAMES)


def plain(folder, name="{}.png", scale=1000, step=1, **more):
    for i, frame in enumerate(frames(0)[:COUNT]):
        save(folder / "Color" / name.format(i), frame.color)
        save(
            folder / "depth" / name.format(i),
            in_units(frame.depth, scale)[1::step, 1::step]
            if step > 1
            else in_units(frame.depth, scale),
        )
    (folder / "camera.yaml").write_text(yaml.safe_dump(calibration(CAMERA) | more))
    return folder


def assert_holds(recording, tolerance=5.1e-4):
    for (_, read), written in zip(recording.frames(), frames(0)[:COUNT], strict=True):
        np.testing.assert_array_equal(read.color, written.color)
        assert np.median(abs(read.depth - written.depth)) < tolerance


@pytest.mark.parametrize(
    "name",
    [
        "{}.png",
        "1700000000_0{:02d}000000.png",
        "_Color_17000000000{:02d}.5.png",
        "cam2 é_{:04d}.PNG",
        "1700000000.{:02d}.png",
        "17000000000{:02d}000000.png",
    ],
)
def test_plain_folders_are_read_in_order_of_number(tmp_path, name):
    folder = plain(tmp_path / "my röbot", name)
    (folder / "Color/.DS_Store").touch()
    (folder / "Color/._0.png").touch()
    assert_holds(open_recording(folder))


@pytest.mark.parametrize(
    ("color", "depth"), [("rgb_png", "depth_png"), ("Color-Images", "aligned_depth_to_color")]
)
def test_folders_are_found_by_a_word_of_their_names(tmp_path, color, depth):
    (plain(tmp_path) / "Color").rename(tmp_path / color)
    (tmp_path / "depth").rename(tmp_path / depth)
    assert_holds(open_recording(tmp_path))
    shutil.copytree(tmp_path / depth, tmp_path / "depth_raw")
    with pytest.raises(InputError, match=r"depth_raw.* only one"):
        open_recording(tmp_path)


def test_robots_that_are_named_like_image_folders_stay_robots(tmp_path):
    for name in "depth_bot", "rgb_bot":
        plain(tmp_path / name)
    assert list(open_recordings([tmp_path])) == ["depth_bot", "rgb_bot"]


def listed(folder, stamps, name="{}.png", lag=0.0):
    plain(folder, name, depth_scale=1000)
    for file, images, late in ("rgb.txt", "Color", 0), ("depth.txt", "depth", lag):
        lines = (f"{stamp + late} {images}/{name.format(i)}\n" for i, stamp in enumerate(stamps))
        (folder / file).write_text("".join(lines))
    return folder


DURATIONS = np.random.default_rng(0).uniform(0.005, 0.017, COUNT)


@pytest.mark.parametrize("lag", [0, 0.003])
@pytest.mark.parametrize(
    "ticks",
    [
        [*range(20, 26), *range(19, 25)],
        [0, 0, 0, 3, 3, 3, 6, 6, 6, 9, 9, 9],
        [0, 2, 1, *range(3, 12)],
    ],
    ids=["reset", "coarse", "jitter"],
)
def test_lists_keep_their_order_and_every_frame(tmp_path, ticks, lag):
    recording = open_recording(listed(tmp_path, np.array(ticks) / 10, lag=lag))
    assert_holds(recording)
    assert [each.stamp for each in recording.captures()] == [tick / 10 for tick in ticks]


@pytest.mark.parametrize("stamps", [DURATIONS, np.zeros(COUNT)], ids=["durations", "zeros"])
def test_stamps_that_are_no_times_give_way_to_the_names(tmp_path, stamps):
    recording = open_recording(listed(tmp_path, stamps, "5.{:02d}.png"))
    assert_holds(recording)
    found = [each.stamp for each in recording.captures()]
    np.testing.assert_allclose(found, 5 + np.arange(COUNT) / 100)
    assert "file names give the times" in recording.problems()[0]


def test_lists_that_were_sorted_as_text_are_put_in_order(tmp_path):
    for file in (listed(tmp_path, np.arange(COUNT) / 10)).glob("*.txt"):
        lines = file.read_text().splitlines(keepends=True)
        file.write_text("".join(by_name := sorted(lines, key=lambda line: line.split()[-1])))
        assert by_name != lines
    assert_holds(open_recording(tmp_path))


def test_lists_whose_order_is_in_doubt_are_refused(tmp_path):
    file = listed(tmp_path, np.arange(COUNT) / 30) / "rgb.txt"
    file.write_text("".join(reversed(file.read_text().splitlines(keepends=True))))
    with pytest.raises(InputError, match=r"rgb.txt go back 11 times.*Sort the lines"):
        open_recording(tmp_path)
    listed(tmp_path, [*range(6), *range(6)])
    (tmp_path / "depth.txt").write_text("0 depth/0.png")
    with pytest.raises(InputError, match="set back 1 times"):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    ("rate", "shown"),
    [(6000, "imply 6000 Hz"), (0.03, "imply 0.03 Hz"), (300, "Problems      none")],
)
def test_inspect_flags_a_rate_that_no_camera_has(tmp_path, capsys, rate, shown):
    assert cogs("inspect", listed(tmp_path, np.arange(COUNT) / rate)) is None
    assert shown in capsys.readouterr().out


OPEN3D = """{
\t"height" : 180,
\t"intrinsic_matrix" : [ 143.0, 0, 0, 0, 144.0, 0, 119.5, 88.5, 1 ],
\t"width" : 240
}"""
OPENCV = """%YAML:1.0
---
image_width: 240
image_height: 180
fisheye_model: {}
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 1.43e+02, 0., 1.195e+02, 0., 144.,
       88.5, 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 4
   cols: 1
   dt: d
   data: [ -1e-02, 0., 0., 0. ]
"""


@pytest.mark.parametrize(
    ("name", "text", "lens"),
    [
        ("camera_intrinsic.json", OPEN3D, ()),
        ("camera.yaml", OPENCV.format(0), [(-0.01, 0, 0, 0)]),
        ("camera.yml", OPENCV.format(1).replace("---\n", ""), [(-0.01, 0, 0, 0), "equidistant"]),
        ("camera.yaml", OPENCV.format(0) + "rectified: true", ()),
    ],
    ids=["Open3D", "OpenCV", "fisheye", "rectified"],
)
def test_calibration_files_of_other_programs(tmp_path, name, text, lens):
    (plain(tmp_path) / "camera.yaml").unlink()
    (tmp_path / name).write_text(text)
    assert open_recording(tmp_path).lens == Lens.of(Camera(240, 180, 143, 144, 119.5, 88.5), *lens)


def test_names_that_leave_the_order_in_doubt_are_refused(tmp_path):
    (plain(tmp_path, "10-00-{}.png") / "Color/10-00-11.png").rename(tmp_path / "Color/10-01-0.png")
    with pytest.raises(InputError, match="order is in doubt"):
        open_recording(tmp_path)


def test_smaller_depth_is_enlarged(tmp_path):
    assert_holds(open_recording(plain(tmp_path, step=3)), 0.015)


def test_float_depth_is_in_metres_and_nan_is_unknown(tmp_path):
    for file in (plain(tmp_path) / "depth").iterdir():
        depth = frames(0)[int(file.stem)].depth.copy()
        depth[0] = np.nan
        save(file.with_suffix(".tiff"), depth)
        file.unlink()
    assert_holds(recording := open_recording(tmp_path), 1e-9)
    assert not next(recording.frames())[1].depth[0].any()


def test_a_wrong_depth_unit_is_refused_until_it_is_stated(tmp_path):
    with pytest.raises(InputError, match="--depth-scale"):
        open_recording(plain(tmp_path, scale=5000))
    assert_holds(open_recording(tmp_path, Selection(depth_scale=5000)))
    assert_holds(open_recording(plain(tmp_path, scale=5000, depth_scale=5000)))
    assert "median depth" in open_recording(plain(tmp_path, scale=200)).problems()[0]


def test_missing_and_corrupt_frames_are_counted(tmp_path):
    plain(tmp_path)
    for number in 3, 4, 5:  # the outer two take a neighbour's depth
        (tmp_path / f"depth/{number}.png").unlink()
    (tmp_path / "Color/0.png").write_bytes(b"")
    recording = open_recording(tmp_path)
    stamps = [frame.stamp for _, frame in recording.frames()]
    np.testing.assert_allclose(stamps, np.array([1, 2, 3, *range(5, COUNT)]) / 30)
    assert (len(recording.skipped), recording.unpaired, recording.taken) == (1, 1, COUNT)


def test_sources_of_one_name_are_told_apart(tmp_path):
    sources = [plain(tmp_path / day / "run" / "cam") for day in ("mon", "tue")]
    assert list(open_recordings(sources)) == ["mon-run-cam", "tue-run-cam"]
    with pytest.raises(InputError, match="twice"):
        open_recordings(sources[:1] * 2)


def test_tum_as_downloaded_with_untidy_lists(tmp_path):
    folder, camera = (
        tmp_path / "rgbd_dataset_freiburg2_desk",
        Camera(640, 480, 520.9, 521.0, 325.1, 249.7),
    )
    frame = room(0).render_frame(camera, TRUTH[0])
    save(folder / "rgb/a b.png", frame.color)
    save(folder / "depth/a.png", in_units(frame.depth, 5000))
    (folder / "rgb.txt").write_bytes(b"\xef\xbb\xbf# colour\r\n\r\n1.0,\trgb/a b.png\r\n")
    (folder / "depth.txt").write_text("1.01,depth/a.png,  # late")
    recording = open_recording(folder)
    assert recording.lens.raw == camera
    np.testing.assert_allclose(next(recording.frames())[1].depth, frame.depth, atol=1.1e-4)


def test_seven_scenes_depth_and_poses_are_brought_to_the_colour_camera(tmp_path):
    depth_pose = TRUTH[0] @ SEVEN_SCENES_COLOR_FROM_DEPTH
    color = room(0).render_frame(Camera(640, 480, 525, 525, 320, 240), TRUTH[0])
    depth = in_units(
        room(0).render_frame(Camera(640, 480, 585, 585, 320, 240), depth_pose).depth, 1000
    )
    depth[:40] = 65535
    save(tmp_path / "frame-000000.color.png", color.color)
    save(tmp_path / "frame-000000.depth.png", depth)
    np.savetxt(tmp_path / "frame-000000.pose.txt", depth_pose, delimiter="\t", newline="\t\r\n")
    recording = open_recording(tmp_path)
    read = next(recording.frames())[1].depth
    assert 0.65 < np.mean(read > 0) < 0.8
    assert np.percentile(abs(read - color.depth)[read > 0], 95) < 0.01
    np.testing.assert_allclose(read_truth(recording)[1][0], TRUTH[0], atol=1e-9)


def test_a_calibration_file_can_describe_a_depth_camera(tmp_path):
    pose = poses.from_twist(np.array([0, 0.02, 0, 0.05, 0, 0]))
    plain(
        tmp_path,
        depth_camera=calibration(CAMERA) | {"color_from_depth": poses.to_tum(pose).tolist()},
    )
    for i in range(COUNT):
        save(
            tmp_path / f"depth/{i}.png",
            in_units(room(0).render_frame(CAMERA, TRUTH[i] @ pose).depth, 1000),
        )
    assert_holds(open_recording(tmp_path), 0.005)


@pytest.fixture(scope="module")
def aria(tmp_path_factory):
    """A download of AriaMultiagent, with a smaller camera."""
    root = tmp_path_factory.mktemp("downloads") / "AriaMultiagent"
    for robot in 0, 1:
        write_replica(root / f"room0/agent_{robot}", frames(robot)[25:], route(robot, FRAMES)[25:])
    between = poses.interpolate(TRUTH[40:43], route(1, FRAMES)[40:43], np.full(3, 0.2))
    write_replica(
        root / "test/room0", [room(0).render_frame(CAMERA, pose) for pose in between], between
    )
    numbers = dict(zip(("fx", "fy", "cx", "cy"), CAMERA.intrinsics, strict=True))
    (root / "cam_params.json").write_text(
        json.dumps({"camera": {"w": 240, "h": 180, "scale": 6553.5, **numbers}})
    )
    return root


def test_a_scene_expands_into_its_robots_and_surplus_poses_are_ignored(aria, tmp_path):
    shutil.copytree(aria, tmp_path, dirs_exist_ok=True)
    np.savetxt(
        tmp_path / "room0/agent_0/traj.txt",
        np.tile(TRUTH[25:].reshape(-1, 16), (2, 1)),
        delimiter=",",
    )
    robots = open_recordings([tmp_path / "room0"])
    assert [(name, len(each)) for name, each in robots.items()] == [
        ("agent_0", 25),
        ("agent_1", 25),
    ]
    np.testing.assert_allclose(read_truth(robots["agent_0"])[1][:25], TRUTH[25:], atol=1e-9)


@pytest.mark.parametrize(("size", "focal"), [((1200, 680), 600), ((512, 512), 280)])
def test_replica_and_aria_are_known_by_their_size(tmp_path, size, focal):
    save(tmp_path / "a/b/c/results/frame000000.jpg", np.zeros((*size[::-1], 3), np.uint8))
    save(tmp_path / "a/b/c/results/depth000000.png", np.full(size[::-1], 13107, np.uint16))
    recording = open_recording(tmp_path / "a/b/c")
    assert (recording.lens.raw.fx, next(recording.frames())[1].depth[0, 0]) == (
        focal,
        pytest.approx(2),
    )


def test_the_papers_sequences_are_found_run_and_set_beside_its_figures(aria, tmp_path, capsys):
    assert "holds none of" in cogs("reproduce", tmp_path, "--out", tmp_path)
    assert cogs("reproduce", aria.parent, "--out", tmp_path, "--effort", "fast") is None
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    ate, published, _, psnr, _, novel, _, components = rows["aria-room-0"]
    assert (published, components, rows["tum-desk"]) == ("(0.805)", "1", ["not", "found"])
    assert float(ate) < 0.2
    assert min(float(psnr), float(novel)) > 28
