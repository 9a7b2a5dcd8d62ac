"""A stored map's components keep their numbers and frames, in a live server too."""

import shutil

import numpy as np
import pytest

from cogs_core.geometry import poses
from cogs_core.settings import Refinement, Settings
from cogs_server.export.report import Report
from cogs_server.map.components import numbered_components, read_components
from cogs_server.map.frame_tree import FrameTree
from cogs_server.ros.map_session import MapSession
from cogs_tools.api import load
from simulated import CPU, ate_cm, sent

SETTINGS = Settings(refinement=Refinement(steps=20))
# Two that never meet, of which the later has more keyframes, and one that ties them.
FIRST, SECOND, BRIDGE = {"robot": 2, "start": 8, "end": 30}, {"robot": 0, "end": 35}, {"robot": 1}
ELSEWHERE = {"robot": 0, "seed": 1}


def serve(folder, *batches):
    """Do what the server's node does, and return the poses in `map` by keyframe id."""
    map_session = MapSession(folder, SETTINGS, CPU)
    frame_tree = FrameTree.restore("map", map_session.store)
    for batch in batches:
        for data in (data for robot in batch for data in sent(**robot)):
            map_session.server.receive(data)
        map_session.server.merge()
        while map_session.server.refine():
            pass
        map_session.server.commit()
        main, *_ = frame_tree.arrange(read_components(map_session.store))
        frame_tree.save(map_session.store)
    assert numbered_components(map_session.store)[0][0].id == main.component.id
    assert ate_cm(map_session.store, main.component) < 0.3
    map_session.close()
    keyframes = main.component.keyframes
    return dict(zip((each.id for each in keyframes), main.poses_of(keyframes), strict=True))


def assert_still(before, after):
    metres, radians = poses.distance_and_angle(np.array(before), np.array(after))
    assert (metres.max() < 0.005, np.degrees(radians.max()) < 0.2) == (True, True)


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monday")
    published = serve(folder, [FIRST, SECOND])
    assert Report.read(folder).components == [["0-0"], ["2-0"]]
    return folder, published


def test_a_join_keeps_the_frame_of_the_lower_number_and_not_of_the_older(monday, tmp_path):
    (folder, published), tuesday = monday, shutil.copytree(monday[0], tmp_path / "map")
    again = serve(tuesday, [BRIDGE])
    assert Report.read(tuesday).components == [["0-0", "1-0", "2-0"]]
    assert_still(load(folder).trajectory("0-0")[1], load(tuesday).trajectory("0-0")[1])
    assert_still(list(published.values()), [again[key] for key in published])
    origin = load(folder).component.id
    np.testing.assert_allclose(again[origin], published[origin], atol=1e-9)


def test_a_much_larger_newcomer_takes_neither_the_map_frame_nor_a_number(tmp_path):
    published = serve(tmp_path, [{"robot": 2, "start": 8, "end": 10}])
    again = serve(tmp_path, [ELSEWHERE])
    assert Report.read(tmp_path).components == [["2-0"], ["0-1"]]
    assert len(load(tmp_path, component=1).keyframes) > 2 * len(published) + 5
    assert_still(list(published.values()), [again[key] for key in published])


def test_a_new_map_saves_as_component_0_what_it_showed_as_map(tmp_path):
    serve(tmp_path, [FIRST], [SECOND])
    assert Report.read(tmp_path).components == [["2-0"], ["0-0"]]
    assert len(load(tmp_path).keyframes) < len(load(tmp_path, component=1).keyframes)
