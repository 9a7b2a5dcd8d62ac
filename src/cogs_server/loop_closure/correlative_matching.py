"""Correlative matching: pose hypotheses between two keyframe windows, from geometry alone.

From the other side of a room, or from near the floor, the same furniture shares no features. The
floor fixes height and tilt, and upright faces leave a few headings. For each heading, all shifts
are scored at once by correlation: surfaces should meet, and none lie in the other's free space.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, maximum_filter

from cogs_core.arrays import Array, Float32, Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.pyramid import INTENSITY, NORMAL
from cogs_server.map.floor import find_floor, rough_up
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Keyframe

_LEVEL, _RANGE = 2, 6.0  # metres
_CELL, _CELLS = 0.1, 160  # metres, and across the grid, which wraps around
_SLAB, _SLABS = 0.2, 11  # metres, and from the floor up
_UPRIGHT_FACE = 0.3  # a normal's vertical part
_RAY_SAMPLES, _CLEARANCE = 24, 0.25  # along a ray, and metres short of its end
_CONFLICT_COST, _TEXTURE_WEIGHT, _FLOOR_WEIGHT = 3.0, 2.0, 0.1
_GUESSES = 6


class LevelledCloud(NamedTuple):
    """What some keyframes saw, in a frame whose origin is on the floor and whose z is up."""

    level_from_segment: Pose
    points: Float64  # [N, 3]
    normals: Float64  # [N, 3], pointing into the surface
    log_intensity: Float32  # [N]: log intensity, less its keyframe's mean
    free: Float64  # [M, 3]: points that the cameras looked through


def levelled_cloud(keyframes: Sequence[Keyframe], pyramids: PyramidCache) -> LevelledCloud | None:
    """Return None if they saw no floor or other level surface."""
    points, normals, log_intensity, free = map(
        np.concatenate, zip(*(_samples(each, pyramids) for each in keyframes), strict=True)
    )
    up = rough_up(keyframes, np.array([each.segment_from_camera for each in keyframes]))
    if (level := find_floor(points, normals, up)) is None:
        return None
    normals = normals @ level[:3, :3].T
    level[:2, 3] = -np.median(poses.transform(level, points)[:, :2], axis=0)
    return LevelledCloud(
        level, poses.transform(level, points), normals, log_intensity, poses.transform(level, free)
    )


def register(source: LevelledCloud, target: LevelledCloud) -> list[Pose]:
    """Return a few guesses at the target's segment frame from the source's, the best first."""
    solid, free = (fft.rfft2(grid) for grid in _grids(target, np.eye(4)))
    scored = []
    for heading in _headings(source, target):
        turn = poses.from_twist(np.array([0, 0, heading, 0, 0, 0]))
        ours, our_free = (fft.rfft2(grid).conj() for grid in _grids(source, turn))
        conflict = (ours[:_SLABS] * free + our_free * solid[:_SLABS]).sum(axis=0)
        score = fft.irfft2((ours * solid).sum(axis=0) - _CONFLICT_COST * conflict)
        peaks = np.argwhere(score == maximum_filter(score, 7, mode="wrap"))
        for peak in peaks[np.argsort(-score[tuple(peaks.T)])[:2]]:
            moved = turn.copy()
            moved[:2, 3] = _CELL * ((peak + _CELLS // 2) % _CELLS - _CELLS // 2)
            guess = poses.invert(target.level_from_segment) @ moved @ source.level_from_segment
            scored.append((score[tuple(peak)], guess))
    return [guess for _, guess in sorted(scored, key=lambda each: -each[0])[:_GUESSES]]


def _samples(keyframe: Keyframe, pyramids: PyramidCache) -> tuple[Array, Array, Array, Array]:
    """Return a keyframe's points, normals, log intensity and free space, in its segment's frame."""
    level, pose = pyramids.full(keyframe).levels[_LEVEL], keyframe.segment_from_camera
    points, normals = level.points(), level.pixels[..., NORMAL : NORMAL + 3]
    known = (points[..., 2] < _RANGE) & np.isfinite(normals[..., 0])
    brightness = np.log(level.pixels[..., INTENSITY] + 0.05)
    ends = points[::3, ::3][known[::3, ::3]]
    ends *= (1 - _CLEARANCE / np.linalg.norm(ends, axis=1, keepdims=True)).clip(0)
    along = np.random.default_rng(0).random((_RAY_SAMPLES, len(ends), 1)) ** (1 / 3)
    return (
        poses.transform(pose, points[known]),
        normals[known] @ pose[:3, :3].T,
        (brightness - brightness.mean())[known],
        poses.transform(pose, (along * ends).reshape(-1, 3)),
    )


def _headings(source: LevelledCloud, target: LevelledCloud) -> list[float]:
    """Return the turns that make upright faces parallel, or square to each other."""
    spectra = []
    for cloud in source, target:
        x, y, _ = cloud.normals[abs(cloud.normals[:, 2]) < _UPRIGHT_FACE].T
        counts = np.bincount(np.rint(np.degrees(np.arctan2(y, x))).astype(int) % 90, minlength=90)
        spectra.append(fft.rfft(counts))
    fit = gaussian_filter1d(fft.irfft(spectra[0].conj() * spectra[1]), 1.5, mode="wrap")
    peaks = np.flatnonzero(fit == maximum_filter(fit, 15, mode="wrap"))
    best = peaks[np.argsort(-fit[peaks])[:2]]
    return [np.radians(peak + quarter) for peak in best for quarter in (0, 90, 180, 270)]


def _grids(cloud: LevelledCloud, turn: Pose) -> tuple[Float32, Float32]:
    """Return what is solid [_SLABS + 1, C, C], with the floor's texture last, and what is free."""
    cells, inside = _cells(poses.transform(turn, cloud.points))
    size = _SLABS * _CELLS**2
    counts = np.bincount(cells, minlength=size).reshape(_SLABS, _CELLS, _CELLS)
    solid = (counts > 0).astype(np.float32)
    on_floor = cells < _CELLS**2
    total = np.bincount(cells[on_floor], cloud.log_intensity[inside][on_floor], _CELLS**2)
    floor = (total.reshape(_CELLS, _CELLS) / np.maximum(counts[0], 1)).astype(np.float32)
    around = cv2.blur(floor, (5, 5)) / np.maximum(cv2.blur(solid[0], (5, 5)), 1e-3)
    texture = np.tanh(10 * (floor - around)) * solid[0] * _TEXTURE_WEIGHT**0.5

    free = np.zeros(size, np.float32)
    free[_cells(poses.transform(turn, cloud.free))[0]] = 1
    near_solid = maximum_filter(solid, (1, 3, 3), mode="wrap")
    free_space = free.reshape(solid.shape) * (1 - near_solid)
    solid[0], free_space[0] = solid[0] * _FLOOR_WEIGHT**0.5, 0
    return np.concatenate([solid, texture[None]], dtype=np.float32), free_space


def _cells(points: Float64) -> tuple[Array, Array]:
    """Return the flat indices of the points that lie in the grid, and which those are."""
    x, y, z = np.rint(points / [_CELL, _CELL, _SLAB]).astype(int).T
    inside = (z >= 0) & (z < _SLABS)
    return ((z * _CELLS + x % _CELLS) * _CELLS + y % _CELLS)[inside], inside
