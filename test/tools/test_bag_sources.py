import shutil
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_tools.options import Selection
from cogs_tools.recordings import open_recording, open_recordings
from cogs_tools.recordings.bags.topics import find_cameras
from cogs_tools.simulator import room_camera, route
from simulated import CAMERA, FRAMES, frames, room
from writers import START, Messages, in_units

COUNT = 12
COLOR_FROM_DEPTH = poses.from_twist(np.array([0.01, -0.02, 0.005, 0.06, 0.002, 0]))
DEPTH_CAMERA = replace(room_camera(200, 160), fx=100, fy=100)
FORMS = [
    ("a.bag", {}),
    ("a.bag", {"compression": "LZ4"}),
    ("a.bag", {"compression": "BZ2"}),
    ("a", {"storage": "SQLITE3"}),
    ("a", {"storage": "SQLITE3", "compression": "FILE"}),
    ("a", {"storage": "SQLITE3", "compression": "MESSAGE"}),
    ("a", {}),
    ("a", {"compression": "STORAGE"}),
]


def write(path, stream=None, **form):
    stream = frames(0)[:COUNT] if stream is None else stream
    return (
        Messages(path.suffix == ".bag").camera("/camera/camera", CAMERA, stream).write(path, **form)
    )


def assert_holds(recording, stream, tolerance=5.1e-4):
    for (_, read), written in zip(recording.frames(), stream, strict=True):
        assert read.stamp - START == pytest.approx(written.stamp, abs=1e-6)
        np.testing.assert_array_equal(read.color, written.color)
        np.testing.assert_allclose(read.depth, written.depth, atol=tolerance)


@pytest.mark.parametrize(("name", "form"), FORMS, ids=str)
def test_every_storage_gives_the_same_frames(tmp_path, name, form):
    ((robot, recording),) = open_recordings([write(tmp_path / name, **form)]).items()
    assert_holds(recording, frames(0)[:COUNT])
    assert (robot, recording.problems()) == ("a", [])


@pytest.mark.parametrize(("name", "form"), FORMS, ids=str)
def test_a_bag_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path, name, form):
    path = write(tmp_path / name, frames(0)[:30], **form)
    if path.is_dir():
        (path / "metadata.yaml").unlink()
    (file,) = path.iterdir() if path.is_dir() else [path]
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    recording = open_recording(path)
    read = [frame for _, frame in recording.frames()]
    expected = frames(0)[: len(read)]
    assert 12 < len(read) < 25
    if read[-1].depth_lag:  # the cut took its own depth
        expected[-1] = replace(expected[-1], depth=expected[-2].depth)
    assert_holds(recording, expected)
    assert "cut short" in recording.problems()[0]


def test_a_split_bag_is_read_in_the_order_of_its_numbers(tmp_path):
    (tmp_path / "a").mkdir()
    for part, index in enumerate([2, 10]):
        (file,) = write(tmp_path / str(part), frames(0)[6 * part : 6 * part + 6]).glob("*.mcap")
        shutil.copy(file, tmp_path / f"a/a_{index}.mcap")
    assert_holds(open_recording(tmp_path / "a"), frames(0)[:COUNT])


def test_one_bag_holds_several_robots(tmp_path):
    bag = Messages().camera("/r1/camera/camera", CAMERA, frames(0)[:5])
    robots = open_recordings(
        [bag.camera("/r2/camera/camera", CAMERA, frames(1)[:4]).write(tmp_path / "a")]
    )
    assert_holds(robots["r1"], frames(0)[:5])
    assert_holds(robots["r2"], frames(1)[:4])


