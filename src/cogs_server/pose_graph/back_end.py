"""The back end: it detects loops, merges maps and solves the pose graphs for new keyframes."""

import logging
from dataclasses import replace

import numpy as np
import torch

from cogs_core.devices import is_gpu_full
from cogs_core.errors import ENVIRONMENT_FAULTS
from cogs_core.kernels.threads import parallel_map
from cogs_core.settings import Settings
from cogs_server.loop_closure.detection import LoopFinder
from cogs_server.loop_closure.global_registration import GlobalRegistration
from cogs_server.loop_closure.map_merging import merge_segments
from cogs_server.loop_closure.scale import ScaleCheck
from cogs_server.loop_closure.verifier import MultiViewVerifier
from cogs_server.map.numbering import choose_origin, fixed_origins
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import (
    Constraint,
    Keyframe,
    PoseEstimate,
    Poses,
    agreeing,
    among,
    by_segment,
    disagreeing,
)
from cogs_server.map.splits import find_splits, overlapping_across
from cogs_server.map.store import Store
from cogs_server.pose_graph.covisibility import measure_edges
from cogs_server.pose_graph.keyframe_graph import adjust_keyframes
from cogs_server.pose_graph.submap_graph import solve_submap_graph
from cogs_server.pose_graph.update import update_estimates

log = logging.getLogger(__name__)

_ROUNDS = 3  # of measuring covisibility edges and solving, at most
_SETTLED = (
    0.02,
    np.radians(1),
)  # metres and radians by which an edge's initial pose may have been off


