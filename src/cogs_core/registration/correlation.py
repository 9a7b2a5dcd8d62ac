"""Normalised cross-correlation of two aligned views, which tells apart places of equal shape."""

from typing import NamedTuple

import cv2
import numpy as np

from cogs_core.arrays import Array, Float32, Mask
from cogs_core.geometry import poses
from cogs_core.geometry.free_space import is_on_surface, surface_offset
from cogs_core.geometry.poses import Pose
from cogs_core.registration.pyramid import INTENSITY, INVERSE_DEPTH, Level

_GATE = 0.05  # relative difference in depth
_SHADING_SIGMA = 3.0  # pixels; sigma of the high-pass filter that removes shading


class CrossCorrelation(NamedTuple):
    """Of the high-pass filtered intensity, over the surfaces that both views show."""

    correlation: float
    contrast: float  # RMS intensity, in the view with less texture


class SharedDetail(NamedTuple):
    """The fine texture that two views show at each of the source's pixels [H, W]."""

    shared: Mask
    source: Float32  # 0 where not shared
    target: Float32


def cross_correlation(
    source: Level, target: Level, target_from_source: Pose, gate: float = _GATE
) -> CrossCorrelation:
    shared, *details = shared_detail(source, target, target_from_source, gate)
    a, b = (each.ravel() for each in details)
    contrast = np.sqrt(np.minimum(a @ a, b @ b) / max(shared.sum(), 1))
    return CrossCorrelation(float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-12)), float(contrast))


def shared_detail(
    source: Level, target: Level, target_from_source: Pose, gate: float = _GATE
) -> SharedDetail:
    points = poses.transform(target_from_source, source.points())
    there = [
        np.nan_to_num(x, nan=-1).clip(-1, 1e4).astype(np.float32)
        for x in target.camera.project(points)
    ]
    channels = np.ascontiguousarray(target.pixels[..., [INVERSE_DEPTH, INTENSITY]])
    warped = cv2.remap(channels, there[0], there[1], cv2.INTER_LINEAR)
    offset = surface_offset(points[..., 2], warped[..., 0])
    on_surface = is_on_surface(offset, gate) & (warped[..., 0] > 0)
    shared = on_surface.astype(np.float32)

    def blur(image: Array, sigma: float) -> Array:
        weight = cv2.GaussianBlur(shared, (0, 0), sigma) + 1e-6
        return np.asarray(cv2.GaussianBlur(image * shared, (0, 0), sigma) / weight)

    a, b = (
        ((blur(image, 0.8) - blur(image, _SHADING_SIGMA)) * shared)
        for image in (source.pixels[..., INTENSITY], np.nan_to_num(warped[..., 1]))
    )
    return SharedDetail(on_surface, a, b)
