"""Covisibility edges: dense relative poses between overlapping keyframes of any robots."""

from collections import Counter

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.kernels.threads import parallel_map
from cogs_core.registration.solver import COARSE, FINE, Stage, Target, align
from cogs_server.loop_closure.two_view import agreement, compare
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe, Poses

_MIN_OVERLAP = 0.25
_LOOSE_GATE = 0.15  # relative depth; the poses still hold the drift inside submaps
_SHORTLIST = 64  # keyframes whose overlap is measured, of those that look at nearby points
# Robust weights converge slowly, so a last stage removes the bias towards the initial poses.
_STAGES = (*COARSE, *FINE, Stage(0, 2, 0.02, 10, 2e-5, True))
_PARTNERS, _PER_SUBMAP = 8, 3


def measure_edges(
    new: list[Keyframe],
    by_id: dict[int, Keyframe],
    rough: Poses,
    foci: Float64,
    known: list[Constraint],
    loops: list[Constraint],
    pyramids: PyramidCache,
) -> list[Constraint]:
    """Align each new keyframe to those of its component that see most of its view.

    The ends of its loops are aligned again too, which replaces each loop's rougher pose. `foci`
    [K, 3] are in the order of `rough`, and `known` edges are not measured again.
    """
    new_ids = {each.id for each in new}
    wanted = {
        loop.ends: (by_id[loop.source], by_id[loop.target]) for loop in loops if loop.ends & new_ids
    }
    for keyframe in new:
        shortlist = [by_id[k] for k in shortlisted([keyframe.id], rough, foci) if k != keyframe.id]
        for partner in _partners(keyframe, shortlist, rough, pyramids):
            wanted[frozenset([keyframe.id, partner.id])] = keyframe, partner
    for pair in known:
        wanted.pop(pair.ends, None)
    measured = parallel_map(lambda pair: _measure(*pair, rough, pyramids), wanted.values())
    return [pair for pair in measured if pair is not None]


def shortlisted(keyframes: list[int], rough: Poses, foci: Float64) -> list[int]:
    """Return some keyframes with those that look at the nearest points, and so may overlap them."""
    keys, found = list(rough), dict.fromkeys(keyframes)
    for key in keyframes:
        nearest = np.linalg.norm(foci - foci[keys.index(key)], axis=1).argsort()
        found |= dict.fromkeys(keys[i] for i in nearest[:_SHORTLIST])
    return list(found)


def _partners(
    keyframe: Keyframe, others: list[Keyframe], rough: Poses, pyramids: PyramidCache
) -> list[Keyframe]:
    """Choose by overlap, but from several submaps: edges between submaps correct drift."""

    def overlap(other: Keyframe) -> float:
        relative = poses.invert(rough[other.id]) @ rough[keyframe.id]
        counts = compare(
            pyramids.coarsest(keyframe), pyramids.coarsest(other), relative, _LOOSE_GATE, 2
        )
        return counts.matched / max(counts.sampled, 1)

    overlaps = {other: overlap(other) for other in others}
    taken: Counter[tuple[int, int]] = Counter()
    rank = {}
    for other in sorted(others, key=lambda other: -overlaps[other]):
        if overlaps[other] > _MIN_OVERLAP and taken[other.submap_key] < _PER_SUBMAP:
            rank[other] = taken[other.submap_key]
            taken[other.submap_key] += 1
    return sorted(rank, key=lambda other: rank[other])[:_PARTNERS]


def _measure(
    source: Keyframe, target: Keyframe, rough: Poses, pyramids: PyramidCache
) -> Constraint | None:
    guess = poses.invert(rough[target.id]) @ rough[source.id]
    a, b = pyramids.full(source), pyramids.full(target)
    found = align(a, [Target(b, np.eye(4))], guess, stages=_STAGES)
    overlap, conflict, correlation = agreement(a, b, found.world_from_source)
    if overlap < 0.1 or conflict > 0.15 or correlation < 0.4:
        return None
    return Constraint("pair", source.id, target.id, found.world_from_source, found.information)
