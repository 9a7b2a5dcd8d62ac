"""Telling a moving object from a static one that the camera circles."""

from functools import cache

import cv2
import numpy as np
import pytest

from cogs_core.frame import Frame
from cogs_tools.simulator import look_at, route
from simulated import CAMERA, FRAMES, filmed, tracking_ate_cm

TRUTH = route(0, FRAMES)
RAYS = CAMERA.unproject(*np.meshgrid(np.arange(240), np.arange(180)), np.ones((180, 240)))


@cache
def pattern():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)), (0, 0), 2)
    return (120 + 50 * noise / noise.std()).astype(np.float32)


def ellipsoid(origin, rays, radii):
    """Return the depth [H, W] of an ellipsoid about 0, infinite beside it, and its pattern."""
    origin, rays = origin / radii, rays / radii
    a, b = (rays * rays).sum(axis=2), rays @ origin
    reach = b * b - a * (origin @ origin - 1)
    depth = (-b - np.sqrt(reach.clip(0))) / a
    x, y, z = np.moveaxis(origin + rays * depth[..., None], 2, 0)
    at = np.array([128 + 40 * np.arctan2(y, x), 128 + 60 * z], np.float32)
    return np.where(reach > 0, depth, np.inf), cv2.remap(pattern(), *at, cv2.INTER_LINEAR)


def exhibit(number, world_from_camera):
    """An object 0.8 m above the plain floor of a round hall, through a lens with vignetting."""
    origin, rays = world_from_camera[:3, 3], RAYS @ world_from_camera[:3, :3].T
    near, painted = ellipsoid(origin, rays, np.array([0.3, 0.5, 0.45]))
    floor = np.where(rays[..., 2] < 0, (-0.8 - origin[2]) / rays[..., 2], np.inf)
    depth = np.minimum(np.minimum(near, floor), 6 / np.linalg.norm(rays[..., :2], axis=2))
    gray = np.where(depth == near, painted, 150) * (1 - 0.08 * (RAYS[..., :2] ** 2).sum(axis=2))
    rng = np.random.default_rng(number)
    color = (gray[..., None] + rng.normal(0, 1, (180, 240, 3))).clip(0, 255).astype(np.uint8)
    return Frame(number / 30, color, np.float32(1 / rng.normal(1 / depth, 0.002)))


def test_a_textureless_background_is_not_preferred_to_a_static_object():
    angles = np.radians(np.arange(40) * 0.8)
    path = look_at(np.c_[np.cos(angles), np.sin(angles), np.full(40, 0.4)], [0, 0, 0])
    assert tracking_ate_cm([exhibit(*each) for each in enumerate(path)], path) < 0.1


@pytest.mark.parametrize("start", [14, 22, 30])
def test_a_passer_by_in_the_first_keyframe_does_not_bias_the_pose(start):
    assert tracking_ate_cm(filmed(0, passer_by=True)[start:], TRUTH[start:]) < 0.5
