"""Coarse-to-fine Gauss-Newton alignment of one surface to one or more others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.pyramid import Pyramid
from cogs_core.registration.residuals import Counts, Noise, Sums, accumulate

_FIRST_NOISE = Noise(depth=0.02, intensity=0.1)
_LEAST_NOISE = Noise(depth=5e-5, intensity=2e-3)
_DAMPING = np.diag([1.0, 1, 1, 1, 1, 1])
_PHOTOMETRIC_WEIGHT = 4.0
# Neighbouring residuals share their errors, so an image is worth far fewer than its pixels.
_INDEPENDENT_RESIDUALS = 30


class Stage(NamedTuple):
    level: int
    stride: int
    gate: float  # relative difference in depth
    iterations: int
    tolerance: float  # a step shorter than this, in metres and radians, ends the stage
    all_targets: bool  # or only the first, which is enough to find the basin


COARSE = (Stage(3, 1, 0.2, 12, 2e-3, False), Stage(2, 1, 0.1, 8, 1e-3, False))
FINE = (Stage(1, 2, 0.05, 6, 4e-4, True), Stage(0, 3, 0.04, 4, 2e-4, True))


class Target(NamedTuple):
    pyramid: Pyramid
    world_from_camera: Pose
    exposure: float = 1.0  # how bright the camera shows the world


@dataclass(frozen=True)
class Alignment:
    world_from_source: Pose
    exposure: float  # the source's
    information: Float64  # [6, 6], of a twist of the source, from the images alone
    noise: Noise
    counts: list[Counts]  # for each target


def align(
    source: Pyramid,
    targets: Sequence[Target],
    world_from_source: Pose,
    exposure: float = 1.0,
    prior: Float64 | None = None,
    stages: Sequence[Stage] = COARSE + FINE,
) -> Alignment:
    """Find the source's pose and exposure, starting from the given ones.

    `prior` [6, 6] is the information of the starting pose.
    """
    prior = _DAMPING if prior is None else prior
    targets_from_world = [poses.invert(target.world_from_camera) for target in targets]
    noise, moved = _FIRST_NOISE, np.zeros(6)
    for level, stride, gate, iterations, tolerance, all_targets in stages:
        used = targets if all_targets else targets[:1]
        stride += len(used) > 1  # each target takes other pixels, so together they miss few
        for _ in range(iterations):
            gains = [target.exposure / exposure for target in used]
            sums = [
                accumulate(
                    source.levels[level], target.pyramid.levels[level],
                    targets_from_world[i] @ world_from_source, gains[i], noise, gate, stride, 4 * i,
                )
                for i, target in enumerate(used)
            ]  # fmt: skip
            noise, (of_depth, of_intensity) = term_weights(sums)
            system = np.sum([of_depth * g + of_intensity * p for g, p, _ in sums], axis=0)
            step = -np.linalg.solve(system[:6, :6] + prior, system[:6, 6] + prior @ moved)
            world_from_source, moved = world_from_source @ poses.from_twist(step), moved + step
            exposure /= _gain_change(sums, gains)
            if step @ step < tolerance**2:
                break
    counts = [each.counts for each in sums]
    return Alignment(world_from_source, exposure, system[:6, :6], noise, counts)


def term_weights(sums: list[Sums]) -> tuple[Noise, tuple[float, float]]:
    """Estimate each term's noise from its residuals, and the factor that makes it information."""
    geometric = sum(each.geometric[6, 6] for each in sums)
    photometric = sum(each.photometric[6, 6] for each in sums)
    counts = Counts(*map(sum, zip(*(each.counts for each in sums), strict=True)))
    noise = Noise(
        max((geometric / max(counts.geometric, 1)) ** 0.5, _LEAST_NOISE.depth),
        max((photometric / max(counts.photometric, 1)) ** 0.5, _LEAST_NOISE.intensity),
    )
    worth = _INDEPENDENT_RESIDUALS / max(counts.sampled, 1)
    return noise, (worth / noise.depth**2, worth * _PHOTOMETRIC_WEIGHT / noise.intensity**2)


def _gain_change(sums: list[Sums], gains: list[float]) -> float:
    """Return the common factor on the gains that best explains the photometric residuals."""
    pairs = list(zip(sums, gains, strict=True))
    shortfall = sum(each.photometric[6, 7] * gain for each, gain in pairs)
    brightness = sum(each.photometric[7, 7] * gain**2 for each, gain in pairs)
    return float(min(max(1 + shortfall / (brightness + 1e-3), 0.5), 2))


def align_rigidly(
    pairs: Sequence[tuple[Target, Target]], targets_from_sources: Pose, stages: Sequence[Stage]
) -> Pose:
    """Align two sets of views, each rigid in a frame of its own, by (source, target) pairs."""
    noise, gains = _FIRST_NOISE, [1.0] * len(pairs)
    carries = [poses.adjoint(poses.invert(source.world_from_camera)) for source, _ in pairs]
    for level, stride, gate, iterations, tolerance, _ in stages:
        for _ in range(iterations):
            sums = [
                accumulate(
                    source.pyramid.levels[level], target.pyramid.levels[level],
                    poses.invert(target.world_from_camera) @ targets_from_sources
                    @ source.world_from_camera, gain, noise, gate, stride,
                )
                for (source, target), gain in zip(pairs, gains, strict=True)
            ]  # fmt: skip
            noise, (of_depth, of_intensity) = term_weights(sums)
            hessian, gradient = _DAMPING.copy(), np.zeros(6)
            for i, (carry, each) in enumerate(zip(carries, sums, strict=True)):
                system = of_depth * each.geometric + of_intensity * each.photometric
                hessian += carry.T @ system[:6, :6] @ carry
                gradient += carry.T @ system[:6, 6]
                gains[i] *= _gain_change([each], [gains[i]])
            step = -np.linalg.solve(hessian, gradient)
            targets_from_sources = targets_from_sources @ poses.from_twist(step)
            if step @ step < tolerance**2:
                break
    return targets_from_sources
