"""Results that each store format wrote. Every release must open them all, so they never change."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import simulated
from cogs_server.export.report import Report
from cogs_server.map.store import FORMAT
from cogs_tools.api import Settings, load, refine, run
from cogs_tools.recordings.tables import read_trajectory
from cogs_tools.simulator import room_camera, route, write_recording


@pytest.fixture(params=range(1, FORMAT + 1))
def example(request, tmp_path):
    stored = Path(__file__).with_name("stored") / f"format-{request.param}"
    return shutil.copytree(stored, tmp_path / "example")


def test_it_is_read_whole_and_left_as_it_is(example):
    before, result = (example / "map.sqlite").read_bytes(), load(example)
    for found, wanted in zip(
        result.trajectory("rover"), read_trajectory(example / "rover.txt"), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    report = Report.read(example)
    assert (len(result.gaussians), len(result.keyframes)) == (report.gaussians, report.keyframes)
    for _, pose, frame in result.keyframe_images():
        color, depth = result.render(pose)
        assert cv2.PSNR(color, frame.color) > 22
        assert np.median(abs(depth - frame.depth)) < 0.03
    assert (example / "map.sqlite").read_bytes() == before


def test_it_is_refined_and_extended_and_forgets_nothing(example, tmp_path):
    before, settings = Report.read(example), Settings(refinement={"steps": 10})
    after = refine(example, settings)
    for key in "keyframes", "frames", "tracked", "bytes_sent", "sources", "holdout":
        assert getattr(after, key) == getattr(before, key)
    write_recording(tmp_path / "new", simulated.room(0), room_camera(112, 84), route(0, 60)[40:])
    assert run([tmp_path / "new"], example, settings, extend=example).components == [
        ["new", "rover"]
    ]
