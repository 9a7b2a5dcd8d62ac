from dataclasses import replace

import cv2
import numpy as np
import pytest

from cogs_agent.agent import Agent
from cogs_agent.odometry.odom_frame import AuxiliaryReadings
from cogs_core.errors import InputError
from cogs_core.gaussians import MEAN
from cogs_core.geometry import poses
from cogs_core.geometry.poses import BODY_FROM_OPTICAL
from cogs_core.settings import Settings, Tracking
from cogs_core.wire.gaussian_codec import decode_gaussians
from cogs_core.wire.messages import KeyframeMessage, SubmapMessage
from cogs_tools.simulator import route
from simulated import CAMERA, CPU, FRAMES, LENS, frames, of_kind

TRUTH = route(0, FRAMES)
MOUNT = poses.from_twist(np.array([0, 0.2, 0, 0.3, 0.1, 0.5])) @ BODY_FROM_OPTICAL


def follow(steps, settings=None):
    """Return the agent and its estimates, for (frame, readings) pairs."""
    agent, estimates = Agent("r", LENS, settings or Settings(), CPU), []
    for number, (frame, readings) in enumerate(steps):
        agent.track(number, replace(frame, stamp=number / 30), readings=readings)
        estimates.append(agent.odometry.estimate() if agent.odometry.is_current else None)
    agent.finish()
    return agent, estimates


def segments(agent):
    return len({message.segment for message in of_kind(KeyframeMessage, agent.outbox)})


def test_the_base_starts_at_the_origin_and_moves_as_it_really_does():
    _, estimates = follow((frame, AuxiliaryReadings(MOUNT)) for frame in frames(0))
    bases = TRUTH @ poses.invert(MOUNT)
    found = np.array([each.odom_from_base for each in estimates])
    np.testing.assert_allclose(found, poses.invert(bases[0]) @ bases, atol=0.005)
    velocity = 30 * poses.to_twist(poses.invert(bases[-2]) @ bases[-1])
    np.testing.assert_allclose(estimates[-1].velocity, velocity, atol=0.03)
    for each in estimates:
        assert np.linalg.eigvalsh([each.pose_covariance, each.velocity_covariance]).min() > 0
    assert np.trace(estimates[-1].pose_covariance) > np.trace(estimates[1].pose_covariance)


def test_gravity_makes_the_odometry_frame_level():
    _, (estimate,) = follow(
        [(frames(0)[0], AuxiliaryReadings(MOUNT, gravity_up=9.8 * TRUTH[0, 2, :3]))]
    )
    np.testing.assert_allclose((estimate.odom_from_base @ MOUNT)[2, :3], TRUTH[0, 2, :3], atol=1e-9)


def test_odometry_does_not_jump_at_a_new_segment_but_its_covariance_grows():
    agent, estimates = follow(
        (frame, AuxiliaryReadings()) for frame in frames(0)[:15] + frames(1, 1)[:15]
    )
    assert segments(agent) == 2
    assert estimates[15] is None
    path = np.array([each.odom_from_base for each in estimates if each])
    assert poses.distance_and_angle(path[:-1], path[1:])[0].max() < 0.08
    assert np.trace(estimates[-1].pose_covariance) > 100 * np.trace(estimates[14].pose_covariance)


def test_wheel_odometry_guides_steps_that_are_too_long_to_track(monkeypatch):
    numbers = [0, 1, 12, 13, 24, 25, 36]
    # Feature matching fails, as on plain walls.
    monkeypatch.setattr("cogs_agent.odometry.tracker.estimate_pose", lambda *_: None)
    alone, _ = follow((frames(0)[i], AuxiliaryReadings(MOUNT)) for i in numbers)
    assert segments(alone) > 1
    slip = poses.from_twist(np.array([0, 0.01, 0, 0.02, 0, 0]))
    wheels = [TRUTH[i] @ np.linalg.matrix_power(slip, k) for k, i in enumerate(numbers)]
    steps = [
        (frames(0)[i], AuxiliaryReadings(MOUNT, pose))
        for i, pose in zip(numbers, wheels, strict=True)
    ]
    agent, estimates = follow(steps)
    assert segments(agent) == 1
    np.testing.assert_allclose(estimates[-1].odom_from_base @ MOUNT, TRUTH[36], atol=0.01)


def test_wheel_odometry_bridges_a_run_of_blank_frames():
    seen = frames(0)[:]
    seen[10:40] = [replace(f, color=0 * f.color, depth=0 * f.depth) for f in seen[10:40]]
    _, estimates = follow(
        (f, AuxiliaryReadings(MOUNT, pose)) for f, pose in zip(seen, TRUTH, strict=True)
    )
    found = np.array([each.odom_from_base @ MOUNT for each in estimates])
    np.testing.assert_allclose(found, TRUTH, atol=0.005)


def test_spinning_wheels_make_keyframes_for_the_server_to_correct_them_by():
    wheels = [poses.from_parts(np.eye(3), np.array([0.02 * i, 0, 0])) @ TRUTH[0] for i in range(30)]
    agent, estimates = follow((frames(0)[0], AuxiliaryReadings(MOUNT, pose)) for pose in wheels)
    assert [each.frame for each in of_kind(KeyframeMessage, agent.outbox)] == [0, 13, 26]
    np.testing.assert_allclose(estimates[-1].odom_from_base @ MOUNT, TRUTH[0], atol=0.005)


def test_a_mask_keeps_the_chassis_out_of_tracking_and_the_map(tmp_path):
    hidden = np.zeros((CAMERA.height, CAMERA.width), bool)
    hidden[100:] = True
    cv2.imwrite(tmp_path / "mask.png", 255 * (~hidden).astype(np.uint8))
    chassis = frames(1)[0].color
    steps = [
        (
            replace(
                f,
                color=np.where(hidden[..., None], chassis, f.color),
                depth=np.where(hidden, np.float32(0.4), f.depth),
            ),
            AuxiliaryReadings(),
        )
        for f in frames(0)[:20]
    ]
    agent, estimates = follow(steps, Settings(tracking=Tracking(mask=str(tmp_path / "mask.png"))))
    moved = poses.invert(BODY_FROM_OPTICAL) @ estimates[-1].odom_from_base @ BODY_FROM_OPTICAL
    np.testing.assert_allclose(moved, poses.invert(TRUTH[0]) @ TRUTH[19], atol=0.01)
    np.testing.assert_array_equal(of_kind(KeyframeMessage, agent.outbox)[0].lens.visible, ~hidden)
    parts = [part for submap in of_kind(SubmapMessage, agent.outbox) for part in submap.parts]
    means = np.concatenate([decode_gaussians(part.gaussians)[:, MEAN] for part in parts])
    assert CAMERA.project(means)[1].max() < 103


def test_a_mask_of_another_size_is_refused(tmp_path):
    cv2.imwrite(tmp_path / "mask.png", np.ones((64, 64), np.uint8))
    with pytest.raises(InputError, match="240x180"):
        Agent("r", LENS, Settings(tracking=Tracking(mask=str(tmp_path / "mask.png"))), CPU)
