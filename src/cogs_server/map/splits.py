"""What a merge of two maps leaves behind when later keyframes undo it.

While they were one component, each side gave up Gaussians to the other wherever their views
overlapped, and the rest were refined against the other's images.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import permutations

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.registration.pyramid import INVERSE_DEPTH
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe, PoseEstimate, Poses, agreeing, disagreeing

_BEYOND = 1.25  # times the farthest depth that a keyframe measured
_STRIDE = 3  # pixels of the coarsest level


def find_splits(
    components: Iterable[Poses], keyframes: dict[int, Keyframe], before: Mapping[int, PoseEstimate]
) -> dict[int, list[list[Keyframe]]]:
    """Return the parts of each former component whose keyframes now lie in several."""
    parts = defaultdict[int, defaultdict[int, list[Keyframe]]](lambda: defaultdict(list))
    for index, component in enumerate(components):
        for key in component.keys() & before.keys():
            parts[before[key].component][index].append(keyframes[key])
    return {former: list(each.values()) for former, each in parts.items() if len(each) > 1}


def find_realignments(
    loops: list[Constraint],
    keyframes: dict[int, Keyframe],
    before: Mapping[int, PoseEstimate],
    changed: Mapping[int, PoseEstimate],
) -> dict[int, list[list[Keyframe]]]:
    """Return the same for components in which a segment has been merged again somewhere else.

    That shows in its loops with another segment: most of those that fitted no longer do.
    """
    ends = {end for loop in loops if not loop.ends.isdisjoint(changed) for end in loop.ends}
    old = {key: before[key].solved for key in ends if key in before}
    fitted = [
        c for c in agreeing(loops, old) if before[c.source].component == before[c.target].component
    ]
    broken = disagreeing(fitted, {key: changed.get(key, before[key]).solved for key in old})
    votes = Counter[tuple[int, int, int]]()
    for loop in fitted:
        older, newer = sorted(keyframes[end].segment for end in (loop.source, loop.target))
        votes[before[loop.source].component, older, newer] += 1 if loop in broken else -1
    moved = defaultdict[int, set[int]](set)
    for (former, older, newer), vote in votes.items():
        if vote > 0 and older != newer:
            moved[former].add(newer)
    found = {}
    for former, segments in moved.items():
        members = [keyframes[key] for key, each in before.items() if each.component == former]
        found[former] = [[k for k in members if (k.segment in segments) == side] for side in (0, 1)]
    return found


def overlapping_across(
    parts: list[list[Keyframe]], before: Mapping[int, PoseEstimate], pyramids: PyramidCache
) -> set[Keyframe]:
    """Return the keyframes whose field of view, at their former poses, met another part's."""
    found = set()
    for ours, theirs in permutations(parts, 2):
        clouds = [_points(each, before, pyramids) for each in theirs]
        points, owner = np.vstack(clouds), np.repeat(np.arange(len(clouds)), list(map(len, clouds)))
        for keyframe in ours:
            camera_from_world = poses.invert(before[keyframe.id].refined)
            local = poses.transform(camera_from_world, points)
            # Whatever lies beyond the keyframe's farthest point was hidden from it.
            reach = _BEYOND / np.nanmin(pyramids.coarsest(keyframe).pixels[..., INVERSE_DEPTH])
            seen = keyframe.lens.pinhole.sees(local) & (local[:, 2] < reach)
            if seen.any():
                found |= {keyframe, *(theirs[i] for i in np.unique(owner[seen]))}
    return found


def _points(
    keyframe: Keyframe, before: Mapping[int, PoseEstimate], pyramids: PyramidCache
) -> Float64:
    """Return some of its points [N, 3] in the former component's frame."""
    points = pyramids.coarsest(keyframe).points()[::_STRIDE, ::_STRIDE]
    return poses.transform(before[keyframe.id].refined, points[np.isfinite(points[..., 2])])
