"""Which segments belong together.

Components are derived afresh from the raw loops each time, so later evidence can undo a join.
"""

from collections import defaultdict
from itertools import product

import numpy as np

from cogs_core import poses
from cogs_core.poses import Pose
from cogs_server.loops.verification import compare
from cogs_server.model import Constraint, Keyframe, Poses, by_segment
from cogs_server.surfaces import Surfaces

# Two loops agree if they differ by no more than this, plus drift over the distance between them.
_METRES, _RADIANS, _DRIFT = 0.25, np.radians(8), 0.05
_WITNESSES = 12  # keyframes on each side of a loop, along its segments, that may contradict it
_MAX_WITNESSES = 40
_LOOSE_GATE = 0.15  # relative depth; wide enough for drift among the witnesses
_MAX_CONFLICT = 0.08


def join_segments(
    keyframes: dict[int, Keyframe], loops: list[Constraint], surfaces: Surfaces, loops_to_join: int
) -> list[Poses]:
    """Return each component's keyframes, roughly placed in one frame."""
    segments = by_segment(keyframes.values())
    components = [{k.id: k.segment_from_camera for k in each} for each in segments.values()]
    while True:
        for a, b, a_from_b, support in _proposals(components, loops, loops_to_join):
            moved = {key: a_from_b @ pose for key, pose in components[b].items()}
            ends = [keyframes[key] for loop in support for key in (loop.source, loop.target)]
            if not _contradicted(ends, components[a], moved, segments, surfaces):
                components[a] |= moved
                del components[b]
                break
        else:
            return components


def _proposals(
    components: list[Poses], loops: list[Constraint], loops_to_join: int
) -> list[tuple[int, int, Pose, list[Constraint]]]:
    """Return the joins (a, b, a_from_b, loops) that enough loops agree on, the best first."""
    index_of = {key: index for index, component in enumerate(components) for key in component}
    between = defaultdict(list)
    for loop in loops:
        a, b = sorted([index_of[loop.source], index_of[loop.target]])
        if a != b:
            between[a, b].append(loop)
    proposals = []
    for (a, b), candidates in between.items():
        a_from_b, support = _consensus(candidates, components[a], components[b])
        ends = {key for loop in support for key in (loop.source, loop.target)}
        # One view of a look-alike matches all its neighbours, so each side must give two.
        independent = min(len(ends & components[side].keys()) for side in (a, b)) >= 2
        if independent and len(support) >= loops_to_join:
            proposals.append((a, b, a_from_b, support))
    return sorted(proposals, key=lambda proposal: -len(proposal[3]))


def _consensus(loops: list[Constraint], a: Poses, b: Poses) -> tuple[Pose, list[Constraint]]:
    """Return the `a_from_b` that most loops agree with, and those loops."""

    def keyframe_of_b(loop: Constraint) -> tuple[Pose, Pose]:
        """Return its pose in frame a by the loop, and in frame b."""
        if loop.target in a:
            return a[loop.target] @ loop.target_from_source, b[loop.source]
        return a[loop.source] @ poses.invert(loop.target_from_source), b[loop.target]

    in_a, in_b = np.array([keyframe_of_b(loop) for loop in loops]).swapaxes(0, 1)
    guesses = in_a @ poses.invert(in_b)
    votes = []
    for guess, pose in zip(guesses, in_b, strict=True):
        metres, radians = poses.distance_and_angle(in_a, guess @ in_b)
        apart = np.linalg.norm(in_b[:, :3, 3] - pose[:3, 3], axis=1)
        votes.append((metres < _METRES + _DRIFT * apart) & (radians < _RADIANS))
    best = int(np.argmax(np.sum(votes, axis=1)))
    return guesses[best], [loop for loop, vote in zip(loops, votes[best], strict=True) if vote]


def _contradicted(
    ends: list[Keyframe],
    a: Poses,
    b: Poses,
    segments: dict[int, list[Keyframe]],
    surfaces: Surfaces,
) -> bool:
    """Tell whether, around the loops, one side has surfaces where the other saw empty space.

    Two look-alike corners pass every check on the views that match. Their surroundings do not.
    """
    near = {
        other.id: other
        for end in set(ends)
        for other in segments[end.segment]
        if abs(other.number - end.number) <= _WITNESSES
    }
    sides = [[near[key] for key in sorted(near) if key in side] for side in (a, b)]
    ours, theirs = (side[:: len(side) // _MAX_WITNESSES + 1] for side in sides)
    matched = unhidden = 0.0
    for i, j in product(ours, theirs):
        i_from_j = poses.invert(a[i.id]) @ b[j.id]
        for source, target, pose in (j, i, i_from_j), (i, j, poses.invert(i_from_j)):
            counts = compare(
                surfaces.coarsest(source), surfaces.coarsest(target), pose, _LOOSE_GATE, 2
            )
            matched, unhidden = matched + counts.matched, unhidden + counts.unhidden
    return matched < (1 - _MAX_CONFLICT) * unhidden
