"""Deciding the components: which are joined by new loops, and which must be examined again."""

from collections import Counter

from scipy.cluster.hierarchy import DisjointSet

from cogs_core.kernels.threads import parallel_map
from cogs_core.settings import Loops
from cogs_server.loop_closure.detection import LoopFinder
from cogs_server.loop_closure.global_registration import GlobalRegistration
from cogs_server.loop_closure.map_merging import merge_components, unmerged_segments
from cogs_server.loop_closure.scale import ScaleCheck
from cogs_server.loop_closure.verifier import REACH, MultiViewVerifier
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe, Poses, agreeing, among, disagreeing
from cogs_server.map.resident import Changes, Map
from cogs_server.map.store import Verdict


class MapMerger:
    def __init__(
        self,
        map_: Map,
        pyramids: PyramidCache,
        finder: LoopFinder,
        scales: ScaleCheck,
        settings: Loops,
    ) -> None:
        self._map, self._finder, self._scales, self._settings = map_, finder, scales, settings
        self._verifier = MultiViewVerifier(pyramids)
        self._registration = GlobalRegistration(pyramids, self._verifier, set(map_.estimates))
        self._verdicts = map_.store.verdicts()

    def merge(
        self,
        current: list[Poses],
        keyframes: dict[int, Keyframe],
        new: list[Keyframe],
        new_loops: list[Constraint],
    ) -> list[Poses]:
        """Return each component's keyframes, roughly placed in one frame.

        A component that neither is in doubt nor joins another is returned as it was given.
        """
        components = [
            part
            for placed in current
            for part in self._take_apart(placed, keyframes, new, new_loops)
        ]
        refuted = self._map.store.refutations()

        def compatible(*both: Poses) -> bool:
            a, b = ([keyframes[key] for key in each] for each in both)
            return not any(each.segment in refuted for each in a + b) and self._scales.agree(a, b)

        while len(components) > 1:
            loops, needed = among(self._map.loops(), keyframes), self._settings.loops_to_join
            components = merge_components(
                components, keyframes, loops, self._verifier, needed, compatible
            )
            if len(components) == 1:
                self._registration.release()
                break
            found = self._registration.find(components, keyframes, loops, self._finder.descriptors)
            if not found:
                break
            self._map.apply(Changes(constraints=found))
        return components

    def is_incompatible(self, component: list[Keyframe]) -> bool:
        """Tell whether it joins a segment whose calibration or scale has been refuted."""
        segments = {each.segment for each in component}
        return len(segments) > 1 and not (
            segments.isdisjoint(self._map.store.refutations())
            and self._scales.agree(component, component)
        )

    def unrejected(
        self, loops: list[Constraint], keyframes: dict[int, Keyframe]
    ) -> list[Constraint]:
        """Return the loops that multi-view verification does not reject.

        Verdicts are stored, and hold until a loop's windows gain keyframes.
        """
        views = {loop: self._verifier.count_views(loop, keyframes) for loop in loops}
        known = {loop: self._verdicts.get((loop.source, loop.target)) for loop in loops}
        waiting = [loop for loop, old in known.items() if not old or old.views != views[loop]]
        results = parallel_map(lambda loop: self._verifier.rejects(loop, keyframes), waiting)
        if verdicts := {
            (loop.source, loop.target): Verdict(views[loop], is_rejected)
            for loop, is_rejected in zip(waiting, results, strict=True)
        }:
            with self._map.store.transaction():
                self._map.store.set_verdicts(verdicts)
            self._verdicts |= verdicts
        return [each for each in loops if not self._verdicts[each.source, each.target].is_rejected]

    def matured(self, new: list[Keyframe], keyframes: dict[int, Keyframe]) -> list[Constraint]:
        """Return the loops that were judged on half a window, which is now complete."""
        completed = {(each.segment, each.number - REACH) for each in new}
        return [
            loop
            for loop in among(self._map.loops(), keyframes)
            if (loop.source, loop.target) in self._verdicts
            and any((keyframes[k].segment, keyframes[k].number) in completed for k in loop.ends)
        ]

    def fits_rejected_loop(self, placed: Poses) -> bool:
        """Tell whether some poses were bent by a loop that has been rejected since."""
        verdicts = ((self._verdicts.get((c.source, c.target)), c) for c in self._map.loops())
        return bool(
            agreeing((c for verdict, c in verdicts if verdict and verdict.is_rejected), placed)
        )

    def _take_apart(
        self,
        placed: Poses,
        keyframes: dict[int, Keyframe],
        new: list[Keyframe],
        new_loops: list[Constraint],
    ) -> list[Poses]:
        """Return a component with its doubtful segments detached, to be merged by their loops."""
        members, new = [keyframes[key] for key in placed], [k for k in new if k.id in placed]
        applied = agreeing(self.matured(new, keyframes), placed)
        if self.is_incompatible(members) or self.unrejected(applied, keyframes) != applied:
            return unmerged_segments(members)
        if not new:
            return [placed]
        loops = among(self._map.loops(), placed)
        contested = disagreeing(among(new_loops, placed), placed)
        pairs = _resting_on(new, loops, keyframes) | {_segments(c, keyframes) for c in contested}
        if not (doubtful := {max(pair) for pair in pairs if len(pair) == 2}):
            return [placed]
        rest = {each.id: placed[each.id] for each in members if each.segment not in doubtful}
        ties = Counter(_segments(each, keyframes) for each in agreeing(loops, rest))
        connected = DisjointSet({keyframes[key].segment for key in rest})
        for pair, count in ties.items():
            if count >= self._settings.loops_to_join:
                connected.merge(min(pair), max(pair))
        if connected.n_subsets > 1:
            return unmerged_segments(members)
        return [rest, *unmerged_segments(each for each in members if each.segment in doubtful)]


def _resting_on(
    new: list[Keyframe], loops: list[Constraint], keyframes: dict[int, Keyframe]
) -> set[frozenset[int]]:
    """Return the pairs of segments most of whose loops have new keyframes in their windows."""
    reached = {(k.segment, k.number + step) for k in new for step in range(-REACH, REACH + 1)}
    votes = Counter[frozenset[int]]()
    for loop in loops:
        is_reached = any((keyframes[k].segment, keyframes[k].number) in reached for k in loop.ends)
        votes[_segments(loop, keyframes)] += 1 if is_reached else -1
    return {pair for pair, vote in votes.items() if vote >= 0}


def _segments(loop: Constraint, keyframes: dict[int, Keyframe]) -> frozenset[int]:
    return frozenset(keyframes[end].segment for end in loop.ends)
