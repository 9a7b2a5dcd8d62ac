"""The dense alignment kernel: normal equations of G-ICP and photometric residuals.

Each source pixel is projected into the target and paired with the surface there. G-ICP weights
their difference by the sum of two planar covariances. Only the component along the mean normal is
kept, since projective association does not constrain the other two. Its variance is the depth
noise, plus a term that grows with the angle between the normals.
"""

from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Float32, Float64
from cogs_core.geometry.camera import Intrinsics
from cogs_core.geometry.free_space import is_behind, is_on_surface, surface_offset
from cogs_core.geometry.poses import Pose
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, lane, where
from cogs_core.kernels.vectors import Vector, add, cross, dot, rotate, scale, unrotate
from cogs_core.registration.pyramid import (
    CHANNELS,
    GRADIENT,
    INTENSITY,
    INVERSE_DEPTH,
    NORMAL,
    Level,
)

_STUDENT_DOF = 4.0  # degrees of freedom of the residuals' t-distribution
_NEAR_NOISE = 0.5  # m^2; depth noise is proportional to this plus the range squared
_PLANE_SPREAD = 10.0  # variance along a plane, relative to that across it
_EDGE_NOISE = 20.0**2  # intensity noise doubles its variance at a gradient of 1/20 per pixel
_SATURATED = 0.98
_NEAR_PLANE = 1e-3  # metres


class Noise(NamedTuple):
    """Scales of the two residuals, which alignment estimates as it goes."""

    depth: float  # metres per square metre of range
    intensity: float


