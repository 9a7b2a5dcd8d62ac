import pytest

import simulated
from cogs_tools.simulator import route, write_recording
from command import cogs
from simulated import CAMERA, FRAMES


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for name, robot, seed in ("a", 0, 0), ("b é", 1, 0), ("elsewhere", 2, 1):
        path = route(robot, FRAMES)[: 20 if seed else FRAMES]
        write_recording(folder / name, simulated.room(seed), CAMERA, path)
    return folder


@pytest.fixture(scope="session")
def result(sources, tmp_path_factory):
    out = tmp_path_factory.mktemp("results") / "pair"
    options = "--out", out, "--holdout", 10, "--effort", "fast"
    assert cogs("run", sources / "a", sources / "b é", *options) is None
    return out
