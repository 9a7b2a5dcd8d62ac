"""Simulated robots for the tests. Whatever takes a second to make is made once."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import torch

from cogs_agent.agent import Agent
from cogs_core.geometry.lens import Lens
from cogs_core.registration.pyramid import Pyramid
from cogs_core.settings import Settings
from cogs_core.wire.messages import decode
from cogs_server.map.components import read_tracks
from cogs_tools.evaluation.trajectories import joint_error
from cogs_tools.simulator import Flaws, Room, Sensor, room_camera, route

CPU = torch.device("cpu")
CAMERA = room_camera(240, 180)
LENS = Lens.of(CAMERA)
FRAMES = 50

room = cache(Room)


@cache
def frames(robot, seed=0):
    path = route(robot, FRAMES)
    return [room(seed).render_frame(CAMERA, pose, i / 30) for i, pose in enumerate(path)]


@cache
def filmed(robot, **flaws):
    sensor = Sensor(room(0), CAMERA, route(robot, FRAMES), Flaws(noise=True, **flaws))
    return [sensor.capture(number) for number in range(FRAMES)]


def with_focal(factor):
    return replace(CAMERA, fx=factor * CAMERA.fx, fy=factor * CAMERA.fy)


def unaligned(frame, scale, baseline):
    """Give a frame the depth of a camera `baseline` metres aside, at 1 / `scale` of the focal."""
    v, u = np.nonzero(frame.depth)
    column = np.rint(u + baseline * CAMERA.fx / frame.depth[v, u]).astype(int)
    nearness = np.zeros((CAMERA.height, 2 * CAMERA.width), np.float32)
    np.maximum.at(nearness, (v, column), 1 / frame.depth[v, u])
    shrink = cv2.getRotationMatrix2D((CAMERA.cx, CAMERA.cy), 0, 1 / scale)
    nearness = cv2.warpAffine(nearness, shrink, CAMERA.size, flags=cv2.INTER_NEAREST)
    return replace(frame, depth=np.divide(1, nearness, out=nearness, where=nearness > 0))


def pyramid(world_from_camera, seed=0, camera=CAMERA):
    return Pyramid.of(room(seed).render_frame(camera, world_from_camera), camera)


def drive(name, numbered_frames, settings=None, lens=LENS):
    """Return the bytes that an agent sends for some frames."""
    agent = Agent(name, lens, settings or Settings(), CPU)
    for number, frame in numbered_frames:
        agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
    agent.finish()
    return list(agent.outbox)


@cache
def sent(robot, seed=0, start=0, end=FRAMES):
    """Return the bytes of the robot that is named after its route and room."""
    return drive(f"{robot}-{seed}", list(enumerate(frames(robot, seed)))[start:end])


def tracking_ate_cm(stream, truth, lens=LENS):
    """Track, and insist on one unbroken segment. The truth may be of the last frames only."""
    agent = Agent("r", lens, Settings(), CPU)
    found = [agent.track(number, frame) for number, frame in enumerate(stream)]
    assert all(each and each.information is not None for each in found[1:])
    path = np.array([each.segment_from_camera for each in found])
    return joint_error(path[-len(truth) :], truth).ate_cm


def of_kind(kind, outbox):
    return [message for message in map(decode, outbox) if isinstance(message, kind)]


def true_poses(robot_name, frame_numbers):
    return route(int(robot_name[0]), FRAMES)[frame_numbers]


def ate_cm(store, component):
    tracks = read_tracks(store, component)
    truth = np.concatenate([true_poses(track.robot, track.numbers) for track in tracks])
    return joint_error(np.concatenate([track.world_from_cameras for track in tracks]), truth).ate_cm
