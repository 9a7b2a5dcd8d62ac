"""Keyframes, their pose estimates, and the constraints between them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.wire.messages import OdometryPriors

Poses = dict[int, Pose]  # by keyframe id
ROBUST_WIDTH = 3.0  # standard deviations at which a constraint's weight halves


@dataclass(frozen=True)
class PoseEstimate:
    """Where a keyframe lies in its component, a set of joined segments with one frame."""

    component: int  # the id of the keyframe that fixes the frame
    solved: Pose  # world_from_camera by the pose graph
    refined: Pose  # the same, with what refinement has added


@dataclass(frozen=True)
class Keyframe:
    id: int  # the store's, in order of arrival
    robot: str
    session: str  # new with each start of the robot's agent
    segment: int  # the store's id
    number: int
    submap: int
    frame: int
    stamp: float
    segment_from_camera: Pose = field(compare=False)
    lens: Lens = field(compare=False)
    priors: OdometryPriors = field(compare=False)

    @property
    def submap_key(self) -> tuple[int, int]:
        return self.segment, self.submap


@dataclass(frozen=True, eq=False)
class Constraint:
    """A measured pose between two keyframes.

    A `loop` was found without an initial pose, so it is evidence for merging maps. A `pair` is a
    covisibility edge, aligned from the current estimates.
    """

    kind: Literal["loop", "pair", "odometry"]
    source: int
    target: int
    target_from_source: Pose
    information: Float64  # [6, 6], of a twist of the source

    @property
    def ends(self) -> frozenset[int]:
        return frozenset([self.source, self.target])


def disagreeing(
    constraints: Sequence[Constraint], placed: Poses, metres: float = 0.3, radians: float = 0.175
) -> set[Constraint]:
    """Return those that disagree with some poses; by default, by more than noise would."""
    sources, targets, measured = stacked(constraints, placed)
    distances, angles = poses.distance_and_angle(targets @ measured, sources)
    return set(compress(constraints, (distances > metres) | (angles > radians)))


def agreeing(constraints: Iterable[Constraint], placed: Poses) -> list[Constraint]:
    """Return those that lie among some poses and agree with them."""
    off = disagreeing(inside := among(constraints, placed), placed)
    return [each for each in inside if each not in off]


def residuals(constraints: Sequence[Constraint], placed: Poses) -> Float64:
    """Return the twists [N, 6] by which the sources lie off their constraints."""
    sources, targets, measured = stacked(constraints, placed)
    return poses.to_twist(poses.invert(targets @ measured) @ sources)


def chi_squared(constraints: Sequence[Constraint], placed: Poses) -> Float64:
    errors = residuals(constraints, placed)
    information = np.reshape([each.information for each in constraints], (-1, 6, 6))
    return np.asarray(np.vecdot(errors, np.matvec(information, errors)))


def cauchy_weights(chi_squared: Float64) -> Float64:
    return 1 / (1 + chi_squared / ROBUST_WIDTH**2)


def stacked(constraints: Sequence[Constraint], placed: Poses) -> Pose:
    """Return [3, N, 4, 4]: the poses of the sources and of the targets, and the measurements."""
    rows = [(placed[c.source], placed[c.target], c.target_from_source) for c in constraints]
    return np.reshape(rows, (-1, 3, 4, 4)).swapaxes(0, 1)


def by_segment(keyframes: Iterable[Keyframe]) -> dict[int, list[Keyframe]]:
    """Group keyframes, each segment's in the order in which they were taken."""
    segments = defaultdict(list)
    for keyframe in sorted(keyframes, key=lambda each: (each.segment, each.number)):
        segments[keyframe.segment].append(keyframe)
    return dict(segments)


def by_submap(keyframes: Iterable[Keyframe]) -> list[list[Keyframe]]:
    submaps = defaultdict(list)
    for keyframe in keyframes:
        submaps[keyframe.submap_key].append(keyframe)
    return list(submaps.values())


def present_sessions(keyframes: Iterable[Keyframe], live: Container[str]) -> set[str]:
    """Return each robot's session: a live one if it has a keyframe, else the last to arrive."""
    in_order = sorted(keyframes, key=lambda each: (each.session in live, each.id))
    return set({each.robot: each.session for each in in_order}.values())


def among(constraints: Iterable[Constraint], placed: Container[int]) -> list[Constraint]:
    return [each for each in constraints if each.source in placed and each.target in placed]


def odometry(a: Keyframe, b: Keyframe) -> Pose:
    """Return `a_from_b` as the robot tracked it."""
    return poses.invert(a.segment_from_camera) @ b.segment_from_camera
