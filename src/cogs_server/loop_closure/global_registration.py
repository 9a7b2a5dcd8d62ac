"""Global registration: loops between components that place recognition has not merged.

A pose hypothesis comes from a single loop, from odometry across a gap in tracking, or from the
submaps' geometry. It is accepted only if it passes multi-view verification at the stricter
thresholds.
"""

from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.geometry import poses
from cogs_core.kernels.threads import parallel_map
from cogs_core.registration.solver import FINE, Target, align
from cogs_server.loop_closure.correlative_matching import LevelledCloud, levelled_cloud, register
from cogs_server.loop_closure.multi_view import (
    KeyframeWindow,
    Verification,
    relative,
    verify_windows,
)
from cogs_server.loop_closure.verifier import REACH, MultiViewVerifier
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe, Poses, by_segment, by_submap

_PARTNERS = 3  # submaps of other components that each submap is registered to
_GROWTH = 3  # keyframes that two submaps must gain before they are registered again
_SAME_METRES, _SAME_RADIANS = 0.2, np.radians(5)
_CACHED_CLOUDS = 32  # of up to 10 MB each


class GlobalRegistration:
    def __init__(
        self, pyramids: PyramidCache, verifier: MultiViewVerifier, tried: Container[int] = ()
    ) -> None:
        """Hypotheses on the keyframes `tried` alone were rejected before this start."""
        self._pyramids, self._verifier, self._tried = pyramids, verifier, tried
        self._cloud = lru_cache(_CACHED_CLOUDS)(self._build_cloud)
        self._registered_at: dict[frozenset[object], int] = {}  # keyframes, by pair of submaps

    def find(
        self,
        components: list[Poses],
        keyframes: dict[int, Keyframe],
        loops: list[Constraint],
        descriptors: dict[int, Float32],
    ) -> list[Constraint]:
        """Return the loops of the first accepted hypothesis that adds to the known ones."""
        index_of = {key: index for index, each in enumerate(components) for key in each}
        known = {(loop.source, loop.target) for loop in loops}
        sources = (
            (
                self._verifier.verify_loop(loop, keyframes)
                for loop in _single_loops(loops, keyframes, index_of)
                if self._is_untried(keyframes[loop.source], keyframes[loop.target])
            ),
            self._across_gaps(keyframes, index_of),
            self._by_geometry(keyframes, index_of, descriptors),
        )
        for verifications in sources:
            for verification in verifications:
                if verification.is_accepted and any(
                    (a.id, b.id) not in known for a, b in verification.pairs
                ):
                    return self._loops_of(verification)
        return []

    def release(self) -> None:
        self._cloud.cache_clear()

    def _is_untried(self, *ends: Keyframe) -> bool:
        return any(
            k.id not in self._tried for end in ends for k in self._pyramids.around(end, REACH)
        )

    def _across_gaps(
        self, keyframes: dict[int, Keyframe], index_of: dict[int, int]
    ) -> Iterator[Verification]:
        """Verify that each segment begins where its robot's odometry says."""
        segments = sorted(
            by_segment(keyframes.values()).values(), key=lambda s: (s[0].session, s[0].frame)
        )
        for (*_, last), (first, *_) in pairwise(segments):
            is_gap = last.session == first.session and index_of[last.id] != index_of[first.id]
            if is_gap and self._is_untried(last, first):
                before, after = (
                    poses.from_tum(np.array(k.priors.odom_from_camera)) for k in (last, first)
                )
                yield self._verifier.verify_hypothesis(first, last, poses.invert(before) @ after)

    def _by_geometry(
        self,
        keyframes: dict[int, Keyframe],
        index_of: dict[int, int],
        descriptors: dict[int, Float32],
    ) -> Iterator[Verification]:
        for sources, targets in _likely_submaps(keyframes, index_of, descriptors):
            if all(each.id in self._tried for each in sources + targets):
                continue
            key = frozenset([sources[0].submap_key, targets[0].submap_key])
            size = len(sources) + len(targets)
            closed = all(self._pyramids.around(s[-1], 1)[-1] != s[-1] for s in (sources, targets))
            if size - self._registered_at.get(key, -_GROWTH) >= (1 if closed else _GROWTH):
                self._registered_at[key] = size
                yield from self._register(sources, targets)

    def _register(self, sources: KeyframeWindow, targets: KeyframeWindow) -> list[Verification]:
        """Return the accepted pose between two submaps, if it is unique."""
        source, target = self._cloud(sources), self._cloud(targets)
        if source is None or target is None:
            return []
        verifications = parallel_map(
            lambda guess: verify_windows(sources, targets, guess, self._pyramids),
            register(source, target),
        )
        if not (
            accepted := [verification for verification in verifications if verification.is_accepted]
        ):
            return []
        pair = accepted[0].pairs[0]
        fits = np.array(
            [relative(pair, verification.target_from_source) for verification in accepted]
        )
        metres, radians = poses.distance_and_angle(fits[0], fits)
        if metres.max() > _SAME_METRES or radians.max() > _SAME_RADIANS:
            return []
        # Verify again on full windows, which reach beyond the two submaps.
        return [] if self._verifier.verify_hypothesis(*pair, fits[0]).is_rejected else accepted[:1]

    def _loops_of(self, verification: Verification) -> list[Constraint]:
        """Return a loop for each view pair, at the windows' pose: one pair may not fix it."""
        weigh = [FINE[-1]._replace(iterations=2)]
        loops = []
        for source, target in verification.pairs:
            pose = relative((source, target), verification.target_from_source)
            a, b = self._pyramids.full(source), self._pyramids.full(target)
            information = align(a, [Target(b, np.eye(4))], pose, stages=weigh).information
            loops.append(Constraint("loop", source.id, target.id, pose, information))
        return loops

    def _build_cloud(self, submap: KeyframeWindow) -> LevelledCloud | None:
        return levelled_cloud(submap, self._pyramids)


def _single_loops(
    loops: list[Constraint], keyframes: dict[int, Keyframe], index_of: dict[int, int]
) -> list[Constraint]:
    """Return a loop for each two submaps that have one but lie in different components."""
    across = {
        frozenset(keyframes[end].submap_key for end in (loop.source, loop.target)): loop
        for loop in reversed(loops)
        if index_of[loop.source] != index_of[loop.target]
    }
    return list(across.values())


def _likely_submaps(
    keyframes: dict[int, Keyframe], index_of: dict[int, int], descriptors: dict[int, Float32]
) -> list[tuple[KeyframeWindow, KeyframeWindow]]:
    """Pair each submap with those of other components that look most like it, the best first."""
    submaps = [
        tuple(each) for each in by_submap(sorted(keyframes.values(), key=lambda k: k.number))
    ]
    means = np.array([np.mean([descriptors[k.id] for k in submap], axis=0) for submap in submaps])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    similarity, component = means @ means.T, np.array([index_of[s[0].id] for s in submaps])
    pairs = set()
    for i, ranked in enumerate(np.argsort(-similarity)):
        others = ranked[component[ranked] != component[i]][:_PARTNERS].tolist()
        pairs |= {(max(i, j), min(i, j)) for j in others}
    return [(submaps[i], submaps[j]) for i, j in sorted(pairs, key=lambda at: -similarity[at])]
