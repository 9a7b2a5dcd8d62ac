"""Multi-view verification: testing a relative pose on all views of two keyframe windows.

Under perceptual aliasing, the two views that matched pass every check. The views around them show
free-space conflicts or differing texture.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Array, Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.geometry.voxels import sum_by_voxel
from cogs_core.registration.correlation import shared_detail
from cogs_core.registration.pyramid import NORMAL
from cogs_core.registration.solver import Stage, Target, align_rigidly
from cogs_server.loop_closure.two_view import compare
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Keyframe

FINE_ONLY = (Stage(1, 2, 0.03, 8, 1e-3, True),)
COARSE_TO_FINE = (Stage(3, 1, 0.1, 10, 4e-3, True), Stage(2, 1, 0.05, 6, 2e-3, True), *FINE_ONLY)
_PAIRS, _LEAST_OVERLAP = 8, 0.03
_LOOSE_GATE = 0.12  # relative depth; wide enough for the drift inside a window
_LEVEL, _PATCH, _PATCH_PIXELS = 1, 0.2, 12  # texture is compared in cubes of this many metres
_CONTRAST = 0.006  # RMS intensity of fine texture, above sensor noise
_MATCHING, _DIFFERING = 0.7, 0.2  # correlations
_OFF_PLANE = 0.15  # metres

KeyframeWindow = tuple[Keyframe, ...]  # of one segment
Pair = tuple[Keyframe, Keyframe]


class Patches(NamedTuple):
    """Counts of the textured cubes of surface that both sides saw."""

    matching: int
    differing: int
    matching_off_plane: int  # away from the plane that most of them lie in


@dataclass(frozen=True)
class Verification:
    target_from_source: Pose  # between the two segments' frames
    pairs: list[Pair]  # that overlap most
    conflict: float  # share of the comparable points that lie where the other saw empty space
    patches: Patches

    @property
    def is_rejected(self) -> bool:
        return self.conflict > 0.08 or self.patches.differing > 0.3 * self.patches.matching + 10

    @property
    def is_distinctive(self) -> bool:
        """Tell whether more matches than a poster or a window, which other rooms have too."""
        return self.patches.matching_off_plane >= 4 or self.patches.matching >= 120

    @property
    def is_accepted(self) -> bool:
        """Apply the stricter thresholds, for a hypothesis that no agreeing loops support.

        Floors and posters repeat, and a global search finds small matches between any two rooms.
        """
        matching, differing, off_plane = self.patches
        return (
            self.conflict < 0.04 and matching >= 80 and differing < matching / 5 and off_plane >= 25
        )


def verify_windows(
    sources: KeyframeWindow,
    targets: KeyframeWindow,
    guess: Pose,
    pyramids: PyramidCache,
    stages: Sequence[Stage] = COARSE_TO_FINE,
) -> Verification:
    """Align two windows and score the fit. `guess` is the pose between their segments' frames."""
    pairs, _ = _overlapping_pairs(sources, targets, guess, pyramids)
    if not pairs:
        return Verification(guess, [], 1.0, Patches(0, 0, 0))
    # Aligned about a camera, since a segment's origin may be far away.
    pivot = pairs[0][0].segment_from_camera
    views = [
        (
            Target(pyramids.full(a), poses.invert(pivot) @ a.segment_from_camera),
            Target(pyramids.full(b), b.segment_from_camera),
        )
        for a, b in pairs
    ]
    found = align_rigidly(views, guess @ pivot, stages) @ poses.invert(pivot)
    pairs, conflict = _overlapping_pairs(sources, targets, found, pyramids)
    return Verification(found, pairs, conflict, _compare_texture(pairs, found, pyramids))


def relative(pair: Pair, target_from_source: Pose) -> Pose:
    """Return the pose between two keyframes, given the one between their segments' frames."""
    source, target = (each.segment_from_camera for each in pair)
    return poses.invert(target) @ target_from_source @ source


def _overlapping_pairs(
    sources: KeyframeWindow, targets: KeyframeWindow, pose: Pose, pyramids: PyramidCache
) -> tuple[list[Pair], float]:
    """Return the view pairs that overlap most, spread over many keyframes, and the conflict."""
    overlaps, matched, unhidden = {}, 0.0, 0.0
    for pair in product(sources, targets):
        (a, b), b_from_a = map(pyramids.coarsest, pair), relative(pair, pose)
        both = (
            compare(a, b, b_from_a, _LOOSE_GATE, 2),
            compare(b, a, poses.invert(b_from_a), _LOOSE_GATE, 2),
        )
        matched += sum(each.matched for each in both)
        unhidden += sum(each.unhidden for each in both)
        overlaps[pair] = np.mean([each.matched / max(each.sampled, 1) for each in both])
    chosen: list[Pair] = []
    priority = {pair: overlap for pair, overlap in overlaps.items() if overlap > _LEAST_OVERLAP}
    while priority and len(chosen) < _PAIRS:
        chosen.append(best := max(priority, key=lambda pair: priority[pair]))
        del priority[best]
        for pair in priority:
            priority[pair] *= 0.5 ** ((pair[0] is best[0]) + (pair[1] is best[1]))
    return chosen, 1 - matched / max(unhidden, 1)


def _compare_texture(pairs: list[Pair], pose: Pose, pyramids: PyramidCache) -> Patches:
    rows = [np.empty((0, 9))]
    for pair in pairs:
        ours, theirs = (pyramids.full(each).levels[_LEVEL] for each in pair)
        shared, a, b = shared_detail(ours, theirs, relative(pair, pose))
        frame, a, b = pair[0].segment_from_camera, a[shared], b[shared]
        normals = np.nan_to_num(ours.pixels[shared, NORMAL : NORMAL + 3]) @ frame[:3, :3].T
        points = poses.transform(frame, ours.points()[shared])
        rows.append(np.column_stack([points, normals, a * a, b * b, a * b]))
    means = _per_patch(np.concatenate(rows))
    ours_squared, theirs_squared, products = means[:, 6:].T
    correlation = products / np.sqrt(ours_squared * theirs_squared + 1e-12)
    matching = (np.minimum(ours_squared, theirs_squared) > _CONTRAST**2) & (correlation > _MATCHING)
    differing = (np.maximum(ours_squared, theirs_squared) > 4 * _CONTRAST**2) & (
        correlation < _DIFFERING
    )
    return Patches(
        int(matching.sum()),
        int(differing.sum()),
        _off_plane(means[matching, :3], means[matching, 3:6]),
    )


def _per_patch(rows: Float64) -> Float64:
    """Average rows [N, C], which begin with a point, over the cubes that hold enough of them."""
    sums = sum_by_voxel(rows[:, :3], np.column_stack([rows, np.ones(len(rows))]), _PATCH)
    sums = sums[sums[:, -1] >= _PATCH_PIXELS]
    return np.asarray(sums[:, :-1] / sums[:, -1:])


def _off_plane(points: Array, normals: Array) -> int:
    """Count the points [N, 3] that lie off the dominant plane."""
    normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)
    distances = normals @ points.T - np.vecdot(normals, points)[:, None]
    off = (abs(distances) > _OFF_PLANE).sum(axis=1)[normals.any(axis=1)]
    return int(off.min(initial=len(points)))
