"""What a merge of two maps leaves behind when later keyframes undo it.

While they were one component, each side gave up Gaussians to the other wherever their views
overlapped, and the rest were refined against the other's images.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.registration.pyramid import INVERSE_DEPTH
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Keyframe, PoseEstimate, Poses

_BEYOND = 1.25  # times the farthest depth that a keyframe measured
_STRIDE = 3  # pixels of the coarsest level


def find_splits(
    components: Iterable[Poses], keyframes: dict[int, Keyframe], before: dict[int, PoseEstimate]
) -> dict[int, list[list[Keyframe]]]:
    """Return the parts of each former component whose keyframes now lie in several."""
    parts = defaultdict[int, defaultdict[int, list[Keyframe]]](lambda: defaultdict(list))
    for index, component in enumerate(components):
        for key in component.keys() & before.keys():
            parts[before[key].component][index].append(keyframes[key])
    return {former: list(each.values()) for former, each in parts.items() if len(each) > 1}


def overlapping_across(
    parts: list[list[Keyframe]], before: dict[int, PoseEstimate], pyramids: PyramidCache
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


def _points(keyframe: Keyframe, before: dict[int, PoseEstimate], pyramids: PyramidCache) -> Float64:
    """Return some of its points [N, 3] in the former component's frame."""
    points = pyramids.coarsest(keyframe).points()[::_STRIDE, ::_STRIDE]
    return poses.transform(before[keyframe.id].refined, points[np.isfinite(points[..., 2])])
