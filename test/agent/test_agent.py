import gc
from dataclasses import replace

import numpy as np
import pytest

from cogs_agent.agent import Agent
from cogs_agent.preprocessing.images import clean_depth
from cogs_agent.submaps.mapper import Mapper, Task
from cogs_agent.submaps.submap import Submap
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.settings import Settings, Submaps
from cogs_core.wire.checks import check_message
from cogs_core.wire.gaussian_codec import decode_gaussians
from cogs_core.wire.messages import FramesMessage, KeyframeMessage, SegmentId, SubmapMessage
from cogs_tools.simulator import route
from simulated import (
    CAMERA,
    CPU,
    FRAMES,
    LENS,
    drive,
    filmed,
    frames,
    of_kind,
    room,
    sent,
    with_focal,
)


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


def pan(seconds, stop=0.0):
    """Return the frames of a camera that stands for a while, and then pans by 15 degrees."""
    stamps = np.r_[np.arange(0, stop, 0.5), stop + np.linspace(0, seconds, 31)]
    angles = np.radians(np.interp(stamps, [stop, stop + seconds], [0, 15]))
    views = {
        angle: room(0).render_frame(
            CAMERA, route(0, FRAMES)[0] @ poses.from_twist(angle * np.eye(6)[1])
        )
        for angle in set(angles)
    }
    return [
        replace(views[angle], stamp=float(at)) for angle, at in zip(angles, stamps, strict=True)
    ]


def keyframes_and_submaps(stream):
    outbox = drive("r", enumerate(stream))
    return len(of_kind(KeyframeMessage, outbox)), len(of_kind(SubmapMessage, outbox))


def test_neither_a_stop_nor_a_slow_pan_adds_keyframes():
    assert keyframes_and_submaps(pan(1)) == keyframes_and_submaps(pan(60)) == (3, 1)
    assert keyframes_and_submaps(pan(1, stop=25)) == (3, 2)  # one is sent during the stop


def test_a_parked_camera_sends_its_submap_once():
    agent = Agent("r", LENS, Settings(), CPU)
    for number in range(80):
        agent.track(number, replace(filmed(0)[number % 2], stamp=number / 2))
        agent.send_keyframes()
        agent.map()
    assert len(of_kind(SubmapMessage, agent.outbox)) == 1


def test_keyframes_are_sent_while_mapping_starves():
    agent = Agent("r", LENS, Settings(), CPU)
    for number, frame in enumerate(frames(0)):
        agent.track(number, frame)
        agent.send_keyframes()
    assert not of_kind(SubmapMessage, agent.outbox)
    starved, fed = of_kind(KeyframeMessage, agent.outbox), of_kind(KeyframeMessage, sent(0))
    assert len(starved) >= len(fed) - 1  # the end of the recording may add one
    assert [each.color for each in starved] == [each.color for each in fed[: len(starved)]]


def test_a_starved_mapper_leaves_keyframes_to_the_server():
    outbox = []
    mapper = Mapper(Settings(), CPU, outbox.append)
    for number in range(60):
        mapper.add(
            Task(SegmentId("r", "s", 0), number // 10, number, frames(0)[0], LENS, np.eye(4))
        )
    assert [each.parts[0].keyframe for each in outbox] == list(range(50, 60))
    check_message(outbox[0])
    assert not len(decode_gaussians(outbox[0].parts[0].gaussians))


def test_a_rejected_calibration_stops_mapping_until_it_is_replaced():
    agent = Agent("r", Lens.of(with_focal(1.6)), Settings(), CPU)

    def feed(start):
        for number, frame in enumerate(frames(0), start):
            tracked = agent.track(number, replace(frame, stamp=number / 10))
            agent.send_keyframes()
            agent.map()
        return tracked

    assert feed(0) is None
    assert "focal length" in agent.calibration_fault
    assert of_kind(KeyframeMessage, agent.outbox)[-1].frame < 25
    agent.change_lens(LENS)
    assert feed(FRAMES)
    assert agent.calibration_fault is None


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
        agent.send_keyframes()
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


def test_a_kidnapped_camera_begins_a_new_segment():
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


def test_a_frame_with_its_neighbours_depth_is_tracked_but_is_no_keyframe():
    seen = list(frames(0)[:30])
    for i in range(1, 30, 2):
        seen[i] = replace(seen[i], depth=seen[i - 1].depth, depth_lag=-1 / 30)
    outbox = drive("r", enumerate(seen))
    assert all(frame.located for _, frame in reports(outbox))
    assert {each.frame % 2 for each in of_kind(KeyframeMessage, outbox)} == {0}


def test_cleaning_keeps_edges_and_drops_flying_pixels():
    line = np.array([1, 1, 1.5, 2, 2, 3, 3, np.nan, np.inf, -1, 0.1, 50], np.float32)
    expected = np.tile([1, 1, 0, 2, 2, 3, 3, 0, 0, 0, 0, 0], (4, 1))
    depth = np.tile(line, (4, 1))
    assert np.array_equal(clean_depth(depth, 0.2, 10.0), expected)
    assert np.array_equal(clean_depth(depth.T.copy(), 0.2, 10.0), expected.T)