class BackEnd:
    def __init__(
        self, store: Store, pyramids: PyramidCache, settings: Settings, device: torch.device
    ) -> None:
        self.scales = ScaleCheck(store, settings.loops.scale_tolerance)
        self._finder = LoopFinder(store, pyramids, self.scales, settings.loops, device)
        self._store, self._pyramids, self._settings = store, pyramids, settings
        self._verifier = MultiViewVerifier(pyramids)
        self._registration = GlobalRegistration(pyramids, self._verifier)
        self.set_aside: dict[int, Keyframe] = {}  # they stay in the store, for the next start
        self.split: set[int] = set()  # former components, whose refinement must not be committed

    def place_new_keyframes(self) -> None:
        """Estimate their poses. On a failure, go by segment and set aside those that fail."""
        placed, everything = self._store.estimates(), self._store.keyframes()
        keyframes = {key: each for key, each in everything.items() if key not in self.set_aside}
        if self._succeeds(keyframes):
            return
        working = {key: everything[key] for key in placed}
        for segment in by_segment(k for k in keyframes.values() if k.id not in placed).values():
            own = {each.id: each for each in segment}
            if self._succeeds(dict(sorted((working | own).items()))):
                working |= own
            else:
                self.set_aside |= own

    def _succeeds(self, keyframes: dict[int, Keyframe]) -> bool:
        try:
            self._place(keyframes)
        except Exception as error:
            if isinstance(error, ENVIRONMENT_FAULTS) or is_gpu_full(error):
                raise
            log.exception("Placing keyframes failed")
            return False
        return True

    def _place(self, keyframes: dict[int, Keyframe]) -> None:
        before = self._store.estimates()
        self._pyramids.know(keyframes)
        if keyframes.keys() == before.keys() and not self._holds_refuted(keyframes, before):
            return
        self._store_constraints(self.find_loops(keyframes, before))
        estimates: dict[int, PoseEstimate] = {}
        components = self._merge_maps(keyframes)
        splits = find_splits(components, keyframes, before)
        affected = {
            each.id: each
            for parts in splits.values()
            for each in overlapping_across(parts, before, self._pyramids)
        }
        # Their poses were refined against the other map too, so that correction is dropped.
        before |= {key: replace(before[key], refined=before[key].solved) for key in affected}
        for rough in components:
            estimates |= self._solve({key: keyframes[key] for key in rough}, rough, before)
        with self._store.transaction():
            self._store.set_estimates(estimates)
            fused_into = self._store.fused_into()
            for keyframe in (each for key, each in affected.items() if fused_into.get(key)):
                self._store.clear_block(keyframe)
        self.split |= splits.keys()

    def _holds_refuted(
        self, keyframes: dict[int, Keyframe], placed: dict[int, PoseEstimate]
    ) -> bool:
        """Tell whether a segment with a refuted calibration is still merged with another."""
        refuted = self._store.refutations()
        ties = {
            (keyframes[key].segment, keyframes[each.component].segment)
            for key, each in placed.items()
        }
        return any(a != b and (a in refuted or b in refuted) for a, b in ties)

    def find_loops(
        self, keyframes: dict[int, Keyframe], placed: dict[int, PoseEstimate]
    ) -> list[Constraint]:
        """Return the loops that place recognition finds for keyframes without a pose estimate."""
        new = [each for each in keyframes.values() if each.id not in placed]
        group_of = {each.segment: each.id for each in new}
        group_of |= {keyframes[key].segment: old.component for key, old in placed.items()}
        return self._finder.find(new, keyframes, group_of)

    def _merge_maps(self, keyframes: dict[int, Keyframe]) -> list[Poses]:
        needed, refuted = self._settings.loops.loops_to_join, self._store.refutations()

        def compatible(*components: Poses) -> bool:
            a, b = ([keyframes[key] for key in each] for each in components)
            return not any(each.segment in refuted for each in a + b) and self.scales.agree(a, b)

        while True:
            loops = among(self._store.constraints("loop"), keyframes)
            components = merge_segments(keyframes, loops, self._verifier, needed, compatible)
            if len(components) == 1:
                return components
            descriptors = self._store.descriptors(self._settings.loops.model)
            if not (found := self._registration.find(components, keyframes, loops, descriptors)):
                return components
            self._store_constraints(found)

    def _solve(
        self, keyframes: dict[int, Keyframe], rough: Poses, before: dict[int, PoseEstimate]
    ) -> dict[int, PoseEstimate]:
        origin = choose_origin(rough, fixed_origins(self._store))
        unchanged = {key for key, old in before.items() if old.component == origin}
        if unchanged == rough.keys():
            return {}
        component = list(keyframes.values())
        solved, loops = solve_submap_graph(component, self._verified_loops(keyframes, rough), rough)
        if self._settings.graph.adjust_keyframes:
            newcomers = [each for each in component if each.id not in unchanged]
            solved = self._adjust(newcomers, component, loops, solved)
        return update_estimates(component, origin, solved, before)

    def _verified_loops(self, keyframes: dict[int, Keyframe], rough: Poses) -> list[Constraint]:
        """Leave out loops that disagree with the poses and fail multi-view verification."""
        loops = among(self._store.constraints("loop"), rough)
        suspects = list(disagreeing(loops, rough))
        verifications = parallel_map(
            lambda loop: self._verifier.verify_loop(loop, keyframes), suspects
        )
        rejected = {loop for loop, v in zip(suspects, verifications, strict=True) if v.is_rejected}
        return [loop for loop in loops if loop not in rejected]

    def _adjust(
        self,
        waiting: list[Keyframe],
        component: list[Keyframe],
        loops: list[Constraint],
        solved: Poses,
    ) -> Poses:
        """Measure covisibility edges and solve, again for keyframes whose initial pose was poor."""
        for _ in range(_ROUNDS):
            # Edges that are far off were measured under a merge that has been undone.
            edges = agreeing(self._store.constraints("pair"), solved)
            measured = measure_edges(waiting, component, solved, edges, loops, self._pyramids)
            self._store_constraints(measured)
            covered = {each.ends for each in edges + measured}
            constraints = edges + measured + [loop for loop in loops if loop.ends not in covered]
            start, solved = solved, adjust_keyframes(component, constraints, solved)
            moved = {end for each in disagreeing(measured, start, *_SETTLED) for end in each.ends}
            if not (waiting := [each for each in component if each.id in moved]):
                break
        return solved

    def _store_constraints(self, constraints: list[Constraint]) -> None:
        with self._store.transaction():
            self._store.add_constraints(constraints)
            self.scales.save()
