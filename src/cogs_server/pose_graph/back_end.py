"""The back end: it detects loops, merges maps and solves the pose graphs for new keyframes."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import torch

from cogs_core.devices import is_gpu_full
from cogs_core.errors import ENVIRONMENT_FAULTS
from cogs_core.settings import Settings
from cogs_server.loop_closure.detection import LoopFinder
from cogs_server.loop_closure.merger import MapMerger
from cogs_server.loop_closure.scale import ScaleCheck
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe, PoseEstimate, by_segment
from cogs_server.map.resident import Changes, Map
from cogs_server.map.splits import find_realignments, find_splits, overlapping_across
from cogs_server.pose_graph.estimator import PoseEstimator
from cogs_server.pose_graph.solver import GraphSolver
from cogs_server.pose_graph.update import predict_poses

log = logging.getLogger(__name__)


class BackEnd:
    def __init__(
        self,
        map_: Map,
        pyramids: PyramidCache,
        settings: Settings,
        device: torch.device,
        solver: GraphSolver,
    ) -> None:
        self._map, self._pyramids = map_, pyramids
        self.scales = ScaleCheck(map_.store, settings.loops.scale_tolerance)
        self._finder = LoopFinder(map_.store, pyramids, self.scales, settings.loops, device)
        self._merger = MapMerger(map_, pyramids, self._finder, self.scales, settings.loops)
        self._estimator = PoseEstimator(map_, pyramids, self._merger, settings.graph, solver)
        self.set_aside: dict[int, Keyframe] = {}  # they stay in the store, for the next start
        self.split: set[int] = set()  # former components, whose refinement must not be committed

    def place_new_keyframes(self) -> None:
        """Estimate their poses. On a failure, go by segment and set aside those that fail."""
        everything = self._map.keyframes()
        keyframes = {key: each for key, each in everything.items() if key not in self.set_aside}
        if self._succeeds(keyframes):
            return
        working = {key: everything[key] for key in self._map.estimates}
        for segment in by_segment(k for k in keyframes.values() if k.id not in working).values():
            own = {each.id: each for each in segment}
            if self._succeeds(dict(sorted((working | own).items()))):
                working |= own
            else:
                self.set_aside |= own

    def settle(self) -> None:
        """Solve in batch the components that have grown, which brings every weight up to date."""
        self._estimator.settle()

    def find_loops(
        self, keyframes: dict[int, Keyframe], placed: Mapping[int, PoseEstimate]
    ) -> list[Constraint]:
        """Return the loops that place recognition finds for keyframes without a pose estimate."""
        new = [each for each in keyframes.values() if each.id not in placed]
        group_of = {each.segment: each.id for each in new}
        group_of |= {keyframes[key].segment: old.component for key, old in placed.items()}
        return self._finder.find(new, keyframes, group_of)

    def _succeeds(self, keyframes: dict[int, Keyframe]) -> bool:
        try:
            self._place(keyframes)
        except Exception as error:
            self._estimator.forget_graphs()  # they may be ahead of the map
            if isinstance(error, ENVIRONMENT_FAULTS) or is_gpu_full(error):
                raise
            log.exception("Placing keyframes failed")
            return False
        return True

    def _place(self, keyframes: dict[int, Keyframe]) -> None:
        self._pyramids.know(keyframes)
        new = [each for each in keyframes.values() if each.id not in self._map.estimates]
        if not new and not any(
            self._merger.is_incompatible(each.keyframes) for each in self._map.components()
        ):
            return
        loops = self.find_loops(keyframes, self._map.estimates)
        self.scales.save()
        if loops:
            self._map.apply(Changes(constraints=loops))
        current = predict_poses(keyframes, self._map.estimates)
        components = self._merger.merge(list(current.values()), keyframes, new, loops)
        before, changes = self._map.estimates, Changes()
        for rough in components:
            changes.estimates |= self._estimator.estimate(rough, current, keyframes, before)
        splits = find_splits(components, keyframes, before)
        splits = find_realignments(self._map.loops(), keyframes, before, changes.estimates) | splits
        for parts in splits.values():
            self._undo_fusion(overlapping_across(parts, before, self._pyramids), changes)
        self._map.apply(changes)
        self.split |= splits.keys()

    def _undo_fusion(self, keyframes: set[Keyframe], changes: Changes) -> None:
        """Drop the Gaussians and the refined poses that were fitted to a wrong merge."""
        fused_into = self._map.store.fused_into()
        changes.cleared += [each for each in keyframes if fused_into.get(each.id)]
        for key in (each.id for each in keyframes):
            estimate = changes.estimates.get(key, self._map.estimates[key])
            changes.estimates[key] = replace(estimate, refined=estimate.solved)
