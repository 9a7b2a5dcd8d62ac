"""The lens that follows from a bag's camera_info and the names of its topics."""

from dataclasses import replace

import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.settings import Refinement, Settings
from cogs_tools.evaluation import evaluate
from cogs_tools.options import Selection
from cogs_tools.recordings import open_recording
from cogs_tools.ros.convert import convert
from cogs_tools.run import run
from cogs_tools.simulator import Flaws, route, write_recording
from simulated import CAMERA, CPU, FRAMES, LENS, frames, room
from writers import REALSENSE, Messages, calibration

D455 = (-0.057, 0.068, 0.0004, 0.0007, -0.022)
D455_LENS = Lens.of(CAMERA, D455, pinhole_depth=CAMERA)
FOLDING = (-0.6, 0, 0, 0, 0)
LONGER = replace(CAMERA, fx=160, fy=160)
RAW = "rgb/image_raw", "depth_registered/image_raw"
RECTIFIED = "rgb/image_rect_color", "depth_registered/image_rect"
# Binned by two, its 480x360 pixels from (100, 40) on are CAMERA's.
SENSOR = Camera(640, 480, 2 * CAMERA.fx, 2 * CAMERA.fy, 2 * CAMERA.cx + 100.5, 2 * CAMERA.cy + 40.5)
WINDOW = {"binning": 2, "roi": (100, 40, 480, 360)}


def write(path, camera, topics=REALSENSE, **info):
    bag = Messages(ros1=path.suffix == ".bag")
    return bag.camera("/rect_bot", camera, frames(0)[:2], topics, **info).write(path)


CASES = {
    "RealSense": (CAMERA, REALSENSE, {"distortion": D455}, D455_LENS),
    "D405": (CAMERA, ("color/image_rect_raw", REALSENSE[1]), {"distortion": D455}, D455_LENS),
    "another driver": (CAMERA, RAW, {"distortion": D455}, Lens.of(CAMERA, D455)),
    "rectified": (LONGER, RECTIFIED, {"distortion": FOLDING, "rectified": CAMERA}, LENS),
    "only depth rectified": (CAMERA, (RAW[0], RECTIFIED[1]),
                             {"distortion": D455, "rectified": LONGER},
                             Lens.of(CAMERA, D455, pinhole_depth=LONGER)),
    "equidistant": (CAMERA, RAW, {"distortion": D455[:4], "model": "equidistant"},
                    Lens.of(CAMERA, D455[:4], "equidistant")),
    "binned": (CAMERA.resized(480, 360), RAW, {"binning": 2}, LENS),
    "binned region": (SENSOR, RAW, WINDOW, LENS),
    "rectified region": (replace(SENSOR, fx=400), RECTIFIED, WINDOW | {"rectified": SENSOR}, LENS),
    "binned by the driver": (CAMERA, RAW, WINDOW, LENS),
}  # fmt: skip


@pytest.mark.parametrize("name", ["a", "a.bag"])
@pytest.mark.parametrize("case", CASES)
def test_the_lens_fits_the_images(tmp_path, case, name):
    camera, topics, info, lens = CASES[case]
    recording = open_recording(write(tmp_path / name, camera, topics, **info))
    assert (recording.lens, recording.reader.depth_camera) == (lens, None)


@pytest.mark.parametrize("camera", [None, replace(CAMERA, fx=0)], ids=["missing", "empty"])
def test_a_calibration_stands_in_for_one_that_a_bag_lacks(tmp_path, camera):
    with pytest.raises(InputError, match="--calibration"):
        open_recording(write(tmp_path / "a", camera))
    assert open_recording(tmp_path / "a", Selection(calibration=calibration(CAMERA))).lens == LENS


def test_a_given_calibration_follows_the_topics_unless_it_says_otherwise(tmp_path):
    def lens(source, **keys):
        given = calibration(SENSOR) | {"distortion_coefficients": {"data": D455}} | keys
        return open_recording(tmp_path / source, Selection(calibration=given)).lens

    for name, topics in ("raw", REALSENSE), ("rectified", RECTIFIED):
        write(tmp_path / name, replace(SENSOR, fx=500), topics, **WINDOW)
    assert lens("raw") == D455_LENS
    assert lens("raw", depth_projection="distorted") == Lens.of(CAMERA, D455)
    assert lens("rectified") == lens("raw", rectified=True) == LENS


@pytest.mark.parametrize(
    "case", ["RealSense", "another driver", "only depth rectified", "equidistant"]
)
def test_conversion_keeps_the_meaning_of_depth(tmp_path, case):
    camera, topics, info, _ = CASES[case]
    convert(write(tmp_path / "a", camera, topics, **info), tmp_path / "b", "robot")
    before, after = (
        each.lens.undistort(next(each.frames())[1])
        for each in map(open_recording, (tmp_path / "a", tmp_path / "b"))
    )
    np.testing.assert_array_equal(after.color, before.color)
    assert np.percentile(abs(after.depth - before.depth), 80) < 0.001


def test_a_d455s_bag_is_mapped_and_scored_with_pinhole_depth(tmp_path):
    flaws = Flaws(distortion=D455, pinhole_depth=True)
    write_recording(tmp_path / "folder", room(0), CAMERA, route(0, FRAMES)[:25], flaws)
    convert(tmp_path / "folder", tmp_path / "bag", "robot")
    run([tmp_path / "bag"], tmp_path / "map", Settings(refinement=Refinement(steps=30)))
    scores = evaluate(tmp_path / "map", CPU)
    assert scores.trajectory.ate_cm < 0.05
    assert scores.keyframes.depth_l1_cm < 3.1
