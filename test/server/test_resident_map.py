"""The server's work follows the change, and its memory is bounded."""

from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cogs_core.geometry import poses
from cogs_core.optimisation.images import render_view
from cogs_core.settings import Refinement, Settings, Submaps
from cogs_core.wire.messages import KeyframeMessage, decode
from cogs_server.loop_closure import global_registration, merger, verifier
from cogs_server.map import working_set
from cogs_server.map.components import read_components, read_scene
from cogs_server.map.records import Constraint
from cogs_server.map.resident import Changes, Map
from cogs_server.map.splits import find_realignments
from cogs_server.map.store import Store
from cogs_server.pose_graph import estimator
from cogs_server.pose_graph.solver import GraphSolver
from cogs_server.server import Server
from simulated import CPU, LENS, ate_cm, drive, frames, sent

SETTINGS = Settings(refinement=Refinement(steps=300))


def deliver(server, messages):
    for data in messages:
        server.receive(data)
    server.merge()
    return server


def keyframes_of(robot, **options):
    return [data for data in sent(robot, **options) if isinstance(decode(data), KeyframeMessage)]


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def test_a_growing_map_is_solved_incrementally_and_as_well_as_in_batch(store, monkeypatch):
    first, *rest = keyframes_of(0)
    server = deliver(Server(store, SETTINGS, CPU), [first])
    batches = count_calls(monkeypatch, GraphSolver, "adjust")
    for data in rest:
        deliver(server, [data])
    (incremental,) = read_components(store)
    assert (len(incremental.keyframes), batches) == (1 + len(rest), [])
    server.back_end.settle()
    (batch,) = read_components(store)
    assert len(batches) == 1
    found, wanted = (each.poses_of(each.keyframes) for each in (incremental, batch))
    np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_robots_that_arrive_keyframe_by_keyframe_are_joined(store):
    server = Server(store, SETTINGS, CPU)
    for data in sorted(keyframes_of(0) + keyframes_of(1), key=lambda each: decode(each).frame):
        deliver(server, [data])
    (component,) = read_components(store)
    assert ate_cm(store, component) < 0.2


def test_a_loop_that_bent_the_map_is_undone_when_its_full_window_rejects_it(store, monkeypatch):
    messages = keyframes_of(0)
    monkeypatch.setattr(merger, "REACH", 2)
    monkeypatch.setattr(estimator, "measure_edges", lambda *_: [])  # as in a bare corridor
    server = deliver(Server(store, SETTINGS, CPU), messages[:3])
    monkeypatch.setattr(
        verifier.MultiViewVerifier, "count_views", lambda *_: len(store.keyframes())
    )
    monkeypatch.setattr(
        verifier.MultiViewVerifier, "rejects", lambda *_: len(store.keyframes()) > 11
    )
    first, bent = (decode(messages[i]).segment_from_camera for i in (0, 9))
    tracked = poses.invert(poses.from_tum(np.array(first))) @ poses.from_tum(np.array(bent))
    false = Constraint(
        "loop", 10, 1, tracked @ poses.from_twist(np.array([0, 0, 0, 0.4, 0, 0])), 1e8 * np.eye(6)
    )
    monkeypatch.setattr(
        GraphSolver,
        "solve_submaps",
        lambda _, __, loops, rough: (rough, {(c.source, c.target) for c in loops}),
    )
    errors = []
    for count, data in enumerate(messages[3:12], 4):
        server.back_end.find_loops = lambda *_, count=count: [false] * (count == 10)
        deliver(server, [data])
        if count >= 10:
            errors.append(poses.distance_and_angle(server.map.estimates[10].solved, tracked)[0])
    assert errors[0] > 0.3 > 0.01 > errors[-1]


