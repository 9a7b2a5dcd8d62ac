import gc
from dataclasses import replace

import numpy as np
import pytest

from cogs_agent.agent import Agent
from cogs_agent.depth_cleaning import clean_depth
from cogs_agent.submap import Submap
from cogs_core import poses
from cogs_core.settings import Settings, Submaps
from cogs_core.wire.gaussian_codec import decode_gaussians
from cogs_core.wire.messages import FramesMessage, KeyframeMessage, SubmapMessage
from cogs_tools.simulator import route
from simulated import CPU, FRAMES, LENS, drive, frames, of_kind


def reports(outbox):
    return [
        (message.segment.number, frame)
        for message in of_kind(FramesMessage, outbox)
        for frame in message.frames
    ]


@pytest.mark.parametrize("robot", [0, 1, 2])
def test_tracking_follows_the_true_path(robot):
    agent, truth = Agent("r", LENS, Settings(), CPU), route(robot, FRAMES)
    found = [agent.track(i, frame).segment_from_camera for i, frame in enumerate(frames(robot))]
    metres, radians = poses.distance_and_angle(truth, truth[0] @ np.array(found))
    assert metres.max() < 0.005
    assert np.degrees(radians.max()) < 0.15


def test_a_camera_at_rest_makes_one_keyframe():
    still = [(i, replace(frames(0)[0], stamp=i / 30)) for i in range(20)]
    assert len(of_kind(KeyframeMessage, drive("r", still))) == 1


def test_a_keyframe_is_sent_before_its_submap_closes():
    agent = Agent("r", LENS, Settings(), CPU)
    agent.track(0, frames(0)[0])
    agent.map()
    assert len(of_kind(KeyframeMessage, agent.outbox)) == len(agent.outbox) == 1


def test_held_out_frames_are_tracked_but_never_keyframes():
    agent = Agent("r", LENS, Settings(), CPU)
    assert all(agent.track(i, frame, i % 2 == 0) for i, frame in enumerate(frames(0)))
    agent.finish()
    keyframes = of_kind(KeyframeMessage, agent.outbox)
    assert len(keyframes) > 5
    assert all(keyframe.frame % 2 == 0 for keyframe in keyframes)


@pytest.mark.parametrize("steps", [0, 3])
def test_submaps_hold_every_keyframe_once_and_leave_memory(steps):
    agent = Agent("r", LENS, Settings(submaps=Submaps(keyframes=3, steps_per_keyframe=steps)), CPU)
    for number, frame in enumerate(frames(0)):
        agent.track(number, frame)
        agent.map()
    gc.collect()
    assert sum(type(each) is Submap for each in gc.get_objects()) <= 1
    agent.finish()
    submaps = of_kind(SubmapMessage, agent.outbox)
    parts = [part for submap in submaps for part in submap.parts]
    assert len(submaps) > 2
    assert [part.keyframe for part in parts] == [
        keyframe.number for keyframe in of_kind(KeyframeMessage, agent.outbox)
    ]
    counts = [len(decode_gaussians(part.gaussians)) for part in submaps[0].parts]
    assert 0 < counts[1] < counts[0] / 2  # only what is new is seeded


def test_a_short_dropout_is_reported_and_bridged():
    stream = frames(0)[:20]
    stream[10] = replace(stream[10], color=0 * stream[10].color, depth=0 * stream[10].depth)
    sent = reports(drive("r", enumerate(stream)))
    assert [frame.number for _, frame in sent if not frame.located] == [10]
    assert {segment for segment, _ in sent} == {0}


def test_a_camera_carried_elsewhere_begins_a_new_segment():
    stream = [replace(f, stamp=i / 30) for i, f in enumerate(frames(0)[:10] + frames(1)[:15])]
    located = {
        f.number: segment for segment, f in reports(drive("r", enumerate(stream))) if f.located
    }
    assert all(segment == (number >= 10) for number, segment in located.items())
    assert len(located) > 20


@pytest.mark.parametrize("start", range(26, 36, 2))
def test_another_corner_of_the_room_is_not_taken_for_the_last_one(start):
    agent, truth = Agent("r", LENS, Settings(), CPU), route(0, FRAMES)
    for number in [*range(10), start]:
        tracked = agent.track(number, frames(0)[number])
    moved = poses.invert(truth[0]) @ truth[start]
    assert tracked is None or poses.distance_and_angle(tracked.segment_from_camera, moved)[0] < 0.01


def test_a_dark_start_or_a_depth_dropout_makes_no_keyframe():
    seen = list(frames(0)[:30])
    seen[0] = replace(seen[0], color=seen[0].color // 20)
    for i in range(5, 30, 2):
        seen[i] = replace(seen[i], depth=seen[i].depth * (np.arange(LENS.raw.width) < 35))
    keyframes = of_kind(KeyframeMessage, drive("r", enumerate(seen)))
    assert keyframes[0].frame == 1
    assert {each.segment.number for each in keyframes} == {0}
    assert all(each.frame < 5 or each.frame % 2 == 0 for each in keyframes)


def test_cleaning_keeps_edges_and_drops_what_drifts_between_them():
    line = np.array([1, 1, 1.5, 2, 2, 3, 3, np.nan, np.inf, -1, 0.1, 50], np.float32)
    expected = np.tile([1, 1, 0, 2, 2, 3, 3, 0, 0, 0, 0, 0], (4, 1))
    depth = np.tile(line, (4, 1))
    assert np.array_equal(clean_depth(depth, 0.2, 10.0), expected)
    assert np.array_equal(clean_depth(depth.T.copy(), 0.2, 10.0), expected.T)
