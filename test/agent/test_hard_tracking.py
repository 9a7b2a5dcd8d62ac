"""Tracking through what real cameras and real rooms do."""

from dataclasses import replace

import numpy as np
import pytest

from cogs_agent.agent import Agent
from cogs_agent.odometry.degeneracy import degenerate_directions
from cogs_agent.odometry.odom_frame import AuxiliaryReadings
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.pyramid import Pyramid
from cogs_core.settings import Settings
from cogs_core.wire.messages import KeyframeMessage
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
    tracking_ate_cm,
)

TRUTH = route(0, FRAMES)
DISTORTION = (-0.114, 0.136, 0.0008, 0.0014, -0.044)


def ate_cm(stream, truth=TRUTH, lens=LENS):
    return tracking_ate_cm(stream, truth, lens)


@pytest.mark.parametrize(
    "flaw",
    [{"exposure_time": 0.02}, {"exposure_jump": 2.0}, {"dropouts": True}, {"passer_by": True}],
    ids=str,
)
def test_tracking_holds_through(flaw):
    assert ate_cm(filmed(0, **flaw)) < 0.6


def test_lens_distortion_is_taken_out():
    stream = filmed(0, distortion=DISTORTION)
    assert ate_cm(stream, lens=Lens.of(CAMERA, DISTORTION)) < min(0.5, ate_cm(stream) / 2)


@pytest.mark.parametrize("flaw", [{"depth_delay": 0.02}, {"readout": 0.03}], ids=str)
def test_temporal_calibration_cuts_the_error(flaw, monkeypatch):
    stream, late = filmed(0, **flaw), TRUTH[FRAMES // 2 :]
    learnt = ate_cm(stream, late)
    monkeypatch.setattr(
        "cogs_agent.odometry.temporal_calibration.TemporalCalibration.learn", lambda *_: None
    )
    assert learnt < 0.7 * ate_cm(stream, late)


@pytest.mark.parametrize("readout", [0.0, 0.03])
def test_keyframes_carry_the_readout_time(readout):
    keyframes = of_kind(KeyframeMessage, drive("r", enumerate(filmed(0, readout=readout))))
    assert keyframes[-1].lens.readout == pytest.approx(readout, rel=0.25)


def test_a_stamped_depth_lag_needs_no_calibration(monkeypatch):
    monkeypatch.setattr(
        "cogs_agent.odometry.temporal_calibration.TemporalCalibration.learn", lambda *_: None
    )
    stream = filmed(0, depth_delay=0.02)
    assert ate_cm([replace(frame, depth_lag=0.02) for frame in stream]) < ate_cm(stream) / 2


def test_deskew_gives_the_global_shutter_image_and_roll_undoes_it():
    number, inner = 25, np.s_[10:-10, 10:-10]
    velocity = 15 * poses.to_twist(poses.invert(TRUTH[number - 1]) @ TRUTH[number + 1])
    shutter, instant, recorded = (
        Shutter(velocity, 0.03),
        frames(0)[number],
        filmed(0, readout=0.03)[number],
    )

    def differs(a, b):
        return abs(a.color[inner].astype(int) - b.color[inner]).mean()

    assert differs(shutter.deskew(recorded, CAMERA), instant) < 0.6 * differs(recorded, instant)
    assert differs(shutter.roll(instant, CAMERA), recorded) < 0.6 * differs(recorded, instant)


def test_features_bridge_steps_that_dense_alignment_cannot(monkeypatch):
    numbers = [0, 1, 12, 13, 24, 25, 36]
    stream = [replace(frames(0)[number], stamp=i / 30) for i, number in enumerate(numbers)]
    assert ate_cm(stream, TRUTH[numbers]) < 0.3
    monkeypatch.setattr("cogs_agent.odometry.tracker.estimate_pose", lambda *_: None)
    assert None in map(Agent("r", LENS, Settings(), CPU).track, numbers, stream)


def wall(number, painted):
    """A camera slides along a wall, 1.5 m away, by two pixels a frame. Texture ends at a column."""
    rng = np.random.default_rng(number)
    tiles = np.random.default_rng(0).uniform(40, 220, (18, 60, 1)).repeat(10, 0).repeat(10, 1)
    tiles[:, painted:] = 130
    color = tiles[:, 2 * number : 2 * number + CAMERA.width] + rng.normal(0, 2, (180, 240, 3))
    depth = rng.normal(1.5, 0.003, (180, 240)).astype(np.float32)
    return Frame(number / 30, color.round().astype(np.uint8), depth)


STEP = 2 * 1.5 / CAMERA.fx  # metres a frame along the wall


def test_only_a_blank_wall_is_degenerate():
    assert len(degenerate_directions(Pyramid.of(wall(0, painted=100), CAMERA))) == 0
    assert len(degenerate_directions(Pyramid.of(frames(0)[0], CAMERA))) == 0
    along = degenerate_directions(Pyramid.of(wall(0, painted=0), CAMERA))
    np.testing.assert_allclose(along[:, 2], [0, 0], atol=0.05)


def test_dead_reckoning_along_a_blank_wall_times_out():
    agent = Agent("r", LENS, Settings(), CPU)
    found = [agent.track(number, wall(number, painted=60)) for number in range(60)]
    tracked = [each for each in found if each]
    assert 35 < len(tracked) < 50
    assert found[: len(tracked)] == tracked
    assert tracked[-1].segment_from_camera[0, 3] == pytest.approx(STEP * len(tracked), abs=0.1)


def test_wheel_odometry_keeps_tracking_along_a_blank_wall():
    agent = Agent("r", LENS, Settings(), CPU)
    for number in range(60):
        wheels = poses.from_twist(np.array([0, 0, 0, STEP * number, 0, 0]))
        tracked = agent.track(
            number, wall(number, 0), readings=AuxiliaryReadings(odom_from_camera=wheels)
        )
    np.testing.assert_allclose(tracked.segment_from_camera[:3, 3], wheels[:3, 3], atol=0.02)


def test_a_brief_turn_between_keyframes_adds_a_keyframe():
    turns = np.radians([0, 2, 4, 6, 4, 2, 0, 0])
    path = TRUTH[0] @ poses.from_twist(np.outer(turns, [0, 1, 0, 0, 0, 0]))
    stream = [room(0).render_frame(CAMERA, pose, i / 30) for i, pose in enumerate(path)]
    assert [each.frame for each in of_kind(KeyframeMessage, drive("r", enumerate(stream)))] == [
        0,
        3,
    ]


def test_texture_beyond_a_long_blank_wall_begins_a_new_segment():
    stream = [wall(number, painted=60) for number in range(70)]
    stream += [
        replace(wall(number, painted=600), stamp=(70 + number) / 30) for number in range(100, 110)
    ]
    keyframes = of_kind(KeyframeMessage, drive("r", enumerate(stream)))
    assert {each.segment.number for each in keyframes if each.frame >= 70} == {1}
