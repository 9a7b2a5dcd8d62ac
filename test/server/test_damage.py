"""Damage to a store is named, and repaired or set aside."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

import simulated
from cogs_core.settings import Refinement, Settings
from cogs_server.export.report import Report
from cogs_server.fusion import submaps
from cogs_server.map.components import anchors_of, read_components
from cogs_server.map.store import Store, Verdict
from cogs_server.map.store.checksums import TABLES, DamagedStoreError
from cogs_server.ros.map_session import MapSession
from cogs_server.server import Server
from cogs_tools.api import load, refine, run
from cogs_tools.simulator import room_camera, route, write_recording
from cogs_tools.staging import refine_fully
from command import cogs
from damage import cut_blob, cut_file, erase_root_page, flip_bit
from simulated import CPU, sent

STORED = Path(__file__).with_name("stored")
SETTINGS = Settings(refinement=Refinement(steps=60))  # as the examples were made
FIRST = "of rover's keyframe at frame 0"
BLOCK = "gaussians", "gaussians", "keyframe = 0"
ITEMS = [
    (f"the Gaussians {FIRST}", BLOCK),
    (f"the images {FIRST}", ("images", "depth", "keyframe = 1")),
    (f"the pose {FIRST}", ("placements", "refined", "keyframe = 1")),
    ("the pose of rover's keyframe", ("placements", "solved", "keyframe = 2")),
]


def example(tmp_path, number=3):
    return shutil.copytree(STORED / f"format-{number}", tmp_path / "map") / "map.sqlite"


def psnr(folder, number=3):
    """Against the images of the undamaged example, at the poses of the same frames."""
    result, whole = load(folder), load(STORED / f"format-{number}")
    pose_at = dict(zip(*result.trajectory("rover"), strict=True))
    return np.mean(
        [
            cv2.PSNR(result.render(pose_at[keyframe.stamp])[0], frame.color)
            for keyframe, _, frame in whole.keyframe_images()
            if keyframe.stamp in pose_at
        ]
    )


def assert_as_good_as_undamaged(folder, number=3):
    assert psnr(folder, number) > psnr(STORED / f"format-{number}", number) - 1


def read_all(folder):
    return list(load(folder).keyframe_images())


def serve(folder, *messages):
    session = MapSession(folder, SETTINGS, CPU)
    for data in messages:
        session.server.receive(data)
    session.server.merge()
    while session.server.refine():
        pass
    session.close()
    return Report.read(folder)


def refine_offline(folder):
    return refine(folder, SETTINGS)


def files(folder):
    found = (each for each in folder.rglob("*") if each.is_file())
    return {each.relative_to(folder): each.read_bytes() for each in found}


@pytest.mark.parametrize(("item", "blob"), ITEMS)
@pytest.mark.parametrize(("harm", "repair"), [(flip_bit, serve), (cut_blob, refine_offline)])
def test_damage_is_named_by_readers_and_repaired_by_writers(tmp_path, item, blob, harm, repair):
    harm(path := example(tmp_path), *blob)
    folder, damaged = path.parent, path.read_bytes()
    message = cogs("export", folder, "colmap", "--out", tmp_path / "colmap")
    assert item in message
    assert f"cogs refine {folder}" in message
    assert path.read_bytes() == damaged

    assert item in repair(folder).problems[0]
    before, after = (load(each).trajectory("rover")[1] for each in (STORED / "format-3", folder))
    np.testing.assert_allclose(after, before, atol=0.01)
    assert_as_good_as_undamaged(folder)
    assert serve(folder).problems == []


@pytest.mark.parametrize("harm", [lambda p: flip_bit(p, *BLOCK, 15), lambda p: cut_file(p, 100)])
def test_extending_a_damaged_map_is_as_good_as_extending_a_whole_one(tmp_path, harm):
    write_recording(tmp_path / "new", simulated.room(0), room_camera(112, 84), route(0, 60)[40:])
    harm(path := example(tmp_path))
    run([tmp_path / "new"], tmp_path / "whole", SETTINGS, extend=STORED / "format-3")
    report = run([tmp_path / "new"], path.parent, SETTINGS, extend=path.parent)
    assert "Damage was found" in report.problems[0]
    assert psnr(path.parent) > psnr(tmp_path / "whole") - 0.5


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("size", [100, 5000])
def test_a_file_that_is_cut_short_is_repaired(tmp_path, number, size):
    cut_file(path := example(tmp_path, number), size)
    assert "Damage was found" in refine_offline(path.parent).problems[0]
    assert_as_good_as_undamaged(path.parent, number)


@pytest.mark.parametrize(
    ("name", "item"),
    [
        ("block_versions", "the structure"),
        ("placements", f"the pose {FIRST}"),
        ("gaussians", f"the Gaussians {FIRST}"),
        ("images", f"the images {FIRST}"),
    ],
)
def test_a_lost_page_is_named_and_repaired(tmp_path, name, item):
    erase_root_page(path := example(tmp_path), name)
    with pytest.raises(DamagedStoreError, match="structure"):
        read_all(path.parent)
    assert item in " ".join(serve(path.parent).problems)
    assert_as_good_as_undamaged(path.parent)


@pytest.mark.parametrize("repair", [serve, refine_offline])
def test_a_result_is_kept_when_its_repair_is_worse(tmp_path, repair):
    folder = example(tmp_path).parent
    whole = refine_offline(folder)
    (folder / "rover.txt").unlink()
    flip_bit(folder / "map.sqlite", "keyframes", "segment_from_camera", "id = 2")
    before, report = files(folder), repair(folder)
    assert report.keyframes == whole.keyframes - 1
    (backup,) = folder.glob("before-repair-*")
    assert str(backup) in report.problems[-1]
    assert files(backup) == before


@pytest.mark.parametrize("size", range(20_001, 180_000, 24_000))
def test_a_server_starts_on_whatever_is_left_of_a_file(tmp_path, size):
    cut_file(path := example(tmp_path), size)
    with closing(MapSession(path.parent, SETTINGS, CPU).store) as store:
        assert "the structure" in store.repairs[0]
        assert store.damaged_rows() == []


def test_a_running_server_repairs_damage_that_it_meets(tmp_path):
    session = MapSession((path := example(tmp_path)).parent, SETTINGS, CPU)
    flip_bit(path, *BLOCK)
    session.server.refine_further()
    with pytest.raises(DamagedStoreError):
        session.server.refine()
    session.repair()
    session.server.merge()
    refine_fully(session.server)
    session.close()
    assert f"the Gaussians {FIRST}" in Report.read(path.parent).problems[0]
    assert_as_good_as_undamaged(path.parent)


def test_a_file_that_is_past_repair_is_left_as_it_is(tmp_path):
    path = example(tmp_path)
    path.write_bytes(path.read_bytes()[:100].ljust(path.stat().st_size, b"\0"))
    before = files(path.parent)
    assert "Restore a backup" in cogs("refine", path.parent)
    assert before.items() <= files(path.parent).items()


@pytest.mark.parametrize(
    ("blob", "byte", "item"),
    [
        (("gaussians", "gaussians", "keyframe = 1"), 27, "the Gaussians"),
        (("keyframes", "depth", "id = 2"), 500, "the images"),
        (("placements", "refined", "keyframe = 2"), 7, "the pose"),
    ],
)
def test_migration_gives_no_checksum_to_what_is_plainly_damaged(tmp_path, blob, byte, item):
    flip_bit(path := example(tmp_path, 2), *blob, byte)
    with pytest.raises(DamagedStoreError, match=item):
        read_all(path.parent)
    assert item in refine_offline(path.parent).problems[0]


def test_migration_finds_a_block_that_ends_in_zeros(tmp_path):
    path = example(tmp_path, 2)
    with closing(sqlite3.connect(path)) as db, db.blobopen("gaussians", "gaussians", 1) as blob:
        blob[-100:] = bytes(100)
    assert "the Gaussians" in refine_offline(path.parent).problems[0]


@pytest.mark.parametrize("table", TABLES)
def test_the_map_goes_on_after_damage_in_any_table(tmp_path, table):
    path = example(tmp_path)
    keyframes = Report.read(path.parent).keyframes
    with closing(Store(path, write=True)) as store:  # the example is too short to have a loop
        store.set_verdicts({(4, 1): Verdict(views=4, is_rejected=True)})
    with closing(sqlite3.connect(path)) as db, db:
        first = f"(SELECT min(rowid) FROM {table})"
        db.execute(f"UPDATE {table} SET checksum = checksum + 1 WHERE rowid = {first}")
    report = serve(path.parent)
    assert "Damage was found" in report.problems[0]
    assert (len(report.components), report.keyframes) == (1, keyframes - (table == "keyframes"))
    assert serve(path.parent).problems == []


def test_a_row_is_checked_when_it_is_read_and_not_before(tmp_path):
    flip_bit(path := example(tmp_path), *BLOCK)
    with closing(Store(path, write=True)) as store:
        first, second, *_ = store.keyframes().values()
        assert len(store.block(second).gaussians)
        with pytest.raises(DamagedStoreError, match=f"the Gaussians {FIRST}"):
            store.block(first)


def break_fusion(monkeypatch, error, even_when_seeding):
    """Make the first keyframe's fusion fail, and return the list of those failures."""
    fuse, faults = submaps.fuse, []

    def faulty(scene, block, view, pose, spacing):
        if np.allclose(pose, np.eye(4), atol=1e-6) and (even_when_seeding or len(block.gaussians)):
            faults.append(pose)
            raise error
        fuse(scene, block, view, pose, spacing)

    monkeypatch.setattr(submaps, "fuse", faulty)
    return faults


@pytest.mark.parametrize("even_when_seeding", [False, True])
def test_a_fault_in_fusion_does_not_recur(tmp_path, monkeypatch, even_when_seeding):
    faults = break_fusion(monkeypatch, IndexError, even_when_seeding)
    (problem,) = serve(tmp_path, *sent(0, end=20)).problems
    assert problem.startswith("Fusing 0-0's keyframe at frame 0 failed")
    with closing(Store(tmp_path / "map.sqlite")) as store:
        (component,) = read_components(store)
        assert anchors_of(store, component) == component.keyframes[even_when_seeding:]
        assert len(store.block(component.keyframes[0]).gaussians)
    faults.clear()
    assert (serve(tmp_path).problems, faults) == ([], [])


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA error: launch failure")])
def test_a_fault_of_the_machine_costs_no_gaussians(tmp_path, monkeypatch, error):
    break_fusion(monkeypatch, error, even_when_seeding=False)
    with closing(MapSession(tmp_path, SETTINGS, CPU).store) as store:
        server = Server(store, SETTINGS, CPU)
        for data in sent(0, end=20):
            server.receive(data)
        before = store.block_versions()
        with pytest.raises(type(error)):
            server.merge()
        assert store.block_versions() == before
