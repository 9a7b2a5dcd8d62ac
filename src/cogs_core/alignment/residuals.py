"""The dense alignment kernel: normal equations of G-ICP and photometric residuals.

Each source pixel is projected into the target and paired with the surface there. G-ICP weighs
their difference by the sum of two flat covariances. Of that sum's three axes only the mean normal
is kept, since projective association says nothing about the other two. Its variance is the depth
noise, plus a part that grows as the two planes disagree.
"""

from typing import NamedTuple

import numpy as np

from cogs_core.alignment.surface import CHANNELS, GRADIENT, INTENSITY, INVERSE_DEPTH, NORMAL, Level
from cogs_core.arrays import Float32, Float64
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, lane
from cogs_core.kernels.vectors import Vector, add, cross, dot, rotate, scale, unrotate
from cogs_core.poses import Pose

Intrinsics = tuple[float, float, float, float]

_STUDENT = 4.0  # degrees of freedom of the residuals' t-distribution
_NEAR_NOISE = 0.5  # m^2; depth noise is proportional to this plus the range squared
_PLANE_SPREAD = 10.0  # variance along a plane, relative to that across it
_EDGE_NOISE = 20.0**2  # intensity noise doubles its variance at a gradient of 1/20 per pixel
_SATURATED = 0.98


class Noise(NamedTuple):
    """Scales of the two residuals, which alignment estimates as it goes."""

    depth: float  # metres per square metre of range
    intensity: float


class Counts(NamedTuple):
    """What became of the source's sampled pixels. Each count is part of the one before it."""

    sampled: float  # have depth
    compared: float  # land on depth in the target
    unhidden: float  # lie on or in front of the target's surface
    matched: float  # lie on it
    geometric: float  # of the matched, those with a G-ICP residual
    photometric: float  # and those with a photometric one


class Sums(NamedTuple):
    """Weighted sums of `row row^T` [8, 8], for rows (Jacobian [6], residual, source intensity).

    The Jacobian is by a twist of the source camera. Neither sum is divided by its noise scale.
    """

    geometric: Float64
    photometric: Float64
    counts: Counts


def accumulate(
    source: Level,
    target: Level,
    target_from_source: Pose,
    gain: float,
    noise: Noise,
    gate: float,
    stride: int = 1,
    phase: int = 0,
) -> Sums:
    """Compare every `stride`th pixel of `source`, from `phase`, with `target`.

    `gain` scales the source's intensity to the target's. Surfaces that are further apart in depth
    than `gate` times the depth do not match.
    """
    sums, counts = _accumulate(
        source.pixels, source.camera.intrinsics, target.pixels, target.camera.intrinsics,
        target_from_source, gain, noise.depth, noise.intensity, gate, stride, phase,
    )  # fmt: skip
    return Sums(sums[0], sums[1], Counts(*counts))


