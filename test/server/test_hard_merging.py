"""Merging with loops that are noisy, false or missing, and rooms that look alike."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.optimisation.images import render_view
from cogs_core.registration.pyramid import Pyramid
from cogs_core.settings import Graph, Refinement, Settings, Submaps
from cogs_core.wire.messages import RefutationMessage, SubmapMessage, decode
from cogs_server.fusion.plane_sweep import guess_depth
from cogs_server.loop_closure.multi_view import verify_windows
from cogs_server.map.components import read_components, read_scene, read_tracks
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import by_segment
from cogs_server.server import Server
from cogs_tools.simulator import look_at, route
from simulated import (
    CAMERA,
    CPU,
    FRAMES,
    LENS,
    ate_cm,
    drive,
    filmed,
    frames,
    room,
    sent,
    unaligned,
)

TABLE = np.array([0, 0.55, 0.2])


def merge(store, *outboxes, change_loops=None, **settings):
    server = Server(store, Settings(**settings), CPU)
    if change_loops:
        find = server.back_end.find_loops
        server.back_end.find_loops = lambda *given: change_loops(find(*given))
    return deliver(server, *outboxes)


def deliver(server, *outboxes):
    for outbox in outboxes:
        for data in outbox:
            server.receive(data)
    server.merge()
    return server


def noisy(loops):
    twists = np.random.default_rng(0).normal(size=(len(loops), 6)) * np.repeat([0.05, 0.058], 3)
    return [
        replace(loop, target_from_source=loop.target_from_source @ poses.from_twist(twist))
        for loop, twist in zip(loops, twists, strict=True)
    ]


@pytest.mark.parametrize(("adjusted", "least", "most"), [(True, 0, 0.2), (False, 0.5, 20)])
def test_keyframe_adjustment_takes_out_the_noise_of_loops(store, adjusted, least, most):
    merge(store, sent(0), sent(1), change_loops=noisy, graph=Graph(adjust_keyframes=adjusted))
    (component,) = read_components(store)
    assert least < ate_cm(store, component) < most


@pytest.mark.parametrize("alike", [False, True], ids=["at random", "all agreeing"])
def test_false_loops_change_nothing(store, alike):
    """Those that agree are the majority."""
    shift = poses.from_twist(np.array([0, 0.3, 0, 0.8, 0, 0]))

    def falsify(loops):
        keyframes, rng = store.keyframes(), np.random.default_rng(0)
        for index in range(len(loops)):
            if (index % 3 > 0) == alike:
                frame = keyframes[loops[index].target].segment_from_camera
                error = (
                    poses.invert(frame) @ shift @ frame
                    if alike
                    else poses.from_twist(rng.normal(0, 0.6, 6))
                )
                loops[index] = replace(
                    loops[index], target_from_source=error @ loops[index].target_from_source
                )
        return loops

    merge(store, sent(0), sent(1), change_loops=falsify)
    (component,) = read_components(store)
    assert ate_cm(store, component) < 0.2


@cache
def twin():
    """A robot on route 0 backwards, in a room with the same sofa but other walls to the west."""
    stream = []
    for index, pose in enumerate(route(0, FRAMES)[::-1]):
        same, other = frames(0)[-1 - index], frames(0, 1)[-1 - index]
        v, u = np.indices(same.depth.shape)
        west = poses.transform(pose, CAMERA.unproject(u, v, same.depth))[..., 0] < -1.2
        color = np.where(west[..., None], other.color, same.color)
        stream.append(replace(same, stamp=index / 30, color=color))
    return drive("0-twin", enumerate(stream), Settings(submaps=Submaps(keyframes=3)))


def test_a_join_at_a_look_alike_is_undone_when_the_rooms_turn_out_to_differ(store):
    server = merge(store, sent(0), twin()[:3])
    assert len(read_components(store)) == 1
    deliver(server, twin())
    assert sorted(each.robots for each in read_components(store)) == [["0-0"], ["0-twin"]]
    assert all(ate_cm(store, each) < 0.2 for each in read_components(store) if "0-0" in each.robots)


def refined_psnr(server, store):
    """Finish refinement, and return each robot's mean PSNR on its keyframes."""
    while server.refine():
        pass
    server.commit()
    scores = defaultdict(list)
    for component in read_components(store):
        scene, anchors = read_scene(store, component, CPU)
        for each, pose, exposure in zip(
            anchors, scene.world_from_anchors, scene.exposures, strict=True
        ):
            color, _ = render_view(scene, pose, LENS, exposure)
            scores[each.robot].append(cv2.PSNR(color, store.images(each.id).color))
    return {robot: np.mean(each) for robot, each in scores.items()}


