"""Crashes, odd clocks, exhausted resources and faulty robots, without ROS."""

import sqlite3
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import count
from random import Random

import cv2
import numpy as np
import pytest
import torch
from msgspec.structs import replace as changed

from cogs_agent.agent import Agent
from cogs_agent.submaps.submap import Submap
from cogs_core.errors import InputError
from cogs_core.geometry.lens import Lens
from cogs_core.settings import Refinement, Settings
from cogs_core.wire.gaussian_codec import encode_gaussians
from cogs_core.wire.messages import KeyframeMessage, SubmapMessage, decode, encode
from cogs_server.map.components import anchors_of, read_components, read_scene, read_tracks
from cogs_server.map.store import Store
from cogs_server.pose_graph import keyframe_graph as adjustment
from cogs_server.refinement.refiner import Refiner
from cogs_server.server import Server
from cogs_tools.simulator import room_camera, route
from faults.fuzzing import forged_message
from simulated import CPU, FRAMES, LENS, ate_cm, drive, frames, of_kind, room, sent


def serve(store, *outboxes, steps=40):
    server = Server(store, Settings(refinement=Refinement(steps=steps)), CPU)
    for outbox in outboxes:
        for data in outbox:
            server.receive(data)
    server.merge()
    return server


def assert_one_true_map(store, most_cm=0.3):
    (component,) = read_components(store)
    assert anchors_of(store, component) == component.keyframes
    assert ate_cm(store, component) < most_cm


def test_a_server_that_dies_at_any_commit_carries_on(tmp_path, monkeypatch):
    """Each life ends inside its third transaction, so every kind of commit is cut short once."""
    waiting, transaction, steps = sent(0, start=25) + sent(1, start=25), Store.transaction, 0

    for life in count():
        with closing(Store(tmp_path / "map.sqlite", write=True)) as store:
            commits, dies_at = count(), 2 + life % 5

            def mortal(store, commits=commits, dies_at=dies_at):
                with transaction(store):
                    yield
                    if next(commits) == dies_at:
                        raise KeyboardInterrupt

            monkeypatch.setattr(Store, "transaction", contextmanager(mortal))
            try:
                server = Server(store, Settings(refinement=Refinement(steps=40)), CPU)
                while waiting:
                    server.receive(waiting[0])
                    waiting.pop(0)
                server.merge()
                while server.refine():
                    steps += 1
                    if steps % 5 == 0 or not server.steps_left:
                        server.commit()
            except KeyboardInterrupt:
                continue
            assert life > 5
            assert 40 < steps < 80
            assert set(store.progress().values()) == {1}
            return assert_one_true_map(store)
    return None


def test_a_restart_leaves_just_the_refinement_that_was_not_committed(store):
    server = serve(store, sent(0), steps=100)
    assert all(server.refine() for _ in range(30))
    server.commit()
    assert serve(store, steps=100).steps_left == 70


def test_a_killed_agents_last_keyframes_are_mapped_and_its_next_segment_joined(store):
    agent = Agent("0-0", LENS, Settings(), CPU)
    for number, frame in enumerate(frames(0)[:22]):
        agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
    assert not of_kind(SubmapMessage, agent.outbox)
    serve(store, agent.outbox, sent(0, start=23))
    assert_one_true_map(store)
    scene = read_scene(store, read_components(store)[0], CPU)[0]
    assert scene.draw(np.eye(4), LENS.pinhole).alpha.mean() > 0.9


def test_a_robot_that_is_switched_on_in_a_stored_map_is_localised_at_little_cost(store):
    server = serve(store, sent(0), sent(1), steps=100)
    while server.refine():
        pass
    server.commit()
    server = serve(store, drive("1-new", [(45, frames(1)[45])]), steps=100)
    assert_one_true_map(store)
    assert 0 < server.steps_left < 70


@pytest.mark.parametrize(
    "stamp_of",
    [lambda n: 5.0, lambda n: n // 2 / 15, lambda n: n / 30 - 1e6 * (n > 20) + 1e9 * (n > 35)],
    ids=["frozen", "repeating", "jumping"],
)
def test_odd_stamps_cost_no_frame_and_are_reported(store, tmp_path, stamp_of):
    odd = [(n, replace(frame, stamp=stamp_of(n))) for n, frame in enumerate(frames(1))]
    report = serve(store, sent(0), drive("1-0", odd)).export(tmp_path)
    assert_one_true_map(store)
    assert report.tracked["1-0"] >= FRAMES - 1
    assert "1-0: stamps repeat or go back" in report.problems[-1]


def test_a_looping_bag_is_mapped_once(store, tmp_path):
    once = serve(store, sent(0)).export(tmp_path).gaussians
    with closing(Store(tmp_path / "looped.sqlite", write=True)) as looped:
        report = serve(looped, drive("0-0", enumerate(2 * frames(0)))).export(tmp_path)
    assert (report.components, report.segments, report.tracked) == ([["0-0"]], 2, {"0-0": 100})
    assert report.gaussians < 1.3 * once


def test_another_resolution_begins_a_segment_that_is_joined(store):
    agent, larger = Agent("0-0", LENS, Settings(), CPU), room_camera(320, 200)
    for number, frame in enumerate(frames(0)):
        if number == 25:
            agent.change_lens(Lens.of(larger))
        if number >= 25:
            frame = room(0).render_frame(larger, route(0, FRAMES)[number], frame.stamp)
        agent.track(number, frame)
    agent.finish()
    assert serve(store, agent.outbox).refine()
    assert_one_true_map(store)
    assert len(read_tracks(store, read_components(store)[0])) == 2


def test_without_room_an_agent_tracks_on_and_then_maps_again(store):
    agent, sizes = Agent("0-0", LENS, Settings(), CPU), []
    for number, frame in enumerate(frames(0)):
        agent.may_map = not 20 <= number < 27
        assert agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
        sizes.append(len(agent.outbox))
    agent.finish()
    assert sizes[20] == sizes[26] < sizes[28]
    serve(store, agent.outbox)
    assert_one_true_map(store)


def test_a_full_disk_leaves_the_store_whole_and_work_goes_on_after_it(store):
    server = serve(store, sent(0))
    store._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        list(map(server.receive, sent(1)))
    assert_one_true_map(store)
    store._db.execute("PRAGMA max_page_count = 100000")
    list(map(server.receive, sent(1)))
    server.merge()
    assert_one_true_map(store)
    assert server.bytes_received["1-0"] == sum(map(len, sent(1)))


def fail_once(monkeypatch, owner, name, error, call=3):
    original, calls = getattr(owner, name), count()

    def failing(*arguments):
        if next(calls) == call:
            raise error
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)


