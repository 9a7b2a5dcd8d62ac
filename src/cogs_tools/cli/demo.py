"""`cogs demo`: two simulated robots map a living room."""

import logging
from contextlib import closing
from pathlib import Path

import torch

from cogs_core.devices import set_up_device
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.images import render_view
from cogs_core.settings import Settings
from cogs_server.export.folder import RESULT, STORE, refuse_to_overwrite
from cogs_server.map.components import numbered_components, read_scene
from cogs_server.map.store import Store
from cogs_tools.evaluation import Scores, evaluate
from cogs_tools.render import write_picture
from cogs_tools.run import run
from cogs_tools.simulator import FRAME_RATE, OVERVIEW, Room, room_camera, route, write_recording

log = logging.getLogger(__name__)

PICTURE, _RECORDINGS = "map.png", "recordings"
_ROBOTS = "robot_a", "robot_b"
_FRAMES, _SIZE, _PICTURE_SIZE = 90, (480, 360), (1000, 600)
_ROS_RATE = 0.25  # two cores can carry five nodes at this speed


def demo(out: Path, settings: Settings, overwrite: bool = False, ros: bool = False) -> Scores:
    """Simulate, map and score, and leave a picture of the map in `out`."""
    if not overwrite:
        refuse_to_overwrite(out, (*RESULT, PICTURE, _RECORDINGS))
    log.info("Simulating two robots in a living room")
    room, sources = Room(), [out / _RECORDINGS / robot for robot in _ROBOTS]
    for index, source in enumerate(sources):
        write_recording(source, room, room_camera(*_SIZE), route(index, _FRAMES))
    if ros:
        from cogs_tools.ros.replay import replay  # needs ROS

        replay(dict(zip(_ROBOTS, sources, strict=True)), out, settings.device, _ROS_RATE)
        device = set_up_device(settings.device)
    else:
        device = torch.device(run(sources, out, settings, holdout=10, overwrite=overwrite).device)

    with closing(Store(out / STORE)) as store:
        component, (track, *_) = numbered_components(store)[0]
        scene, _ = read_scene(store, component, device)
    # The map has a frame of its own, so the viewpoint is taken relative to a robot's first frame.
    first = route(_ROBOTS.index(track.robot), _FRAMES)[round(track.stamps[0] * FRAME_RATE)]
    viewpoint = track.world_from_cameras[0] @ poses.invert(first) @ OVERVIEW
    lens = Lens.of(room_camera(*_PICTURE_SIZE))
    write_picture(out / PICTURE, render_view(scene, viewpoint, lens)[0])
    return evaluate(out, device, sources)
