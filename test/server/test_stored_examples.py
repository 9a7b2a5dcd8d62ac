"""Results that each store format wrote. Every release must open them all, so they never change."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

import simulated
from cogs_agent.uplink.outbox import Outbox
from cogs_server.export.report import Report
from cogs_server.map.components import read_components
from cogs_server.map.frame_tree import FrameTree
from cogs_server.map.store import Store
from cogs_server.map.store.migrations import FORMAT
from cogs_server.ros.map_session import MapSession
from cogs_tools.api import Settings, load, refine, run
from cogs_tools.recordings.tables import read_trajectory
from cogs_tools.simulator import room_camera, route, write_recording
from cogs_tools.staging import refine_fully
from damage import flip_bit

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=range(1, FORMAT + 1))
def example(request, tmp_path):
    return shutil.copytree(STORED / f"format-{request.param}", tmp_path / "example")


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
    assert {each.name for each in example.iterdir()} == {"map.sqlite", "report.json", "rover.txt"}


def test_it_is_refined_and_extended_and_forgets_nothing(example, tmp_path):
    before, settings = Report.read(example), Settings(refinement={"steps": 10})
    after = refine(example, settings)
    for key in "keyframes", "frames", "tracked", "bytes_sent", "sources", "holdout":
        assert getattr(after, key) == getattr(before, key)
    write_recording(tmp_path / "new", simulated.room(0), room_camera(112, 84), route(0, 60)[40:])
    assert run([tmp_path / "new"], example, settings, extend=example).components == [
        ["new", "rover"]
    ]


def test_an_interrupted_migration_leaves_the_old_format(tmp_path, monkeypatch):
    path = shutil.copytree(STORED / "format-1", tmp_path / "example") / "map.sqlite"
    before = path.read_bytes()

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cogs_server.map.store.migrations._replace_origin_note", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Store(path, write=True)
    assert path.read_bytes() == before


def test_a_store_that_names_a_keyframe_as_origin_keeps_that_ones_odometry_frame(tmp_path):
    path = shutil.copy(STORED / "format-2/map.sqlite", tmp_path / "map.sqlite")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO notes VALUES ('origin', '3')")
        odometry = '["odom",[1,2,3,0,0,0,1],true,[0,0,1],true]'
        db.execute("UPDATE keyframes SET grounding = ? WHERE id = 3", [odometry])
    with closing(Store(path)) as store:
        (published,) = FrameTree.restore("map", store).arrange(read_components(store))
        (pose,) = published.poses_of([store.keyframes()[3]])
    np.testing.assert_allclose(pose[:3, 3], [1, 2, 3], atol=1e-6)


def deliver(path, folder):
    """Return the backlog that an outbox had, and what it found damaged."""
    session = MapSession(folder, Settings(refinement={"steps": 60}), simulated.CPU)
    with closing(Outbox(path, 10**6)) as outbox:
        backlog = outbox.backlog
        for data in iter(outbox.fetch, None):
            session.receive(data, "rover")
            outbox.confirm(data)
        assert outbox.backlog == 0
    session.server.merge(final=True)
    refine_fully(session.server)
    session.close()
    result = load(folder)
    assert result.anchors == result.keyframes
    for _, pose, frame in result.keyframe_images():
        assert cv2.PSNR(result.render(pose)[0], frame.color) > 22
    return backlog, outbox.damaged


@pytest.fixture
def old_outbox(tmp_path):
    """Release 0.2.0 wrote it, and no server has stored any of its messages."""
    return shutil.copy(STORED / "outbox-1/rover.sqlite", tmp_path / "rover.sqlite")


def test_the_backlog_of_an_outbox_is_delivered_and_mapped(old_outbox, tmp_path):
    backlog, damaged = deliver(old_outbox, tmp_path)
    report = Report.read(tmp_path)
    assert (report.bytes_sent, report.tracked) == ({"rover": backlog}, {"rover": 16})
    assert (report.problems, damaged) == ([], [])


@pytest.mark.parametrize("kind", ["keyframe", "submap"])
def test_a_backlog_is_mapped_without_its_damaged_message(old_outbox, tmp_path, kind):
    flip_bit(old_outbox, "contents", "data", f"instr(data, CAST('{kind}' AS BLOB))", byte=2000)
    _, (item,) = deliver(old_outbox, tmp_path)
    assert item.startswith(f"{kind} message")
