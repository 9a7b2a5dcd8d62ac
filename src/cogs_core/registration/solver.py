"""Coarse-to-fine Gauss-Newton alignment of RGB-D pyramids: one view, or a rigid set of views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.pyramid import Pyramid
from cogs_core.registration.residuals import Counts, Noise, Sums, accumulate

_INITIAL_NOISE = Noise(depth=0.02, intensity=0.1)
_MIN_NOISE = Noise(depth=5e-5, intensity=2e-3)
_WEAK_INFORMATION = np.eye(6)  # 1 m and 1 rad; keeps the normal equations solvable
_NO_INFORMATION = np.zeros((6, 6))
_PHOTOMETRIC_WEIGHT = 4.0
# Neighbouring residuals are correlated, so an image counts as this many independent ones.
_INDEPENDENT_RESIDUALS = 30


class Stage(NamedTuple):
    level: int
    stride: int
    gate: float  # largest relative difference in depth between corresponding points
    iterations: int
    tolerance: float  # a step shorter than this, in metres and radians, ends the stage
    all_targets: bool  # or only the first, which is enough to reach the basin of convergence


COARSE = (Stage(3, 1, 0.2, 12, 2e-3, False), Stage(2, 1, 0.1, 8, 1e-3, False))
FINE = (Stage(1, 2, 0.05, 6, 4e-4, True), Stage(0, 3, 0.04, 4, 2e-4, True))


class Target(NamedTuple):
    pyramid: Pyramid
    world_from_camera: Pose
    exposure: float = 1.0  # image intensity over scene brightness


@dataclass(frozen=True)
class Alignment:
    world_from_source: Pose
    exposure: float  # the source's
    information: Float64  # [6, 6], of a twist of the source, from the images alone
    noise: Noise
    counts: list[Counts]  # for each target


class _Solution(NamedTuple):
    pose: Pose
    information: Float64  # [6, 6], from the images alone
    noise: Noise
    counts: list[Counts]  # for each pair of views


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
    targets_from_world = [poses.invert(target.world_from_camera) for target in targets]

    def linearise(pose: Pose, stage: Stage, noise: Noise) -> list[Sums]:
        nonlocal exposure
        used = targets if stage.all_targets else targets[:1]
        stride = stage.stride + (len(used) > 1)  # each target samples different source pixels
        gains = [target.exposure / exposure for target in used]
        sums = [
            accumulate(
                source.levels[stage.level], target.pyramid.levels[stage.level],
                targets_from_world[i] @ pose, gains[i], noise, stage.gate, stride, 4 * i,
            )
            for i, target in enumerate(used)
        ]  # fmt: skip
        exposure /= _gain_change(sums, gains)
        return sums

    prior = _WEAK_INFORMATION if prior is None else prior
    found = _gauss_newton(linearise, world_from_source, stages, prior=prior)
    return Alignment(found.pose, exposure, found.information, found.noise, found.counts)


def align_rigidly(
    pairs: Sequence[tuple[Target, Target]], targets_from_sources: Pose, stages: Sequence[Stage]
) -> Pose:
    """Align two sets of views, each rigid in a frame of its own, by (source, target) pairs."""
    gains = [1.0] * len(pairs)
    adjoints = [poses.adjoint(poses.invert(source.world_from_camera)) for source, _ in pairs]

    def linearise(pose: Pose, stage: Stage, noise: Noise) -> list[Sums]:
        sums = []
        for i, (source, target) in enumerate(pairs):
            each = accumulate(
                source.pyramid.levels[stage.level], target.pyramid.levels[stage.level],
                poses.invert(target.world_from_camera) @ pose @ source.world_from_camera,
                gains[i], noise, stage.gate, stage.stride,
            )  # fmt: skip
            gains[i] *= _gain_change([each], [gains[i]])
            sums.append(_change_frame(each, adjoints[i]))
        return sums

    return _gauss_newton(linearise, targets_from_sources, stages, damping=_WEAK_INFORMATION).pose


def _gauss_newton(
    linearise: Callable[[Pose, Stage, Noise], list[Sums]],
    pose: Pose,
    stages: Sequence[Stage],
    prior: Float64 = _NO_INFORMATION,
    damping: Float64 = _NO_INFORMATION,
) -> _Solution:
    """Minimise the residuals over one pose, estimating their noise scales on the way.

    `linearise` returns the normal equations of each pair of views, by a twist of the pose. `prior`
    [6, 6] penalises the distance from the starting pose, and `damping` [6, 6] only each step.
    """
    noise, moved, regulariser = _INITIAL_NOISE, np.zeros(6), prior + damping
    for stage in stages:
        for _ in range(stage.iterations):
            sums = linearise(pose, stage, noise)
            noise, (of_depth, of_intensity) = term_weights(sums)
            system = np.sum([of_depth * g + of_intensity * p for g, p, _ in sums], axis=0)
            step = -np.linalg.solve(system[:6, :6] + regulariser, system[:6, 6] + prior @ moved)
            pose, moved = pose @ poses.from_twist(step), moved + step
            if step @ step < stage.tolerance**2:
                break
    return _Solution(pose, system[:6, :6], noise, [each.counts for each in sums])


def term_weights(sums: list[Sums]) -> tuple[Noise, tuple[float, float]]:
    """Return the noise scales, and the factors that turn each term's sums into information."""
    geometric = sum(each.geometric[6, 6] for each in sums)
    photometric = sum(each.photometric[6, 6] for each in sums)
    counts = Counts(*map(sum, zip(*(each.counts for each in sums), strict=True)))
    noise = Noise(
        max((geometric / max(counts.geometric, 1)) ** 0.5, _MIN_NOISE.depth),
        max((photometric / max(counts.photometric, 1)) ** 0.5, _MIN_NOISE.intensity),
    )
    weight = _INDEPENDENT_RESIDUALS / max(counts.sampled, 1)
    return noise, (weight / noise.depth**2, weight * _PHOTOMETRIC_WEIGHT / noise.intensity**2)


def _gain_change(sums: list[Sums], gains: list[float]) -> float:
    """Return the common factor on the gains that best explains the photometric residuals."""
    pairs = list(zip(sums, gains, strict=True))
    gradient = sum(each.photometric[6, 7] * gain for each, gain in pairs)
    hessian = sum(each.photometric[7, 7] * gain**2 for each, gain in pairs)
    return float(min(max(1 + gradient / (hessian + 1e-3), 0.5), 2))


def _change_frame(sums: Sums, adjoint: Float64) -> Sums:
    """Restate sums by another frame's twists, which `adjoint` [6, 6] turns into the camera's."""
    change = np.eye(len(sums.geometric))
    change[:6, :6] = adjoint
    geometric, photometric = (change.T @ term @ change for term in sums[:2])
    return Sums(geometric, photometric, sums.counts)
