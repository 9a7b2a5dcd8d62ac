"""The standard 3D Gaussian splatting PLY file."""

import math
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from plyfile import PlyData, PlyElement

from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION, Gaussians

_HARMONIC_ZERO = 0.5 / math.sqrt(math.pi)  # the constant spherical harmonic
_FIELDS = (
    "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
)


def write_ply(path: Path, in_world: Gaussians) -> None:
    rotations = in_world[:, ROTATION] / np.linalg.norm(in_world[:, ROTATION], axis=1, keepdims=True)
    unused_normals = np.zeros_like(in_world[:, MEAN])
    harmonics = (in_world[:, COLOR] - 0.5) / _HARMONIC_ZERO
    shape = in_world[:, LOGIT_OPACITY], in_world[:, LOG_SCALE], rotations
    table = np.column_stack([in_world[:, MEAN], unused_normals, harmonics, *shape])
    vertices = unstructured_to_structured(table, np.dtype([(f, "<f4") for f in _FIELDS.split()]))
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(path)