def test_a_gpu_that_runs_out_of_memory_hands_over_to_the_cpu(store, tmp_path, monkeypatch, caplog):
    fail_once(monkeypatch, Submap, "optimise", torch.OutOfMemoryError)
    fail_once(monkeypatch, Refiner, "step", torch.OutOfMemoryError)
    agent = Agent("0-0", LENS, Settings(), torch.device("cpu", 0))  # which is not `CPU`
    for number, frame in enumerate(frames(0)):
        agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
    agent.finish()
    server = serve(store, agent.outbox)
    server.merge(final=True)
    while server.refine():
        pass
    assert "ran out of memory" in server.export(tmp_path).problems[0]
    assert caplog.text.count("ran out of memory") == 2
    assert set(store.progress().values()) == {1}
    assert_one_true_map(store)


def picture(suffix, *shape, dtype=np.uint8):
    return cv2.imencode(suffix, np.ones(shape, dtype))[1].tobytes()


FORGERIES = {
    "pose is not valid": {"segment_from_camera": [0, 0, 0, 0, 0, 0, 0]},
    "damaged": {"segment_from_camera": [np.nan, 0, 0, 0, 0, 0, 1]},
    "is not valid": {"segment_from_camera": [1e12, 0, 0, 0, 0, 0, 1]},
    "do not fit": {"color": picture(".jpg", 4000, 4000, 3)},
    "fit its calibration": {"depth": picture(".png", 180, 240)},
    "no camera's": {"lens": replace(LENS, pinhole=replace(LENS.raw, fx=np.inf))},
    "mask": {"lens": replace(LENS, mask=b"none")},
    "out of range": {"depth": cv2.imencode(".png", np.full((180, 240), 60000, "u2"))[1].tobytes()},
}


@pytest.mark.parametrize("cause", FORGERIES)
def test_a_forged_keyframe_is_refused_and_leaves_no_trace(store, cause):
    forgery = changed(of_kind(KeyframeMessage, sent(0))[0], **FORGERIES[cause])
    with pytest.raises(InputError, match=cause):
        Server(store, Settings(), CPU).receive(encode(forgery))
    assert (store.keyframes(), store.traffic()) == ({}, {})


def test_a_robot_cannot_speak_for_another(store):
    with pytest.raises(InputError, match="another robot"):
        Server(store, Settings(), CPU).receive(sent(0)[0], "1-0")


def test_a_wild_submap_spoils_neither_speed_nor_colours(store):
    giants = encode_gaussians(np.full((5000, 14), 3, np.float32))
    forged = [
        changed(
            each, parts=[changed(part, gaussians=giants, exposure=[9.9] * 6) for part in each.parts]
        )
        if isinstance(each, SubmapMessage)
        else each
        for each in map(decode, sent(0))
    ]
    serve(store, map(encode, forged))
    scene = read_scene(store, read_components(store)[0], CPU)[0]
    assert (scene.gaussians[:, 3:6].max() < 0, scene.exposures.abs().max() < 0.5) == (True, True)


def test_what_passes_the_checks_cannot_spoil_the_other_robots(store, tmp_path):
    server, rng = serve(store, sent(0)), Random(0)
    for data in 3 * sent(2, seed=1, end=25):
        with suppress(InputError):
            server.receive(forged_message(forged_message(data, rng), rng))
    list(map(server.receive, sent(1)))
    server.merge(final=True)
    assert all(server.refine() for _ in range(20))
    assert server.export(tmp_path).components[0] == ["0-0", "1-0"]
    assert len(store.keyframes()) > len(of_kind(KeyframeMessage, sent(0) + sent(1)))


def test_a_robot_that_breaks_the_solver_is_set_aside(store, monkeypatch):
    def odometry(a, b, sound=adjustment.odometry):
        return sound(a, b) if a.robot != "2-1" else None

    monkeypatch.setattr(adjustment, "odometry", odometry)
    server = serve(store, sent(0), sent(2, seed=1, end=25), sent(1))
    assert_one_true_map(store)
    assert server.problems()[0].startswith("2-1: some keyframes could not be placed")
