"""Camera calibration files as ROS, OpenCV and Open3D write them."""

import json
import math
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import yaml
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.distortion import MODELS
from cogs_core.geometry.lens import Lens
from cogs_core.ros.camera_info import CameraInfo, DepthProjection, camera_of
from cogs_core.settings import validate
from cogs_tools.recordings.reader import DepthCamera

GIVEN = "given as an option"
_REMEDY = "Give the colour camera's calibration in a form of docs/recordings.md."
_OPENCV_HEADER = re.compile(rb"%YAML:1\.\d")  # which is no valid YAML directive


class Calibration(NamedTuple):
    origin: str  # in words
    lens: Lens
    depth_scale: float | None = None
    depth_camera: DepthCamera | None = None


class _Matrix(BaseModel):
    data: list[FiniteFloat]


class _Camera(BaseModel):
    image_width: int
    image_height: int
    camera_matrix: _Matrix
    distortion_model: Literal["plumb_bob", "rational_polynomial", "equidistant", ""] = "plumb_bob"
    distortion_coefficients: _Matrix = _Matrix(data=[])
    fisheye_model: bool = False  # OpenCV's calibration sample marks equidistant lenses so
    projection_matrix: _Matrix = _Matrix(data=[])

    @model_validator(mode="after")
    def _is_a_camera(self) -> Self:
        matrix = self.camera_matrix.data
        if len(matrix) != 9 or min(matrix[0], matrix[4]) <= 1 or matrix[6:] != [0, 0, 1]:
            raise ValueError("camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1], in pixels")
        info = self.info()
        counts = MODELS["equidistant" if info.model == "equidistant" else "plumb_bob"].counts
        if any(info.distortion) and len(info.distortion) not in counts:
            raise ValueError(
                f"there must be {' or '.join(map(str, counts))} distortion_coefficients"
            )
        return self

    def info(self) -> CameraInfo:
        size = self.image_width, self.image_height
        raw = Camera.from_matrix(*size, np.reshape(self.camera_matrix.data, (3, 3)))
        model = "equidistant" if self.fisheye_model else self.distortion_model or "plumb_bob"
        rectified = camera_of(size, self.projection_matrix.data)
        return CameraInfo(raw, tuple(self.distortion_coefficients.data), model, rectified)


class _DepthCamera(_Camera):
    color_from_depth: list[FiniteFloat] = Field(min_length=7, max_length=7)

    @model_validator(mode="after")
    def _is_a_pose(self) -> Self:
        if abs(math.hypot(*self.color_from_depth[3:]) - 1) > 0.01:
            raise ValueError("color_from_depth must be [tx, ty, tz, qx, qy, qz, qw]")
        return self

    def mounted(self) -> DepthCamera:
        return DepthCamera(self.info().lens(), poses.from_tum(np.array(self.color_from_depth)))


class CalibrationFile(_Camera):
    """Fields that are None are taken from the source."""

    rectified: bool | None = None
    depth_projection: DepthProjection | None = None
    depth_scale: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    depth_camera: _DepthCamera | None = None

    def calibration(self, origin: str) -> Calibration:
        lens = self.info().lens(bool(self.rectified), self.depth_projection or "distorted")
        depth_camera = self.depth_camera.mounted() if self.depth_camera else None
        return Calibration(origin, lens, self.depth_scale, depth_camera)

    def replacing(self, own: Calibration | None) -> Calibration:
        """Return this calibration, with its unset depth fields filled in from a folder's own."""
        if own is None:
            return self.calibration(GIVEN)
        depth = self.depth_projection or ("pinhole" if own.lens.pinhole_depth else None)
        new = self.model_copy(update={"depth_projection": depth}).calibration(GIVEN)
        return new._replace(
            depth_scale=new.depth_scale or own.depth_scale,
            depth_camera=new.depth_camera or own.depth_camera,
        )


class _Open3DFile(BaseModel):
    width: int
    height: int
    intrinsic_matrix: list[FiniteFloat] = Field(min_length=9, max_length=9)  # column-major


def _as_mapping(loader: yaml.SafeLoader, node: Any) -> object:
    return loader.construct_mapping(node, deep=True)


class _Loader(yaml.SafeLoader):
    """Reads OpenCV's matrices as the plain mappings that ROS writes."""


yaml.add_constructor("tag:yaml.org,2002:opencv-matrix", _as_mapping, _Loader)


def read_calibration(given: Path | dict[str, Any]) -> CalibrationFile:
    """Read a file, or the keys of one."""
    origin, keys = (str(given), _load(given)) if isinstance(given, Path) else ("calibration", given)
    if isinstance(keys, dict) and "intrinsic_matrix" in keys:
        file = validate(keys, _Open3DFile, origin, _REMEDY)
        matrix = {"data": np.reshape(file.intrinsic_matrix, (3, 3)).T.ravel().tolist()}
        keys = keys | {"image_width": file.width, "image_height": file.height}
        keys["camera_matrix"] = matrix
    return validate(keys, CalibrationFile, origin, _REMEDY)


def _load(path: Path) -> object:
    try:
        data = path.expanduser().read_bytes()
        if path.suffix.lower() == ".json":  # which may hold tabs, as YAML may not
            return json.loads(data)
        return yaml.load(_OPENCV_HEADER.sub(b"", data), _Loader) or {}
    except OSError as error:
        problem = error.strerror
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).split())
    raise InputError(f"Cannot read {path}: {problem}. {_REMEDY}")
