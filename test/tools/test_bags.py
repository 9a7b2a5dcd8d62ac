import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import simulated
from cogs_core.errors import InputError
from cogs_core.settings import Refinement, Settings
from cogs_tools.evaluation import evaluate
from cogs_tools.recordings import open_recording
from cogs_tools.ros.convert import convert
from cogs_tools.run import run
from cogs_tools.simulator import route, write_recording
from simulated import CAMERA, CPU, FRAMES


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    write_recording(folder / "tum", simulated.room(0), CAMERA, route(0, FRAMES)[:12])
    assert convert(folder / "tum", folder / "bag", "robot_a") == 12
    return folder


def test_a_bag_has_a_realsenses_topics(folder):
    with AnyReader([folder / "bag"]) as reader:
        assert {topic: info.msgcount for topic, info in reader.topics.items()} == {
            "/camera/robot_a/color/image_raw": 12,
            "/camera/robot_a/color/camera_info": 12,
            "/camera/robot_a/aligned_depth_to_color/image_raw": 12,
            "/tf_static": 1,
        }


def test_a_bag_gives_back_its_frames_to_the_millimetre(folder):
    tum, bag = open_recording(folder / "tum"), open_recording(folder / "bag")
    assert bag.lens == tum.lens
    for (i, written), (j, read) in zip(tum.frames(), bag.frames(), strict=True):
        assert (i, written.stamp) == (j, pytest.approx(read.stamp, abs=1e-6))
        np.testing.assert_array_equal(read.color, written.color)
        np.testing.assert_allclose(read.depth, written.depth, atol=5.1e-4)


def test_a_bag_is_mapped_and_scored_like_a_folder(folder, tmp_path):
    run([folder / "bag"], tmp_path, Settings(refinement=Refinement(steps=30)), holdout=5)
    scores = evaluate(tmp_path, CPU)
    assert (scores.tracked, scores.held_out.images) == (1, 2)
    assert scores.trajectory.ate_cm < 0.2
    assert scores.held_out.psnr > 24


def test_a_bag_is_never_overwritten(folder):
    with pytest.raises(InputError, match="already exists"):
        convert(folder / "tum", folder / "bag", "robot_a")


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3"])
def test_a_file_that_is_no_bag_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="Cannot read"):
        open_recording(tmp_path / name)