@kernel
def _accumulate(
    source: Float32,
    source_intrinsics: Intrinsics,
    target: Float32,
    target_intrinsics: Intrinsics,
    pose: Pose,
    gain: float,
    depth_noise: float,
    intensity_noise: float,
    gate: float,
    stride: int,
    phase: int,
) -> tuple[Float64, tuple[int, int, int, int, int, int]]:
    source_fx, source_fy, source_cx, source_cy = source_intrinsics
    fx, fy, cx, cy = target_intrinsics
    rotation = _row(pose, 0), _row(pose, 1), _row(pose, 2)
    translation = pose[0, 3], pose[1, 3], pose[2, 3]
    sums, line_sums = np.zeros((2, WIDTH, WIDTH)), np.zeros((2, WIDTH, WIDTH), np.float32)
    sampled = compared = unhidden = matched = geometric = photometric = 0
    for row in range(phase // stride % stride, source.shape[0], stride):
        for column in range((phase + row // stride) % stride, source.shape[1], stride):
            depth = 1 / source[row, column, INVERSE_DEPTH]
            if np.isnan(depth):
                continue
            sampled += 1
            ray = (column - source_cx) / source_fx, (row - source_cy) / source_fy, 1.0
            point = scale(ray, depth)
            moved = x, y, z = add(rotate(rotation, point), translation)
            u, v = fx * x / z + cx, fy * y / z + cy
            if not (z > 0 and 0 <= u < target.shape[1] - 1 and 0 <= v < target.shape[0] - 1):
                continue
            there = _interpolate(target, u, v)
            behind = z * lane(there, INVERSE_DEPTH) - 1  # relative to the target's depth
            compared += not np.isnan(behind)
            unhidden += behind < gate
            if not abs(behind) < gate:
                continue
            matched += 1

            normal = (
                source[row, column, NORMAL],
                source[row, column, NORMAL + 1],
                source[row, column, NORMAL + 2],
            )
            other = unrotate(
                rotation, (lane(there, NORMAL), lane(there, NORMAL + 1), lane(there, NORMAL + 2))
            )
            agreement = dot(normal, other)
            if agreement > 0:
                geometric += 1
                mean_normal = scale(add(normal, other), 0.5)
                distance = dot(mean_normal, unrotate(rotation, moved)) * behind / (behind + 1)
                variance = ((_NEAR_NOISE + depth * depth) ** 2 + (_NEAR_NOISE + z * z) ** 2) / 2
                variance *= 1 + _PLANE_SPREAD * (1 - agreement)
                weight = _weight(distance, variance, depth_noise)
                _add_row(line_sums, 0, point, mean_normal, distance, 0.0, weight)

            intensity, seen = source[row, column, INTENSITY], lane(there, INTENSITY)
            if intensity < _SATURATED and seen < _SATURATED:
                photometric += 1
                du, dv = lane(there, GRADIENT), lane(there, GRADIENT + 1)
                slope = scale((fx * du, fy * dv, -(fx * du * x + fy * dv * y) / z), 1 / z)
                difference = seen - gain * intensity
                weight = _weight(difference, 1 + _EDGE_NOISE * (du * du + dv * dv), intensity_noise)
                _add_row(
                    line_sums, 1, point, unrotate(rotation, slope), difference, intensity, weight
                )
        _carry(line_sums, sums)
    return sums, (sampled, compared, unhidden, matched, geometric, photometric)


@inline
def _row(pose: Pose, i: int) -> Vector:
    return pose[i, 0], pose[i, 1], pose[i, 2]


@inline
def _interpolate(pixels: Float32, u: float, v: float) -> Lanes:
    """Return all channels at a point between pixels."""
    column, row = int(u), int(v)
    at = (row * pixels.shape[1] + column) * CHANNELS
    under = at + pixels.shape[1] * CHANNELS
    upper, lower = lanes.load(pixels, at), lanes.load(pixels, under)
    upper += (lanes.load(pixels, at + CHANNELS) - upper) * (u - column)
    lower += (lanes.load(pixels, under + CHANNELS) - lower) * (u - column)
    return upper + (lower - upper) * (v - row)


@inline
def _weight(residual: float, variance: float, noise: float) -> float:
    return (_STUDENT + 1) / (_STUDENT * variance + residual * residual / (noise * noise))


@inline
def _add_row(
    sums: Float32,
    term: int,
    point: Vector,
    slope: Vector,
    residual: float,
    extra: float,
    weight: float,
) -> None:
    """Add a residual that changes by `slope` as the source's `point` moves."""
    turn = cross(point, slope)
    row = lanes.pack(turn[0], turn[1], turn[2], slope[0], slope[1], slope[2], residual, extra)
    weighted = row * weight
    for i in range(WIDTH):
        at = (term * WIDTH + i) * WIDTH
        lanes.store(sums, at, lanes.load(sums, at) + weighted * lane(row, i))


@inline
def _carry(line_sums: Float32, sums: Float64) -> None:
    """Move a line's sums into double precision, before rounding builds up."""
    for term in range(2):
        for i in range(WIDTH):
            for j in range(WIDTH):
                sums[term, i, j] += line_sums[term, i, j]
                line_sums[term, i, j] = 0
