"""Map merging: grouping segments into components by loops that agree with each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.loop_closure.multi_view import relative
from cogs_server.loop_closure.verifier import MultiViewVerifier
from cogs_server.map.records import Constraint, Keyframe, Poses, by_segment

# Two loops agree if they differ by no more than this, plus drift over the distance between them.
_METRES, _RADIANS, _DRIFT = 0.3, np.radians(12), 0.05
_VERIFIED = 3  # loops of a hypothesis that get multi-view verification


class Hypothesis(NamedTuple):
    """That two components, given by their indices, be merged."""

    a: int
    b: int
    support: list[Constraint]  # loops that agree, the most typical first


def unmerged_segments(keyframes: Iterable[Keyframe]) -> list[Poses]:
    """Return each segment as a component of its own, as its robot tracked it."""
    segments = by_segment(keyframes).values()
    return [{each.id: each.segment_from_camera for each in segment} for segment in segments]


def merge_components(
    components: list[Poses],
    keyframes: dict[int, Keyframe],
    loops: list[Constraint],
    verifier: MultiViewVerifier,
    loops_to_join: int,
    compatible: Callable[[Poses, Poses], bool] = lambda *_: True,
) -> list[Poses]:
    """Return each component's keyframes, roughly placed in one frame."""
    components = components.copy()
    while True:
        for a, b, support in _hypotheses(components, loops, loops_to_join):
            if not compatible(components[a], components[b]):
                continue
            a_from_b = _verify(support, components[a], components[b], keyframes, verifier)
            if a_from_b is not None:
                moved = {key: a_from_b @ pose for key, pose in components.pop(b).items()}
                components[a] = components[a] | moved
                break
        else:
            return components


def _hypotheses(components: list[Poses], loops: list[Constraint], needed: int) -> list[Hypothesis]:
    """Return the merges that enough loops agree on, the best supported first."""
    index_of = {key: index for index, component in enumerate(components) for key in component}
    between = defaultdict(list)
    for loop in loops:
        a, b = sorted([index_of[loop.source], index_of[loop.target]])
        if a != b:
            between[a, b].append(loop)
    hypotheses = []
    for (a, b), left in between.items():
        # An aliased place may gather more loops than the true one, so keep every consensus set.
        while left and len(support := _consensus(left, components[a], components[b])) >= needed:
            hypotheses.append(Hypothesis(a, b, support))
            left = [loop for loop in left if loop not in support]
    return sorted(hypotheses, key=lambda hypothesis: -len(hypothesis.support))


def _consensus(loops: list[Constraint], a: Poses, b: Poses) -> list[Constraint]:
    """Return the largest consensus set, beginning with the loop that the others agree with."""
    in_a, in_b = np.array([_keyframe_of_b(loop, a, b) for loop in loops]).swapaxes(0, 1)
    votes = []
    for guess, pose in zip(in_a @ poses.invert(in_b), in_b, strict=True):
        metres, radians = poses.distance_and_angle(in_a, guess @ in_b)
        apart = np.linalg.norm(in_b[:, :3, 3] - pose[:3, 3], axis=1)
        votes.append((metres < _METRES + _DRIFT * apart) & (radians < _RADIANS))
    best = int(np.argmax(np.sum(votes, axis=1)))
    return [loops[best], *(loops[i] for i in np.flatnonzero(votes[best]) if i != best)]


def _keyframe_of_b(loop: Constraint, a: Poses, b: Poses) -> tuple[Pose, Pose]:
    """Return its pose in frame a by the loop, and in frame b."""
    if loop.target in a:
        return a[loop.target] @ loop.target_from_source, b[loop.source]
    return a[loop.source] @ poses.invert(loop.target_from_source), b[loop.target]


def _verify(
    support: list[Constraint],
    a: Poses,
    b: Poses,
    keyframes: dict[int, Keyframe],
    verifier: MultiViewVerifier,
) -> Pose | None:
    """Return `a_from_b` if the loops pass multi-view verification."""
    sampled = [
        support[i] for i in np.unique(np.linspace(0, len(support) - 1, _VERIFIED).astype(int))
    ]
    verifications = [verifier.verify_loop(loop, keyframes) for loop in sampled]
    passed = [
        (loop, v) for loop, v in zip(sampled, verifications, strict=True) if not v.is_rejected
    ]
    ends = {key for loop in support for key in (loop.source, loop.target)}
    # Loops that all share one keyframe are not independent evidence.
    independent = min(len(ends & side.keys()) for side in (a, b)) >= 2
    convincing = any(v.is_accepted or (independent and v.is_distinctive) for _, v in passed)
    if 2 * len(passed) <= len(sampled) or not convincing:
        return None
    loop, verification = passed[0]
    pair = keyframes[loop.source], keyframes[loop.target]
    aligned = replace(loop, target_from_source=relative(pair, verification.target_from_source))
    in_a, in_b = _keyframe_of_b(aligned, a, b)
    return in_a @ poses.invert(in_b)
