"""A calibration, mask or depth unit for one source among several."""

import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import yaml

from cogs_core.errors import InputError
from cogs_tools.api import Selection, Session, load
from cogs_tools.cli.arguments import selection_of
from cogs_tools.recordings import open_recordings
from cogs_tools.simulator import route, write_recording
from command import cogs
from simulated import CAMERA, FRAMES, LENS, room
from writers import calibration, save

WRONG = replace(CAMERA, fx=200, fy=200)


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    """Robot b's own file has the wrong focal length and depth unit."""
    monkeypatch.chdir(tmp_path)
    for name, start in ("a", 0), ("b", 3):
        write_recording(Path(name), room(0), CAMERA, route(0, FRAMES)[start : start + 8])
    Path("b/camera.yaml").write_text(yaml.safe_dump(calibration(WRONG) | {"depth_scale": 4000}))
    Path("right.yaml").write_text(yaml.safe_dump(calibration(CAMERA)))
    mask = np.full((180, 240), 255, np.uint8)
    mask[150:] = 0
    save(Path("mask.png"), mask)


def test_an_option_for_one_robot_goes_before_one_for_all():
    selection = Selection(depth_scale=5000, calibration=calibration(WRONG), robots={
        "b": {"calibration": "right.yaml", "depth_scale": 4500, "mask": "mask.png"}
    })  # fmt: skip
    a, b = open_recordings([Path("a"), Path("b")], selection).values()
    assert (a.lens.raw, a.lens.mask, a.selection.depth_scale) == (WRONG, b"", 5000)
    assert (b.lens, b.selection.depth_scale) == (LENS.masked("mask.png"), 4500)


def test_a_given_calibration_leaves_the_folders_depth_unit():
    (b,) = open_recordings([Path("b")], Selection(calibration="right.yaml")).values()
    assert (b.lens, b.reader.depth_scale) == (LENS, 4000)


def test_options_name_their_robot_before_an_equals_sign():
    selection = selection_of(":", mask=["b é=x=1.png", "./y=2.png"], depth_scale=["a=1000"])
    assert (selection.of("b é").mask, selection.of("a").mask) == (Path("x=1.png"), Path("y=2.png"))
    assert (selection.of("b é").depth_scale, selection.of("a").depth_scale) == (None, 1000)
    with pytest.raises(InputError, match="twice for a"):
        selection_of(":", mask=["a=x.png", "a=y.png"])


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (("--mask", "c=mask.png"), "'c', but the robots are a, b"),
        (("--mask", "b=right.yaml"), "right.yaml is no mask"),
        (("--calibration", "b=none.yaml"), "none.yaml: No such file"),
        (("--depth-scale", "b=mm"), "b.depth_scale"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(option, cause):
    assert cause in cogs("run", "a", "b", "--out", "map", *option)
    assert not Path("map").exists()


def test_they_hold_through_resume_extend_and_eval(monkeypatch, capsys):
    shared = "--refine", "none", "--downscale", 1.5
    own = "--calibration", "b=right.yaml", "--mask", "b=mask.png", "--depth-scale", "b=5000"
    command = "run", "a", "b", "--out", "map", *shared
    with monkeypatch.context() as patch:
        patch.setattr(Session, "finish_robot", Mock(side_effect=KeyboardInterrupt))
        assert cogs(*command, *own)
    assert "other calibration for b" in cogs(*command, *own[2:], "--resume")
    assert "other depth_scale for b" in cogs(*command, *own[:4], "--resume")
    assert cogs(*command, *own, "--resume") is None
    assert cogs("run", "b", "--extend", "map", *shared, *own) is None
    rows = {k.robot: k.lens.visible.all(axis=1).sum() for k in load("map").keyframes}
    assert rows == {"a": 120, "b": 100, "b-2": 100}

    for file in "right.yaml", "mask.png", "b/camera.yaml":
        Path(file).unlink()
    for sources in (), ("a", "b"):
        capsys.readouterr()
        assert cogs("eval", "map", *sources, "--json") is None
        scores = json.loads(capsys.readouterr().out)
        assert scores["trajectory"]["ate_cm"] < 0.15
        assert scores["keyframes"]["depth_l1_cm"] < 6
