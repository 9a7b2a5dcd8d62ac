"""Two-view verification: dense checks that two keyframes show the same surfaces."""

from typing import NamedTuple

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.correlation import cross_correlation
from cogs_core.registration.pyramid import Level, Pyramid
from cogs_core.registration.residuals import Counts, Noise, accumulate
from cogs_core.registration.solver import Alignment, Target, align

_GATE = 0.05  # relative difference in depth


class Agreement(NamedTuple):
    """Each figure is the worse of the two directions."""

    overlap: float  # share of one view's points that lie on the other's surface
    conflict: float  # share of the comparable ones that lie where the other saw empty space
    correlation: float  # of the fine texture in the overlap


def verify(source: Pyramid, target: Pyramid, guess: Pose) -> Alignment | None:
    """Align from a guess at `target_from_source`, and return the fit if the views agree."""
    found = align(source, [Target(target, np.eye(4))], guess)
    overlap, conflict, correlation = agreement(source, target, found.world_from_source)
    return found if overlap > 0.15 and conflict < 0.08 and correlation > 0.6 else None


def agreement(source: Pyramid, target: Pyramid, target_from_source: Pose) -> Agreement:
    a, b = source.levels[1], target.levels[1]
    directions = (a, b, target_from_source), (b, a, poses.invert(target_from_source))
    counts = [compare(*direction, _GATE, stride=2) for direction in directions]
    return Agreement(
        overlap=min(each.matched / max(each.sampled, 1) for each in counts),
        conflict=max(1 - each.matched / max(each.unhidden, 1) for each in counts),
        correlation=min(cross_correlation(*direction).correlation for direction in directions),
    )


def compare(
    source: Level, target: Level, target_from_source: Pose, gate: float, stride: int = 1
) -> Counts:
    """Count how the source's points lie against the target's surface."""
    return accumulate(source, target, target_from_source, 1.0, Noise(1.0, 1.0), gate, stride).counts
