"""Plane rectification: fronto-parallel views of a keyframe's planes.

Local features fail beyond about 40 degrees of viewpoint change. Rotating the camera to face a plane
is a homography, after which the plane looks the same from anywhere, up to scale and rotation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cogs_core.arrays import Float32, Float64, Mask
from cogs_core.geometry import poses
from cogs_core.registration.pyramid import INVERSE_DEPTH, NORMAL, Level

_DIRECTIONS = 3  # a floor and two walls
_PARALLEL = np.cos(np.radians(25))  # normals this close belong to one direction
_GRAZING = np.cos(np.radians(75))  # a plane seen more obliquely holds too little detail
_MIN_SHARE = 0.05  # of the image
_ENLARGEMENT = 1.5  # in area, over the pixels that a view is made from


class Warp(NamedTuple):
    homography: Float64  # [3, 3], from the keyframe's pixels to the view's
    size: tuple[int, int]  # width and height
    where: Mask  # [H, W]: the keyframe's pixels that the view is for


def rectified_views(level: Level) -> Iterator[Warp]:
    camera, pixels = level
    normals = pixels[..., NORMAL : NORMAL + 3]
    u, v = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    rays = camera.unproject(u, v, np.ones(u.shape))
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    for direction in main_directions(normals[2::8, 2::8].reshape(-1, 3)):
        where = (normals @ direction > _PARALLEL) & (rays @ direction > _GRAZING)
        where &= np.isfinite(pixels[..., INVERSE_DEPTH])
        if direction[2] > _PARALLEL or where.mean() < _MIN_SHARE:
            continue
        turn = poses.levelling(direction)[:3, :3]
        turned = rays[where] @ turn.T
        on_plane = turned[:, :2] / turned[:, 2:]
        low, high = np.percentile(on_plane, [1, 99], axis=0)
        focal = np.sqrt(_ENLARGEMENT * where.sum() / np.prod(high - low + 1e-3))
        frame = np.array([[focal, 0, -focal * low[0]], [0, focal, -focal * low[1]], [0, 0, 1]])
        width, height = np.ceil(focal * (high - low) + 8).astype(int).tolist()
        closed = cv2.morphologyEx(where.view(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9))) > 0
        yield Warp(frame @ turn @ np.linalg.inv(camera.matrix), (width, height), closed)


def main_directions(normals: Float32) -> Iterator[Float64]:
    """Yield the directions that most normals [N, 3] share."""
    least = _MIN_SHARE * len(normals)
    normals = normals[np.isfinite(normals).all(axis=1)]
    for _ in range(_DIRECTIONS):
        if len(normals) < max(least, 1):
            return
        near = normals[::8] @ normals.T > _PARALLEL
        members = near[near.sum(axis=1).argmax()]
        mean = normals[members].mean(axis=0, dtype=np.float64)
        yield mean / np.linalg.norm(mean)
        normals = normals[~members]
