"""`cogs demo`: two simulated robots map a living room."""

import logging
from contextlib import closing
from pathlib import Path

import torch

from cogs_core import poses
from cogs_core.lens import Lens
from cogs_core.settings import Settings
from cogs_server.components import largest_first, read_scene
from cogs_server.result.folder import RESULT, STORE, refuse_to_overwrite
from cogs_server.store import Store
from cogs_tools.render import Shot, write_picture
from cogs_tools.run import run
from cogs_tools.scoring import Scores, evaluate
from cogs_tools.simulator import OVERVIEW, Room, room_camera, route, write_recording

log = logging.getLogger(__name__)

PICTURE, _RECORDINGS = "map.png", "recordings"
_ROBOTS = "robot_a", "robot_b"
_FRAMES, _SIZE, _PICTURE_SIZE = 90, (480, 360), (800, 600)


def demo(out: Path, settings: Settings, overwrite: bool = False) -> Scores:
    """Simulate, map and score, and leave a picture of the map in `out`."""
    if not overwrite:
        refuse_to_overwrite(out, (*RESULT, PICTURE, _RECORDINGS))
    log.info("Simulating two robots in a living room")
    room, sources = Room(), [out / _RECORDINGS / robot for robot in _ROBOTS]
    for index, source in enumerate(sources):
        write_recording(source, room, room_camera(*_SIZE), route(index, _FRAMES))
    device = torch.device(run(sources, out, settings, holdout=10, overwrite=overwrite).device)

    with closing(Store(out / STORE)) as store:
        component, (track, *_) = largest_first(store)[0]
        scene, _ = read_scene(store, component, device)
    # The map has a frame of its own, so the viewpoint is taken relative to a robot's first frame.
    first = route(_ROBOTS.index(track.robot), _FRAMES)[track.numbers[0]]
    viewpoint = track.world_from_cameras[0] @ poses.invert(first) @ OVERVIEW
    lens, neutral = Lens.of(room_camera(*_PICTURE_SIZE)), torch.zeros_like(scene.exposures[0])
    write_picture(out / PICTURE, Shot(track.robot, 0, scene, viewpoint, lens, neutral).take()[0])
    return evaluate(out, device)
