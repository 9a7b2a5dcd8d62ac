"""`cogs render`: pictures of the map at the robots' estimated poses, from the store alone."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from cogs_core.arrays import Bytes, Float32
from cogs_core.frame import is_nth
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.threads import parallel_map
from cogs_core.optimisation.images import render_view
from cogs_core.optimisation.scene import Scene
from cogs_core.registration.deskew import Shutter
from cogs_server.export.folder import STORE, is_partly_replaced, refuse_to_overwrite, replacing
from cogs_server.map.components import numbered_components, read_scene
from cogs_server.map.store import Store
from cogs_tools.progress import progress


@dataclass(frozen=True)
class Shot:
    """One picture to take of a scene."""

    robot: str
    stamp: float
    scene: Scene
    world_from_camera: Pose
    lens: Lens
    exposure: Tensor
    shutter: Shutter

    def take(self) -> tuple[Bytes, Float32]:
        return render_view(
            self.scene, self.world_from_camera, self.lens, self.exposure, self.shutter
        )


def plan_shots(store: Store, every: int | None, device: torch.device) -> list[Shot]:
    """List shots at each robot's Nth, 2Nth, ... frames or, without `every`, its keyframes."""
    shots = []
    for component, tracks in numbered_components(store):
        scene, anchors = read_scene(store, component, device)
        exposure_of = dict(zip(anchors, scene.exposures.cpu().numpy(), strict=True))
        for track in tracks:
            taken = [keyframe.frame for keyframe in track.keyframes]
            known = np.array([exposure_of.get(each, np.zeros(6)) for each in track.keyframes])
            exposures = np.column_stack([np.interp(track.numbers, taken, part) for part in known.T])
            lens, velocities = track.keyframes[0].lens, track.velocities()
            readouts = np.interp(track.numbers, taken, [k.lens.readout for k in track.keyframes])
            for i, number in enumerate(track.numbers.tolist()):
                if is_nth(number, every) if every else number in taken:
                    exposure = scene.exposures.new_tensor(exposures[i])
                    stamp, pose = track.stamps[i], track.world_from_cameras[i]
                    shutter = Shutter(velocities[i], readouts[i])
                    shots.append(Shot(track.robot, stamp, scene, pose, lens, exposure, shutter))
    return shots


def render_result(
    result: Path, out: Path, every: int | None, device: torch.device, overwrite: bool = False
) -> int:
    """Write `out/<robot>/<stamp>.png`, and return the number of pictures."""
    with closing(Store(result / STORE)) as store:
        shots = plan_shots(store, every, device)
    if not shots:
        return 0
    names = [f"{shot.robot}/{shot.stamp:.6f}.png" for shot in shots]
    if not (overwrite or is_partly_replaced(out, names)):
        refuse_to_overwrite(out, names)

    def write(index: int) -> None:
        write_picture(staging / names[index], shots[index].take()[0])
        bar.update()

    # Frames may share a stamp, and so a name.
    with (
        replacing(out, list(dict.fromkeys(names))) as staging,
        progress("Rendering", "image", len(shots)) as bar,
    ):
        parallel_map(write, range(len(shots)))
    return len(shots)


def write_picture(path: Path, color: Bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(color, cv2.COLOR_RGB2BGR))[1].tobytes())
