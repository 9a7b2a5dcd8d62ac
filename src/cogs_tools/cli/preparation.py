"""`cogs setup`: fetch the model, and compile the kernels by mapping a small simulated room."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import torch

from cogs_agent.agent import Agent
from cogs_agent.warm_up import load_kernels
from cogs_core.devices import CPU, set_up_device
from cogs_core.frame import Frame
from cogs_core.geometry.lens import Lens
from cogs_core.registration.deskew import Shutter
from cogs_core.ros.rvl import decode_rvl
from cogs_core.settings import Refinement, Settings
from cogs_server.loop_closure.place_recognition import load_model
from cogs_tools.recordings.reader import DepthCamera
from cogs_tools.recordings.registration import register_depth
from cogs_tools.simulator import FRAME_RATE, Room, room_camera, route

log = logging.getLogger(__name__)

_LENS = Lens.of(room_camera(240, 180))
_ROUTE_FRAMES, _FRAMES = 50, 12  # the routes of robots 0 and 1 overlap in their last frames
_REFINEMENT = Refinement(steps=30)


def prepare(settings: Settings, agent_only: bool = False) -> None:
    """Fill the caches of Hugging Face, Numba and, on a GPU, gsplat and Triton."""
    if not agent_only:
        log.info("Loading the model %s", settings.loops.model)
        load_model(settings.loops.model)
    log.info("Compiling the kernels. The first time, this takes about a minute.")
    device, room = set_up_device(settings.device, settings.threads), Room()
    recordings = {f"robot_{robot}": list(_frames(room, robot)) for robot in (0, 1)}
    _compile_inputs(recordings["robot_0"][0])
    for each in {CPU, device}:  # the CPU takes over from a GPU that is full
        load_kernels(each)
        if agent_only:
            _compile_agent(recordings["robot_0"], each)
        else:
            _compile_agent_and_server(recordings, settings, each)


def _frames(room: Room, robot: int) -> Iterator[Frame]:
    for number, pose in enumerate(route(robot, _ROUTE_FRAMES)[-_FRAMES:]):
        frame = room.render_frame(_LENS.raw, pose, number / FRAME_RATE)
        frame.depth[:40, :60] = 0  # a hole for the server's plane sweep
        yield frame


def _compile_inputs(frame: Frame) -> None:
    """Run the kernels that only some cameras need."""
    decode_rvl(np.array([1, 1, 1 << 28], "<u4").view(np.uint8))  # one pixel without depth
    register_depth(frame.depth, DepthCamera(_LENS, np.eye(4)), _LENS)
    Shutter(np.ones(6), readout=0.03).deskew(replace(frame, depth_lag=0.01), _LENS.pinhole)


def _compile_agent(frames: list[Frame], device: torch.device) -> None:
    agent = Agent("robot", _LENS, Settings(), device)
    for number, frame in enumerate(frames):
        agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
    agent.finish()


def _compile_agent_and_server(
    recordings: dict[str, list[Frame]], chosen: Settings, device: torch.device
) -> None:
    from cogs_tools.session import Session  # loads the graph solver, which an agent does without

    # The user's other settings, such as a mask, are for another camera.
    settings = Settings(threads=chosen.threads, loops=chosen.loops, refinement=_REFINEMENT)
    with (
        TemporaryDirectory() as out,
        Session(out, settings.overridden(device=device.type)) as session,
    ):
        for robot, frames in recordings.items():
            session.add_robot(robot, _LENS)
            for frame in frames:
                session.feed(robot, frame)
