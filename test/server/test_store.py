import sqlite3
from contextlib import closing

import numpy as np
import pytest

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.wire.messages import decode
from cogs_server.map.components import read_components, read_tracks
from cogs_server.map.records import PoseEstimate
from cogs_server.map.store import Store
from damage import erase_root_page
from simulated import sent


def fill(store):
    for data in sent(0):
        store.add(decode(data), data)
    return store.keyframes()


def test_a_failed_transaction_leaves_nothing(store):
    fill(store)

    def fail_halfway():
        with store.transaction():
            store.set_estimates({1: PoseEstimate(1, np.eye(4), np.eye(4))})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert store.estimates() == {}


def test_a_block_has_a_new_version_only_when_it_has_changed(store):
    keyframes, before = fill(store), store.block_versions()
    assert before.keys() == keyframes.keys()
    block = store.block(keyframes[2])
    store.set_block(keyframes[2], None, block)
    assert store.block_versions() == before
    block.gaussians[-1, -1] += 0.01
    store.set_block(keyframes[2], None, block)
    assert [key for key, now in store.block_versions().items() if now != before[key]] == [2]


def test_opening_and_listing_the_blocks_reads_none_of_them(store, tmp_path):
    fill(store)
    erase_root_page(tmp_path / "map.sqlite", "gaussians")
    with closing(Store(tmp_path / "map.sqlite")) as reader:
        assert reader.block_versions().keys() == reader.keyframes().keys()
        with pytest.raises(InputError, match="damaged"):
            reader.block(reader.keyframes()[1])


def test_frames_follow_the_keyframes_around_them(store):
    keyframes = fill(store)

    def positions(lift_of):
        moved = {key: each.segment_from_camera.copy() for key, each in keyframes.items()}
        for key, pose in moved.items():
            pose[:3, 3] += lift_of(keyframes[key].frame)
        store.set_estimates({key: PoseEstimate(1, pose, pose) for key, pose in moved.items()})
        (track,) = read_tracks(store, read_components(store)[0])
        return poses.to_tum(track.world_from_cameras)[:, :3]

    lifts = positions(lambda frame: 0.01 * frame) - positions(lambda frame: 0)
    last = max(each.frame for each in keyframes.values())
    np.testing.assert_allclose(lifts.T - 0.01 * np.arange(len(lifts)).clip(max=last), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"), [("user_version=99", "Upgrade"), ("application_id=0", "not a Co-GS map")]
)
def test_a_newer_or_foreign_store_is_refused(store, tmp_path, change, message):
    with closing(sqlite3.connect(tmp_path / "map.sqlite")) as database:
        database.execute(f"PRAGMA {change}")
    with pytest.raises(InputError, match=message):
        Store(tmp_path / "map.sqlite")


def test_opening_a_missing_store_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="Cannot open"):
        Store(tmp_path / "what?.sqlite")
    assert not list(tmp_path.iterdir())
