import numpy as np
import pytest

from cogs_core.geometry import poses
from cogs_core.settings import Refinement, Settings
from cogs_core.wire.messages import KeyframeMessage, decode
from cogs_server.map.components import (
    anchors_of,
    numbered_components,
    read_components,
    read_scene,
    read_tracks,
)
from cogs_server.server import Server
from simulated import CPU, FRAMES, ate_cm, drive, frames, sent


def serve(store, *outboxes, **refinement):
    server = Server(store, Settings(refinement=Refinement(**refinement)), CPU)
    deliver(server, *outboxes)
    return server


def deliver(server, *outboxes):
    for outbox in outboxes:
        for data in outbox:
            server.receive(data)
    server.merge()


def refine(server, steps):
    assert all(server.refine() for _ in range(steps))


def robots(store):
    return sorted(component.robots for component in read_components(store))


def offsets(store):
    """Return what refinement has added to each keyframe's pose."""
    return {key: poses.invert(p.solved) @ p.refined for key, p in store.estimates().items()}


@pytest.mark.parametrize("seed", [0, 1])
def test_three_robots_merge_whatever_the_order_and_repeats(store, seed):
    everything = sent(0) + sent(1) + sent(2)
    order = np.random.default_rng(seed).permutation(2 * len(everything)) % len(everything)
    server = serve(store)
    for batch in np.array_split(order, 6):
        deliver(server, [everything[i] for i in batch])
    (component,) = read_components(store)
    assert sum(len(track.stamps) for track in read_tracks(store, component)) == 3 * FRAMES
    assert anchors_of(store, component) == component.keyframes
    assert ate_cm(store, component) < 0.2


def test_keyframes_alone_are_enough_to_join(store):
    server = serve(store, [d for d in sent(0) + sent(1) if isinstance(decode(d), KeyframeMessage)])
    assert robots(store) == [["0-0", "1-0"]]
    assert not server.refine()


def test_a_robot_joins_in_the_middle_of_refinement(store):
    server = serve(store, sent(0), steps=200)
    refine(server, 100)
    server.commit()
    before = offsets(store)
    deliver(server, sent(1))

    assert robots(store) == [["0-0", "1-0"]]
    assert max(abs(offset - np.eye(4)).max() for offset in before.values()) > 1e-7
    for key, offset in before.items():
        np.testing.assert_allclose(offsets(store)[key], offset, atol=1e-9)
    assert 150 < server.steps_left < 200
    refine(server, server.steps_left)
    assert not server.refine()
    server.commit()
    assert ate_cm(store, read_components(store)[0]) < 0.2


def test_a_merge_with_nothing_new_lets_refinement_go_on(store):
    server = serve(store, sent(0), steps=30)
    refine(server, 10)
    deliver(server, sent(0))
    assert server.steps_left == 20


def test_refinement_goes_on_while_keyframes_join_it_to_an_older_robot(store):
    keyframes = [data for data in sent(1) if isinstance(decode(data), KeyframeMessage)]
    server = serve(store, keyframes[:2], sent(0), steps=60)
    refine(server, 30)
    deliver(server, keyframes[2:4])
    assert server.steps_left == 30
    refine(server, 20)
    deliver(server, sent(1))
    assert max(abs(offset - np.eye(4)).max() for offset in offsets(store).values()) > 1e-9
    (component,) = read_components(store)
    assert ate_cm(store, component) < 0.2


def test_a_later_robot_ties_two_that_never_met(store):
    server = serve(store, sent(0, end=35), sent(2, start=8, end=30))
    assert robots(store) == [["0-0"], ["2-0"]]
    deliver(server, sent(1))
    (component,) = read_components(store)
    assert ate_cm(store, component) < 0.2


def test_robots_in_different_rooms_are_never_joined(store):
    serve(store, sent(0), sent(1), sent(0, seed=1), sent(1, seed=1))
    assert robots(store) == [["0-0", "1-0"], ["0-1", "1-1"]]


def test_robots_that_face_away_from_each_other_are_never_joined(store):
    serve(store, sent(0, start=8, end=20), sent(1, start=8, end=20))
    assert robots(store) == [["0-0"], ["1-0"]]


def test_a_parked_robot_is_not_the_largest_component(store):
    serve(store, drive("2-parked", enumerate(frames(2, 1)[:1] * 60)), sent(0))
    assert [component.robots for component, _ in numbered_components(store)] == [
        ["0-0"],
        ["2-parked"],
    ]


def test_surfaces_that_two_robots_saw_are_mapped_once(store):
    server = serve(store, sent(0))
    alone = len(read_scene(store, read_components(store)[0], CPU)[0].gaussians)
    deliver(server, drive("0-twin", enumerate(frames(0))))
    (component,) = read_components(store)
    assert len(read_scene(store, component, CPU)[0].gaussians) < 1.3 * alone


@pytest.mark.parametrize(("mode", "moves"), [("pd", True), ("world", True), ("map-only", False)])
def test_only_map_only_leaves_the_poses_alone(store, mode, moves):
    server = serve(store, sent(0), mode=mode, steps=20)
    refine(server, 20)
    server.commit()
    assert (
        max(abs(offset - np.eye(4)).max() for offset in offsets(store).values()) > 1e-9
    ) == moves


def test_poses_stay_rigid_over_many_commits(store):
    server = serve(store, sent(0, start=25), sent(1, start=25), steps=100)
    while server.refine():
        server.commit()
    rotations = np.array([each.refined[:3, :3] for each in store.estimates().values()])
    np.testing.assert_allclose(rotations @ rotations.mT - np.eye(3), 0, atol=1e-12)
