"""Camera calibration files as ROS writes them."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, model_validator

from cogs_core.camera import Camera
from cogs_core.lens import Lens
from cogs_core.settings import read_yaml


class _Matrix(BaseModel):
    data: list[FiniteFloat]


class _Calibration(BaseModel):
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


def read_calibration(path: Path) -> Lens:
    remedy = "Give the colour camera's calibration there, in the ROS format (docs/recordings.md)."
    file = read_yaml(path, _Calibration, remedy)
    matrix = np.reshape(file.camera_matrix.data, (3, 3))
    camera = Camera.from_matrix(file.image_width, file.image_height, matrix)
    return Lens.of(camera, tuple(file.distortion_coefficients.data))
