"""What publishing reads and sends. test/ros has the same over real topics."""

import numpy as np
import pytest

from cogs_core.optimisation.images import render_view
from cogs_server.map.components import read_scene
from cogs_server.ros import paged_rendering
from cogs_server.ros.change_log import PAGE_BYTES, ChangeLog
from cogs_server.ros.cloud_sampler import CloudSampler
from cogs_server.ros.paged_rendering import render_paged
from simulated import CPU, LENS
from synthetic_map import SyntheticMap, shift


def changes(log, store, frame_from_world=None):
    since = log.revision
    log.record(store.index(frame_from_world), [])
    page = log.page(since)
    assert page.revision == log.revision
    ids = [[each.id for each in listed] for listed in (page.keyframes, page.anchors)]
    return *ids, page.removed_keyframes, page.removed_blocks


def test_4_million_gaussians_come_in_bounded_pages_and_a_change_costs_only_itself():
    store, log = SyntheticMap(1000, 4000), ChangeLog()
    log.record(store.index(), [])
    pages = [log.page(0)]
    while pages[-1].revision < log.revision:
        pages.append(log.page(pages[-1].revision))
    assert max(len(page.anchors) for page in pages) * 4000 * 56 <= PAGE_BYTES
    for part in "keyframes", "anchors":
        assert [each.id for page in pages for each in getattr(page, part)] == list(store.poses)

    revision = log.revision
    assert (changes(log, store), log.revision, store.reads) == (([], [], [], []), revision, [])
    new, store.versions[7], store.poses[9] = store.add(), 1, shift(x=9.01)
    del store.versions[3], store.versions[4], store.poses[4]
    assert changes(log, store) == ([9, new], [7, new], [4], [3, 4])
    assert store.reads == [7, new]


def test_small_moves_add_up_and_a_moved_frame_moves_no_keyframe():
    store, log = SyntheticMap(3, 10), ChangeLog()
    changes(log, store)
    for metres, moved in (6e-5, []), (12e-5, [2]):
        store.poses[2] = shift(x=2, z=metres)
        assert changes(log, store)[0] == moved
    revision = log.revision
    assert changes(log, store, shift(z=1)) == ([], [], [], [])
    assert (log.revision, log.components[0].frame_from_world[2, 3]) == (revision + 1, 1)


def test_a_block_larger_than_a_page_goes_alone():
    store, log = SyntheticMap(2, PAGE_BYTES // 50), ChangeLog()
    log.record(store.index(), [])
    assert [each.id for each in log.page(log.page(0).revision).anchors] == [1]


def test_the_cloud_is_uniform_and_reads_only_changed_blocks():
    store, sampler = SyntheticMap(20, 500), CloudSampler(1000)
    sampler.sample(store, store.index()[0])
    new, store.versions[5], store.poses[1] = store.add(), 1, shift(x=1, z=10)
    (component,), store.reads = store.index(), []
    points = sampler.sample(store, component)
    assert (len(points), store.reads) == (1000, [5, new])
    assert set(np.bincount(np.rint(points[:, 0]).astype(int))[1:]) == {47, 48}
    assert (points[points[:, 0] < 1.5, 2] > 10).all()


@pytest.mark.parametrize("slab", [10**6, 700])
def test_a_render_reads_only_blocks_in_view_and_equals_that_of_the_whole_map(slab, monkeypatch):
    monkeypatch.setattr(paged_rendering, "SLAB_GAUSSIANS", slab)
    store = SyntheticMap(40, 500)
    store.poses |= {1: shift(x=20, z=0.4), 2: shift(x=20, z=3), 3: shift(x=20, z=-4)}
    (component,), store.reads = store.index(shift(z=1)), []
    color, depth = render_paged(store, component, shift(x=20, z=1), LENS)
    assert set(store.reads) == {1, 2, *range(17, 24)}
    scene, _ = read_scene(store, component.published.component, CPU)
    whole_color, whole_depth = render_view(scene, shift(x=20), LENS)
    np.testing.assert_allclose(color, whole_color, atol=1)
    np.testing.assert_allclose(depth, whole_depth, atol=0.01)
    assert not render_paged(store, component, shift(z=50), LENS)[1].any()
