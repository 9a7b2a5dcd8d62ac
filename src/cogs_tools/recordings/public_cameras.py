"""The cameras of public data sets that come without a calibration file."""

import re
from pathlib import Path

import numpy as np
from pydantic import BaseModel, PositiveFloat

from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.settings import read_yaml
from cogs_tools.recordings.calibration import Calibration
from cogs_tools.recordings.reader import DepthCamera

_TUM = {
    "1": Camera(640, 480, 517.3, 516.5, 318.6, 255.3),
    "2": Camera(640, 480, 520.9, 521.0, 325.1, 249.7),
    "3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}
_BY_SIZE = {
    (1200, 680): ("Replica", Camera(1200, 680, 600, 600, 599.5, 339.5)),
    (512, 512): ("AriaMultiagent", Camera(512, 512, 280, 280, 255.5, 255.5)),
}
# 7-Scenes gives no extrinsics; these are the Kinect calibration commonly used with it.
SEVEN_SCENES_COLOR_FROM_DEPTH = poses.from_twist(
    np.array([0.0081616, -0.0078932, -0.0027088, -0.0255589, 0.0001011, 0.0020318])
)


class _ReplicaCamera(BaseModel):
    w: int
    h: int
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    scale: PositiveFloat


class _ReplicaFile(BaseModel):
    camera: _ReplicaCamera


def tum(path: Path) -> Calibration | None:
    """TUM names each sequence after its camera."""
    found = re.search(r"freiburg([123])|\bfr([123])", path.name.lower().replace("_", " "))
    if found is None:
        return None
    number = found[1] or found[2]
    return Calibration(f"TUM's freiburg{number} camera, by the name", Lens.of(_TUM[number]))


def replica(folder: Path, width: int, height: int) -> Calibration | None:
    name, camera = _BY_SIZE.get((width, height), (None, None))
    for file in (each / "cam_params.json" for each in [folder, *folder.parents[:2]]):
        if file.is_file():
            c = read_yaml(file, _ReplicaFile, "Restore it, or add a camera.yaml.").camera
            return Calibration(
                str(file), Lens.of(Camera(c.w, c.h, c.fx, c.fy, c.cx, c.cy)), c.scale
            )
    return Calibration(f"{name}'s camera, by the size", Lens.of(camera)) if camera else None


def seven_scenes() -> Calibration:
    color, depth = (Lens.of(Camera(640, 480, focal, focal, 320, 240)) for focal in (525, 585))
    return Calibration(
        "7-Scenes' Kinect", color, None, DepthCamera(depth, SEVEN_SCENES_COLOR_FROM_DEPTH)
    )