def test_a_restart_verifies_nothing_again(store, monkeypatch):
    """The robots of the second room are apart, so global registration has tried them all."""
    first, *rest = keyframes_of(1, seed=1)
    deliver(Server(store, SETTINGS, CPU), sent(0) + sent(1) + sent(0, seed=1) + [first])
    calls = [
        count_calls(monkeypatch, each, "verify_windows") for each in (verifier, global_registration)
    ]
    deliver(Server(store, SETTINGS, CPU), rest[:1])
    assert len(store.estimates()) == len(store.keyframes())
    robots = [{k.robot for k in given[0] + given[1]} for each in calls for given in each]
    assert all("1-1" in each for each in robots)


def test_a_submap_writes_only_its_surroundings_and_keeps_the_optimiser(store, monkeypatch):
    messages = drive("0-0", enumerate(frames(0)), Settings(submaps=Submaps(keyframes=2)))
    last = max(i for i, data in enumerate(messages) if hasattr(decode(data), "parts"))
    server = deliver(Server(store, SETTINGS, CPU), messages[:last])
    assert all(server.refine() for _ in range(20))
    server.commit()
    (job,) = server._jobs.values()
    before, steps = store.block_versions(), job.working.optimiser._gaussians.counts.sum()
    reads = count_calls(monkeypatch, Store, "block")
    deliver(server, messages[last:])
    after, own = store.block_versions(), len(decode(messages[last]).parts)
    assert len(reads) == own
    assert own <= sum(version != before.get(key) for key, version in after.items()) < len(after)
    assert job.working.optimiser._gaussians.counts.sum() == steps > 0


def refined_psnr(path):
    """Return the mean keyframe PSNR, and the largest share of the map that was in memory."""
    with closing(Store(path, write=True)) as store:
        server, most = deliver(Server(store, SETTINGS, CPU), sent(0) + sent(1) + sent(2)), 0
        while server.refine():
            most = max(most, *(len(job.working.scene.gaussians) for job in server._jobs.values()))
        server.commit()
        assert set(store.progress().values()) == {1}
        scene, anchors = read_scene(store, *read_components(store), CPU)
        shots = zip(anchors, scene.world_from_anchors, scene.exposures, strict=True)
        scores = [
            cv2.PSNR(render_view(scene, pose, LENS, exposure)[0], store.images(each.id).color)
            for each, pose, exposure in shots
        ]
    return np.mean(scores), most, len(scene.gaussians)


def test_a_map_that_exceeds_the_budget_is_refined_in_windows(tmp_path, monkeypatch):
    whole, unpaged, gaussians = refined_psnr(tmp_path / "whole.sqlite")
    monkeypatch.setattr(working_set, "BUDGET", int(0.8 * gaussians))
    monkeypatch.setattr(working_set, "NEIGHBOURHOOD", int(0.6 * gaussians))
    paged, most, _ = refined_psnr(tmp_path / "paged.sqlite")
    assert most < 0.9 * unpaged
    assert paged > whole - 1.6  # in so small a room, views reach beyond their neighbourhoods


def test_changes_that_cannot_be_stored_are_not_adopted(store):
    map_ = deliver(Server(store, SETTINGS, CPU), sent(0, end=20)).map

    def blocks():
        raise OSError
        yield

    with pytest.raises(OSError):  # noqa: PT011
        map_.apply(Changes(progress={1: 0.5}, blocks=blocks()))
    assert map_.progress == Map(store).progress
    assert map_.progress[1] == 0


def test_a_segment_that_is_merged_again_elsewhere_is_noticed(store):
    map_ = deliver(Server(store, SETTINGS, CPU), keyframes_of(0) + keyframes_of(1)).map
    keyframes, before = map_.keyframes(), map_.estimates

    def shifted(robots):
        shift = poses.from_twist(np.array([0, 0, 0, 2, 0, 0]))
        moved = {k: e for k, e in before.items() if keyframes[k].robot in robots}
        return {k: replace(e, solved=shift @ e.solved) for k, e in moved.items()}

    assert find_realignments(map_.loops(), keyframes, before, shifted({"0-0", "1-0"})) == {}
    (parts,) = find_realignments(map_.loops(), keyframes, before, shifted({"1-0"})).values()
    assert [{each.robot for each in part} for part in parts] == [{"0-0"}, {"1-0"}]