def test_undoing_a_join_restores_both_maps(store):
    """The look-alike's submap comes first, so the other robot gives up Gaussians to it."""
    keyframes = [data for data in sent(0) if not isinstance(decode(data), SubmapMessage)]
    server = merge(store, keyframes, twin()[:4], refinement=Refinement(steps=120))
    deliver(server, sent(0))
    assert len(read_components(store)) == 1
    for step in range(60):
        server.refine()
        if step == 30:  # so that some refinement is stored, and some is not
            server.commit()
    psnr = refined_psnr(deliver(server, twin()), store)
    assert len(read_components(store)) == 2
    assert psnr["0-0"] > 31
    assert psnr["0-twin"] > 29


def arc(start, end, height):
    angles = np.radians(np.linspace(start, end, 16))
    around = np.column_stack([1.5 * np.sin(angles), -1.2 * np.cos(angles), np.full(16, height)])
    return look_at(around + TABLE * [1, 1, 0], TABLE)


def film(name, path, seed=0):
    stream = [room(seed).render_frame(CAMERA, pose, i / 30) for i, pose in enumerate(path)]
    return drive(name, enumerate(stream))


@pytest.mark.parametrize(
    "other", [arc(65, 100, 1.3), arc(-10, 25, 0.3)], ids=["opposite", "near the floor"]
)
def test_global_registration_joins_robots_that_share_no_features(store, other):
    first = arc(-100, -65, 1.4)
    merge(store, film("a", first), film("b", other), change_loops=lambda _: [])
    (component,) = read_components(store)
    a, b = (track.world_from_cameras[0] for track in read_tracks(store, component))
    assert poses.distance_and_angle(first[0] @ poses.invert(a) @ b, other[0])[0] < 0.02


def test_global_registration_does_not_join_the_same_furniture_in_another_room(store):
    merge(store, film("a", arc(-30, 10, 1.4)), film("b", arc(-10, 30, 1.4), seed=2))
    assert len(read_components(store)) == 2


def test_a_match_in_one_plane_is_neither_accepted_nor_rejected(store):
    down = look_at([(-1.2 + 0.02 * i, -0.8, 1.3) for i in range(12)], (-1, -0.75, 0))
    merge(store, film("a", down), film("b", down), change_loops=lambda _: [])
    (pyramids := PyramidCache(store)).know(store.keyframes())
    verification = verify_windows(
        *map(tuple, by_segment(store.keyframes().values()).values()), np.eye(4), pyramids
    )
    assert verification.patches.matching > 30
    assert not verification.is_accepted
    assert not verification.is_rejected


def test_a_parked_robot_is_found_in_the_map(store):
    parked = [(45, frames(1)[45])]
    merge(store, sent(0), drive("1-parked", parked))
    (component,) = read_components(store)
    assert ate_cm(store, component) < 0.2


def test_the_segment_after_lost_tracking_is_joined_and_each_state_is_reported(store, tmp_path):
    blind = [replace(f, color=0 * f.color, depth=0 * f.depth) for f in frames(0)[:6]]
    stream = frames(0)[20:] + blind + frames(1)
    stream = [replace(frame, stamp=i / 30) for i, frame in enumerate(stream)]
    merge(store, drive("r", enumerate(stream))).export(tmp_path)
    lines = (tmp_path / "states/r.txt").read_text().splitlines()[1:]
    states = [line.split(maxsplit=1)[1] for line in lines]
    assert states == 30 * ["tracked 0 0"] + 6 * ["lost - -"] + 50 * ["tracked 1 0"]


def test_a_passer_by_leaves_no_trace_and_keeps_no_robot_out(store):
    outboxes = [drive(f"{robot}-0", enumerate(filmed(robot, passer_by=True))) for robot in (0, 1)]
    server = merge(store, *outboxes, refinement=Refinement(steps=150))
    while server.refine():
        pass
    server.commit()
    (component,) = read_components(store)
    scene, track = read_scene(store, component, CPU)[0], read_tracks(store, component)[0]
    assert ate_cm(store, component) < 0.5
    for number in range(15, 35, 3):
        empty, crossed = frames(0)[number], filmed(0, passer_by=True)[number]
        color, depth = render_view(scene, track.world_from_cameras[number], LENS)
        assert np.mean(crossed.depth < 0.8 * empty.depth) > 0.15
        assert np.mean((depth > 0) & (depth < 0.8 * empty.depth)) < 0.01
        assert cv2.PSNR(color, empty.color) > cv2.PSNR(crossed.color, empty.color) + 4


