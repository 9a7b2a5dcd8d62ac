"""Camera calibration files as ROS writes them."""

import math
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from cogs_core import poses
from cogs_core.camera import Camera
from cogs_core.lens import Lens
from cogs_core.settings import read_yaml
from cogs_tools.recordings.reader import DepthCamera


class _Matrix(BaseModel):
    data: list[FiniteFloat]


class _Camera(BaseModel):
    image_width: int
    image_height: int
    camera_matrix: _Matrix
    distortion_model: Literal["plumb_bob", "rational_polynomial", ""] = "plumb_bob"
    distortion_coefficients: _Matrix = _Matrix(data=[])

    @model_validator(mode="after")
    def _is_a_camera(self) -> Self:
        matrix = self.camera_matrix.data
        if len(matrix) != 9 or min(matrix[0], matrix[4]) <= 1 or matrix[6:] != [0, 0, 1]:
            raise ValueError("camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1], in pixels")
        if len(self.distortion_coefficients.data) not in (0, 4, 5, 8):
            raise ValueError("there must be 4, 5 or 8 distortion_coefficients")
        return self

    def lens(self) -> Lens:
        matrix = np.reshape(self.camera_matrix.data, (3, 3))
        camera = Camera.from_matrix(self.image_width, self.image_height, matrix)
        return Lens.of(camera, tuple(self.distortion_coefficients.data))


class _DepthCamera(_Camera):
    color_from_depth: list[FiniteFloat] = Field(min_length=7, max_length=7)

    @model_validator(mode="after")
    def _is_a_pose(self) -> Self:
        if abs(math.hypot(*self.color_from_depth[3:]) - 1) > 0.01:
            raise ValueError("color_from_depth must be [tx, ty, tz, qx, qy, qz, qw]")
        return self


class _File(_Camera):
    depth_scale: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    depth_camera: _DepthCamera | None = None


class Calibration(NamedTuple):
    origin: str  # in words
    lens: Lens
    depth_scale: float | None = None
    depth_camera: DepthCamera | None = None


def read_calibration(path: Path) -> Calibration:
    remedy = "Give the colour camera's calibration there, in the ROS format (docs/recordings.md)."
    file, depth_camera = read_yaml(path, _File, remedy), None
    if depth := file.depth_camera:
        depth_camera = DepthCamera(depth.lens(), poses.from_tum(np.array(depth.color_from_depth)))
    return Calibration(str(path), file.lens(), file.depth_scale, depth_camera)