class Counts(NamedTuple):
    """Numbers of the source's sampled pixels. Each of the first four includes the later ones."""

    sampled: float  # have depth
    compared: float  # project onto a target pixel that has depth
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
    width, steps = source.shape[1], stride * lanes.pack(0, 1, 2, 3, 4, 5, 6, 7)
    sums = np.zeros((2, WIDTH, WIDTH, WIDTH), np.float32)  # each lane sums its own pixels
    # Per-lane counters, which add up flags of 1 or 0.
    sampled = compared = unhidden = matched = geometric = photometric = lanes.broadcast(0)
    for row in range(phase // stride % stride, source.shape[0], stride):
        for first in range((phase + row // stride) % stride, width, WIDTH * stride):
            ours, column = _pixels(source, row, first, stride), first + steps
            known = where(column < width, _flag(ours[INVERSE_DEPTH] > 0), 0)
            depth = where(known > 0, 1 / ours[INVERSE_DEPTH], 0)
            ray = (column - source_cx) / source_fx, (row - source_cy) / source_fy, 1.0
            point = scale(ray, depth)
            moved = x, y, z = add(rotate(rotation, point), translation)
            inverse_z = 1 / lanes.maximum(z, _NEAR_PLANE)
            u, v = fx * x * inverse_z + cx, fy * y * inverse_z + cy
            margin = lanes.minimum(target.shape[1] - 1 - u, target.shape[0] - 1 - v)
            margin = lanes.minimum(margin, z - _NEAR_PLANE)
            in_view = where(lanes.minimum(u, v) < 0, 0, where(margin > 0, known, 0))
            theirs = _interpolate(target, where(in_view > 0, u, 0), where(in_view > 0, v, 0))
            offset = surface_offset(z, theirs[INVERSE_DEPTH])
            measured = where(offset > -2, in_view, 0)  # NaN fails the comparison
            on_surface = where(is_on_surface(offset, gate), in_view, 0)
            sampled, compared, matched = sampled + known, compared + measured, matched + on_surface
            unhidden += where(is_behind(offset, gate), 0, measured)

            normal = ours[NORMAL], ours[NORMAL + 1], ours[NORMAL + 2]
            other = unrotate(rotation, (theirs[NORMAL], theirs[NORMAL + 1], theirs[NORMAL + 2]))
            agreement = dot(normal, other)
            used = where(agreement > 0, on_surface, 0)
            mean_normal = scale(add(normal, other), 0.5)
            distance = dot(mean_normal, unrotate(rotation, moved)) * offset / (offset + 1)
            near, far = _NEAR_NOISE + depth * depth, _NEAR_NOISE + z * z
            variance = (near * near + far * far) * (0.5 + 0.5 * _PLANE_SPREAD * (1 - agreement))
            weight = _weight(distance, variance, depth_noise)
            _add_row(sums, 0, used, point, mean_normal, distance, 0 * used, weight)
            geometric += used

            intensity, warped = ours[INTENSITY], theirs[INTENSITY]
            used = where(lanes.maximum(intensity, warped) < _SATURATED, on_surface, 0)
            du, dv = theirs[GRADIENT], theirs[GRADIENT + 1]
            slope = scale((fx * du, fy * dv, (-fx * du * x - fy * dv * y) * inverse_z), inverse_z)
            difference = warped - gain * intensity
            weight = _weight(difference, 1 + _EDGE_NOISE * (du * du + dv * dv), intensity_noise)
            _add_row(sums, 1, used, point, unrotate(rotation, slope), difference, intensity, weight)
            photometric += used
    counts = _count(sampled), _count(compared), _count(unhidden), _count(matched)
    return _sum_lanes(sums), (*counts, _count(geometric), _count(photometric))


@inline
def _row(pose: Pose, i: int) -> Vector:
    return pose[i, 0], pose[i, 1], pose[i, 2]


@inline
def _flag(mask: Lanes) -> Lanes:
    return where(mask, 1, 0)


@inline
def _count(flags: Lanes) -> int:
    return int(lanes.total(flags))


@inline
def _pixels(pixels: Float32, row: int, first: int, stride: int) -> tuple[Lanes, ...]:
    """Return each channel of eight pixels; past the end of the row, the last one repeats."""
    start, last = row * pixels.shape[1] + first, (row + 1) * pixels.shape[1] - 1
    return lanes.transpose(  # type: ignore[no-any-return]
        _pixel(pixels, start, last), _pixel(pixels, start + stride, last),
        _pixel(pixels, start + 2 * stride, last), _pixel(pixels, start + 3 * stride, last),
        _pixel(pixels, start + 4 * stride, last), _pixel(pixels, start + 5 * stride, last),
        _pixel(pixels, start + 6 * stride, last), _pixel(pixels, start + 7 * stride, last),
    )  # fmt: skip


@inline
def _pixel(pixels: Float32, index: int, last: int) -> Lanes:
    return lanes.load(pixels, min(index, last) * CHANNELS)


@inline
def _interpolate(pixels: Float32, u: Lanes, v: Lanes) -> tuple[Lanes, ...]:
    """Return each channel at eight sub-pixel positions, interpolated bilinearly."""
    column, row = lanes.floor(u), lanes.floor(v)
    at = row * pixels.shape[1] + column, u - column, v - row
    return lanes.transpose(  # type: ignore[no-any-return]
        _bilinear(pixels, at, 0), _bilinear(pixels, at, 1),
        _bilinear(pixels, at, 2), _bilinear(pixels, at, 3),
        _bilinear(pixels, at, 4), _bilinear(pixels, at, 5),
        _bilinear(pixels, at, 6), _bilinear(pixels, at, 7),
    )  # fmt: skip


@inline
def _bilinear(pixels: Float32, places: Vector, i: int) -> Lanes:
    """Interpolate all channels at lane `i` of `places`: a pixel index and fractions of u and v."""
    at, across, down = int(lane(places[0], i)) * CHANNELS, lane(places[1], i), lane(places[2], i)
    under = at + pixels.shape[1] * CHANNELS
    upper, lower = lanes.load(pixels, at), lanes.load(pixels, under)
    upper += (lanes.load(pixels, at + CHANNELS) - upper) * across
    lower += (lanes.load(pixels, under + CHANNELS) - lower) * across
    return upper + (lower - upper) * down


@inline
def _weight(residual: Lanes, variance: Lanes, noise: float) -> Lanes:
    return (_STUDENT_DOF + 1) / (_STUDENT_DOF * variance + residual * residual * (1 / noise**2))


@inline
def _add_row(
    sums: Float32,
    term: int,
    used: Lanes,
    point: Vector,
    slope: Vector,
    residual: Lanes,
    extra: Lanes,
    weight: Lanes,
) -> None:
    """Add residuals whose gradient by the source's `point` is `slope`. Unused lanes may be NaN."""
    keep = used > 0
    slope = where(keep, slope[0], 0), where(keep, slope[1], 0), where(keep, slope[2], 0)
    row = (*cross(point, slope), *slope, where(keep, residual, 0), extra)
    for i in range(WIDTH):
        weighted = row[i] * where(keep, weight, 0)
        for j in range(WIDTH):
            if j <= i:
                at = ((term * WIDTH + i) * WIDTH + j) * WIDTH
                lanes.store(sums, at, lanes.load(sums, at) + weighted * row[j])


@kernel
def _sum_lanes(sums: Float32) -> Float64:
    """Add up the lanes, and fill in the upper triangles."""
    whole = np.empty((2, WIDTH, WIDTH))
    for term in range(2):
        for i in range(WIDTH):
            for j in range(i + 1):
                at = ((term * WIDTH + i) * WIDTH + j) * WIDTH
                whole[term, i, j] = whole[term, j, i] = lanes.total(lanes.load(sums, at))
    return whole