def test_one_poster_on_a_blank_wall_joins_no_robots(store):
    painting = np.full((180, 400, 3), 140, np.uint8)
    painting[50:130, 150:250] = frames(0)[45].color[20:100, 70:170]
    depth = np.full((180, 240), 1.5, np.float32)
    stream = [Frame(i / 30, painting[:, 20 + 4 * i : 260 + 4 * i].copy(), depth) for i in range(32)]
    merge(store, drive("a", enumerate(stream)), drive("b", enumerate(stream[3:])))
    assert len(store.constraints("loop")) >= 3
    assert len(read_components(store)) == 2


def test_what_moved_is_found_when_the_neighbour_views_come_later(store):
    for data in drive("0-0", enumerate(filmed(0, passer_by=True)[22:])):
        store.add(decode(data), data)
    keyframes, pyramids = store.keyframes(), PyramidCache(store)
    pyramids.know({1: keyframes[1]})
    alone = pyramids.full(keyframes[1]).coverage
    pyramids.know(keyframes)
    assert pyramids.full(keyframes[1]).coverage < alone - 0.15


def test_the_plane_sweep_finds_depth_beyond_the_sensors_range():
    path = look_at([(-1.5, -1.2 + 0.25 * i, 1.3) for i in range(5)], (2.5, 0, 1.0))
    true = [room(0).render_frame(CAMERA, pose) for pose in path]
    levels = [
        Pyramid.of(replace(f, depth=f.depth * (f.depth < 2.6)), CAMERA).levels[0] for f in true
    ]
    neighbours = [(levels[i], poses.invert(path[i]) @ path[2]) for i in (0, 1, 3, 4)]
    far = true[2].depth > 3.3
    errors = [
        np.median(abs(guess_depth(levels[2], w) / true[2].depth - 1)[far]) for w in (neighbours, [])
    ]
    assert errors[0] < 0.06 < 0.25 < errors[1]


@pytest.mark.parametrize(("scale", "joined"), [(1.01, True), (1.04, False), (0.5, False)])
def test_a_robot_with_the_wrong_depth_unit_is_kept_apart_and_named(store, scale, joined):
    stream = [replace(each, depth=each.depth * np.float32(scale)) for each in frames(1)]
    server = merge(store, sent(0), drive("1-0", enumerate(stream)))
    assert len(read_components(store)) == (1 if joined else 2)
    assert ate_cm(store, read_components(store)[0]) < (1.5 if joined else 0.1)
    assert server.problems() == Server(store, Settings(), CPU).problems()
    said = re.findall(r"(\d)-0 measures the scene ([\d.]+) times", "".join(server.problems()))
    found = [float(ratio) ** (1 if robot == "1" else -1) for robot, ratio in said]
    assert found == pytest.approx([] if joined else [scale], rel=0.01)


def test_robots_of_different_scales_are_not_joined_through_a_third(store):
    def outbox(scale):
        stream = [replace(each, depth=each.depth * np.float32(scale)) for each in frames(0)[25:]]
        return drive(f"times {scale}", enumerate(stream))

    merge(store, *map(outbox, (1.0, 1.02, 1.04)))
    assert not any({"times 1.0", "times 1.04"} <= set(c.robots) for c in read_components(store))


def test_what_a_robot_sent_before_its_calibration_was_refuted_leaves_the_map(store):
    stream = [unaligned(each, 1.1, 0) for each in frames(0)[::-1]]
    outbox = drive("bad", ((i, replace(each, stamp=i / 10)) for i, each in enumerate(stream)))
    refutation = [data for data in outbox if isinstance(decode(data), RefutationMessage)]
    server = merge(store, sent(0), (data for data in outbox if data not in refutation))
    assert len(read_components(store)) == 1
    deliver(server, refutation)
    assert [each.robots for each in read_components(store)] == [["0-0"], ["bad"]]
    (problem,) = Server(store, Settings(), CPU).problems()
    assert problem.startswith("bad: ")
    assert "not aligned" in problem
