"""Keeping a near thing that moves from carrying the camera along.

Near surfaces weigh most in a fit, so a person who is in the keyframe too can outvote the room.
"""

from collections.abc import Sequence

import numpy as np

from cogs_core import poses
from cogs_core.alignment.intruders import without
from cogs_core.alignment.residuals import accumulate
from cogs_core.alignment.solver import COARSE, FINE, Alignment, Stage, Target, align
from cogs_core.alignment.surface import INVERSE_DEPTH, Level, Surface
from cogs_core.poses import Pose

_CHECK = Stage(2, 1, 0.1, 3, 2e-3, False)
_NEAR = 1.6  # times as near as the median
_LEAST_SHARE = 0.08  # of the image; a smaller foreground is outvoted anyway
_DISPUTE = 2.5  # standard deviations
_BETTER = 0.88  # of the mean squared residual


def heed_background(surface: Surface, targets: Sequence[Target], found: Alignment) -> Alignment:
    """Return the background's own alignment if it disputes the one that was found."""
    level = surface.levels[_CHECK.level]
    inverse_depth = level.pixels[..., INVERSE_DEPTH]
    if not (known := inverse_depth[inverse_depth > 0]).size:
        return found
    near = inverse_depth > _NEAR * np.median(known)
    if near.mean() < _LEAST_SHARE:
        return found
    pose, small = found.world_from_source, without(Surface((level,)), near)
    check = align(Surface(small.levels * 3), targets, pose, found.exposure, stages=[_CHECK])
    moved = poses.to_twist(poses.invert(pose) @ check.world_from_source)
    if moved @ check.information @ moved < _DISPUTE**2:
        return found
    # A real camera's small errors make the two disagree too, but hardly improve the fit.
    before, after = (
        _misfit(small.levels[0], targets[0], each, check)
        for each in (pose, check.world_from_source)
    )
    if after > _BETTER * before:
        return found
    stages = COARSE[1:] + FINE
    return align(
        without(surface, near), targets, check.world_from_source, check.exposure, stages=stages
    )


def _misfit(level: Level, target: Target, world_from_source: Pose, like: Alignment) -> float:
    """Return the mean robust square of the photometric residuals."""
    pose, gain = (
        poses.invert(target.world_from_camera) @ world_from_source,
        target.exposure / like.exposure,
    )
    other = target.surface.levels[_CHECK.level]
    sums = accumulate(level, other, pose, gain, like.noise, _CHECK.gate)
    return float(sums.photometric[6, 6] / max(sums.counts.photometric, 1))
