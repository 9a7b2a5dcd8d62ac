"""Writing the store out as trajectories and standard Gaussian splatting PLY files."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.lib.recfunctions import unstructured_to_structured
from plyfile import PlyData, PlyElement

from cogs_core.gaussians import (
    COLOR,
    LOG_SCALE,
    LOGIT_OPACITY,
    MEAN,
    ROTATION,
    Gaussians,
    transform_gaussians,
)
from cogs_server.components import Component, Track, read_scene
from cogs_server.store import Store
from cogs_tools.recordings.tables import write_trajectory
from cogs_tools.result import KEYFRAMES, PLY, TRAJECTORIES

_HARMONIC_ZERO = 0.5 / math.sqrt(math.pi)  # the constant spherical harmonic
_FIELDS = (
    "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
)


def export_component(store: Store, component: Component, tracks: list[Track], folder: Path) -> int:
    """Write one component's files, and return its number of Gaussians."""
    for robot in component.robots:
        own = [track for track in tracks if track.robot == robot]
        stamps = np.concatenate([track.stamps for track in own])
        poses = np.concatenate([track.world_from_cameras for track in own])
        write_trajectory(folder / TRAJECTORIES / f"{robot}.txt", stamps, poses)
        keyframes = [keyframe for track in own for keyframe in track.keyframes]
        stamps = np.array([keyframe.stamp for keyframe in keyframes])
        write_trajectory(folder / KEYFRAMES / f"{robot}.txt", stamps, component.poses_of(keyframes))
    scene, _ = read_scene(store, component, torch.device("cpu"))
    blocks = zip(scene.world_from_anchors, scene.by_anchor(), strict=True)
    write_ply(folder / PLY, np.concatenate([transform_gaussians(*block) for block in blocks]))
    return len(scene.gaussians)


def write_ply(path: Path, in_world: Gaussians) -> None:
    rotations = in_world[:, ROTATION] / np.linalg.norm(in_world[:, ROTATION], axis=1, keepdims=True)
    unused_normals = np.zeros_like(in_world[:, MEAN])
    harmonics = (in_world[:, COLOR] - 0.5) / _HARMONIC_ZERO
    shape = in_world[:, LOGIT_OPACITY], in_world[:, LOG_SCALE], rotations
    table = np.column_stack([in_world[:, MEAN], unused_normals, harmonics, *shape])
    vertices = unstructured_to_structured(table, np.dtype([(f, "<f4") for f in _FIELDS.split()]))
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(path)