def test_tums_bag_with_float_depth_nan_padded_rows_and_slower_depth(tmp_path):
    bag, stream = Messages(ros1=True), [replace(f, depth=f.depth.copy()) for f in frames(0)[:COUNT]]
    for kind in "rgb", "depth":
        bag.info(f"/camera/{kind}/camera_info", "/optical", CAMERA)
    for i, frame in enumerate(stream):
        bag.image(frame.stamp, "/camera/rgb/image_color", "/optical", frame.color, padding=7)
        frame.depth[:9] = 0
        if i % 2 == 0:
            depth = np.where(frame.depth > 0, frame.depth, np.nan)
            bag.image(frame.stamp + 0.004, "/camera/depth/image", "/optical", depth)
    recording = open_recording(bag.write(tmp_path / "a.bag"))
    assert_holds(
        recording, [replace(f, depth=stream[i & ~1].depth) for i, f in enumerate(stream)], 0
    )
    lags = [frame.depth_lag for _, frame in recording.frames()]
    assert lags == pytest.approx([0.004, 0.004 - 1 / 30] * (COUNT // 2), abs=1e-6)


def unaligned(number):
    return room(0).render_frame(DEPTH_CAMERA, route(0, FRAMES)[number] @ COLOR_FROM_DEPTH).depth


def assert_registered(recording):
    for number, frame in recording.frames():
        errors = abs(frame.depth - frames(0)[number].depth)
        assert np.mean(errors < 0.03) > 0.93
        assert np.median(errors) < 0.005


@pytest.mark.parametrize("with_tf", [True, False])
def test_unaligned_depth_is_registered_by_tf(tmp_path, with_tf):
    bag, link = Messages(), poses.BODY_FROM_OPTICAL
    bag.info("/camera/color/camera_info", "color", CAMERA)
    bag.info("/camera/depth/camera_info", "depth", DEPTH_CAMERA)
    for i in range(3):
        bag.image(i / 30, "/camera/color/image_raw", "color", frames(0)[i].color)
        bag.image(i / 30, "/camera/depth/image_rect_raw", "depth", in_units(unaligned(i), 1000))
    if with_tf:
        bag.tf(("link", "color", link), ("link", "depth", link @ COLOR_FROM_DEPTH))
        assert_registered(open_recording(bag.write(tmp_path / "a")))
    else:
        with pytest.raises(InputError, match="no transform"):
            open_recording(bag.write(tmp_path / "a"))


@pytest.mark.parametrize("option", ["Depth_Units", "Depth Units"])
def test_a_realsense_viewer_bag_with_its_own_depth_unit(tmp_path, option):
    bag, depth, color = (
        Messages(ros1=True),
        "/device_0/sensor_0/Depth_0",
        "/device_0/sensor_1/Color_0",
    )
    bag.rows += [
        (0, "/file_version", bag.new("std_msgs/UInt32", 4)),
        (0, f"/device_0/sensor_0/option/{option}/value", bag.new("std_msgs/Float32", 0.00025)),
        (0, f"{depth}/tf/0", bag.transform(np.eye(4))),
        (0, f"{color}/tf/0", bag.transform(COLOR_FROM_DEPTH)),
    ]
    bag.info(f"{color}/info/camera_info", "", CAMERA, "Inverse Brown Conrady")
    bag.info(f"{depth}/info/camera_info", "", DEPTH_CAMERA, "Brown Conrady")
    for i in range(3):
        bag.image(i / 6, f"{color}/image/data", "0", frames(0)[i].color)
        bag.image(i / 6 + 0.07, f"{depth}/image/data", "0", in_units(unaligned(i), 4000))
    recording = open_recording(bag.write(tmp_path / "a.bag", trailing=bytes(4)))
    assert len(list(recording.frames())) == 3
    assert_registered(recording)


def write_viewer_db3(path, compressed=False):
    """The topics and text of SDK 2.59, whose images are stamped when they reach the recorder."""
    bag, depth, color = Messages(), "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"

    def text(topic, value, time=0):
        bag.rows.append((time, topic, bag.new("std_msgs/String", value)))

    def listed(numbers):
        return ",".join(f"{number:f}" for number in numbers)

    bag.rows.append((0, "/file_version", bag.new("std_msgs/UInt32", 4)))
    text("/device_0/sensor_0/option/Depth_Units/value", "0.000250")
    for stream, c, pose in (depth, DEPTH_CAMERA, np.eye(4)), (color, CAMERA, COLOR_FROM_DEPTH):
        optics = f"width={c.width};height={c.height};fx={c.fx};ppx={c.cx};fy={c.fy};ppy={c.cy}"
        text(f"{stream}/camera_info", f"{optics};model=Inverse Brown Conrady;coeffs=0,0,0,0,0")
        rotation, translation = listed(pose[:3, :3].T.ravel()), listed(pose[:3, 3])
        text(f"{stream}/tf/ref_1", f"rotation={rotation};translation={translation}")
    for i in range(3):
        for stream, delay, pixels, transport in (
            (depth, 0.001, in_units(unaligned(i), 4000), "compressedDepth"),
            (color, 0.025, frames(0)[i].color, "compressed"),
        ):
            time = i / 30 + delay
            if compressed:
                bag.png(time, f"{stream}/image/data/{transport}", stream, pixels)
            else:
                bag.image(time, f"{stream}/image/data", stream, pixels)
            taken = f"Frame number={i};timestamp={1000 * (START + i / 30):f};"
            text(f"{stream}/image/metadata", taken, time)
    return next(bag.write(path.with_suffix(""), "SQLITE3").glob("*.db3")).rename(path)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_realsense_viewer_db3(tmp_path, compressed):
    recording = open_recording(write_viewer_db3(tmp_path / "a.db3", compressed))
    times = [(frame.stamp - START, frame.depth_lag) for _, frame in recording.frames()]
    np.testing.assert_allclose(times, [(i / 30, 0) for i in range(3)], atol=2e-6)
    assert (recording.lens.raw, recording.problems()) == (CAMERA, [])
    assert_registered(recording)


def test_the_viewers_recordings_of_one_day_are_not_parts_of_one_bag(tmp_path):
    names = ["20270104_101500", "20270104_103000"]
    for name in names:
        shutil.rmtree(write_viewer_db3(tmp_path / f"{name}.db3").with_suffix(""))
    assert list(open_recordings([tmp_path])) == names


def test_unclear_topics_are_listed_and_can_be_named(tmp_path):
    bag = Messages().camera("/cam", CAMERA, frames(0)[:3])
    for frame in frames(1)[:3]:
        bag.image(frame.stamp, "/cam/color/image_marked", "/cam", frame.color)
    with pytest.raises(InputError, match=r"--color-topic.*image_raw.*image_marked"):
        open_recording(bag.write(tmp_path / "a"))
    chosen = open_recording(tmp_path / "a", Selection(color_topic="/cam/color/image_raw"))
    assert_holds(chosen, frames(0)[:3])


@pytest.mark.parametrize("name", ["a.bag", "a"])
def test_a_long_bag_takes_no_more_memory_than_a_short_one(tmp_path, name):
    peaks = []
    for count in 40, 320:
        stream = [replace(frames(0)[0], stamp=i / 30) for i in range(count)]
        (tmp_path / str(count)).mkdir()
        recording = open_recording(write(tmp_path / str(count) / name, stream))
        tracemalloc.start()
        assert sum(1 for _ in recording.frames()) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize(
    ("color", "depth", "others"),
    [
        ("/rgb/image_raw", "/depth_to_rgb/image_raw", ["/depth/image_raw", "/ir/image_raw"]),
        ("/oak/rgb/image_raw", "/oak/stereo/image_raw", []),
        ("/zed/left/image_rect_color", "/zed/depth/depth_registered",
         ["/zed/right/image_rect_color"]),
        ("/z/rgb/color/rect/image", "/z/depth/depth_registered", ["/z/rgb/color/raw/image"]),
        ("/k/qhd/image_color_rect", "/k/qhd/image_depth_rect", ["/k/sd/image_depth_rect"]),
        ("/depthcam/color/image_raw/compressed", "/depthcam/depth/image_raw/compressedDepth",
         ["/depthcam/depth/image_raw/compressed", "/depthcam/color/image_raw/compressedDepth"]),
        ("/c/color/image_raw", "/c/aligned_depth_to_color/image_raw",
         ["/c/depth/image_rect_raw", "/c/infra1/image_rect_raw", "/c/color/image_raw/compressed"]),
    ],
)  # fmt: skip
def test_drivers_topics_are_found(color, depth, others):
    types = dict.fromkeys([*others, color, depth], "sensor_msgs/msg/Image")
    info = color.partition("/image")[0] + "/camera_info"
    bag = SimpleNamespace(path="a", problems=[], types=types | {info: "sensor_msgs/msg/CameraInfo"})
    (camera,) = find_cameras(bag, Selection())
    assert (camera.color, camera.depth, camera.color_info) == (color, depth, info)


def test_the_parts_of_a_killed_ros_1_recorder_are_one_robot(tmp_path):
    write(tmp_path / "run_2027-01-04-10-00-00_0.bag", frames(0)[:6])
    write(tmp_path / "b.bag", frames(0)[6:COUNT]).rename(
        tmp_path / "run_2027-01-04-10-00-59_1.bag.active"
    )
    assert_holds(open_recording(tmp_path), frames(0)[:COUNT])


@pytest.mark.parametrize(("name", "form"), FORMS, ids=str)
def test_a_hole_in_a_bag_costs_frames_and_no_more(tmp_path, name, form):
    path = write(tmp_path / name, frames(0)[:30], **form)
    file = max(path.iterdir(), key=lambda each: each.stat().st_size) if path.is_dir() else path
    data, start = file.read_bytes(), file.stat().st_size * 6 // 10
    file.write_bytes(data[:start] + bytes(300_000) + data[start + 300_000 :])
    recording = open_recording(path)
    assert 10 < len(list(recording.frames())) < 30
    assert recording.problems()
