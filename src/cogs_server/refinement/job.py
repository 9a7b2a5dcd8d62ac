"""One component's refinement, between the store and the refiner."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.view import View
from cogs_core.settings import Refinement
from cogs_server.map.components import (
    Component,
    anchors_of,
    read_components,
    read_scene,
    write_scene,
)
from cogs_server.map.records import Keyframe, among
from cogs_server.map.store import Store
from cogs_server.pose_graph.update import update_estimates
from cogs_server.refinement.pose_optimiser import PoseOptimiser, pose_rate
from cogs_server.refinement.pose_priors import PosePriors
from cogs_server.refinement.process_group import ProcessGroup
from cogs_server.refinement.refiner import Refiner
from cogs_server.refinement.schedule import Schedule

_REOPENED_AT = 0.2, 0.5  # progress of the keyframes that overlap new ones, and of those beyond


class Job:
    """The map is in memory only from the first step until the commit after the last."""

    def __init__(
        self,
        store: Store,
        component: Component,
        view_of: Callable[[Keyframe], View],
        settings: Refinement,
        device: torch.device,
        group: ProcessGroup,
        steps: int | None = None,
    ) -> None:
        self._store, self._component, self._view_of = store, component, view_of
        self._settings, self._device, self._group = settings, device, group
        self.anchors, stored = anchors_of(store, component), store.progress()
        progress = np.array([stored.get(each.id, 0.0) for each in self.anchors])
        self._schedule, self._has_changed = Schedule(progress, settings, steps), False

    @property
    def steps_left(self) -> int:
        return self._schedule.steps_left

    def step(self) -> None:
        self._refiner.step()
        self._has_changed = True

    def commit(self) -> None:
        if not self._has_changed:
            return
        if self._group.is_rank_zero:
            self._write()
        self._has_changed = False
        if self.steps_left == 0:
            del self._refiner

    def _write(self) -> None:
        scene, shares = self._refiner.snapshot(), self._schedule.progress.clip(0, 1).tolist()
        with self._store.transaction():
            write_scene(self._store, self._component, scene, self.anchors)
            self._write_poses(scene.world_from_anchors)
            self._store.set_progress({k.id: s for k, s in zip(self.anchors, shares, strict=True)})

    def _write_poses(self, world_from_anchors: Pose) -> None:
        """Store them as offsets from the graph's solution, which may have moved on meanwhile."""
        old = [self._component.estimates[each.id] for each in self.anchors]
        # All poses were free; the component's frame stays that of its origin.
        held = next((i for i, each in enumerate(self.anchors) if each.id == self._component.id), 0)
        moved = old[held].refined @ poses.invert(world_from_anchors[held]) @ world_from_anchors
        refined = {
            keyframe.id: replace(estimate, refined=pose)
            for keyframe, estimate, pose in zip(self.anchors, old, moved, strict=True)
        }
        fused_into = self._store.fused_into()
        for current in read_components(self._store):
            if refined.keys() & current.estimates.keys():
                solved = {key: now.solved for key, now in current.estimates.items()}
                mapped = {key: now for key, now in current.estimates.items() if fused_into.get(key)}
                placed = update_estimates(current.keyframes, current.id, solved, mapped | refined)
                self._store.set_estimates(placed)

    @cached_property
    def _refiner(self) -> Refiner:
        scene, anchors = read_scene(self._store, self._component, self._device)
        start = {each.id: self._component.estimates[each.id].refined for each in anchors}
        pairs = among(self._store.constraints("pair"), start)
        priors = PosePriors(pairs, start, self._settings.prior_weight)
        segments = np.array([each.segment for each in anchors])
        rate = pose_rate(priors, self._schedule.visits)
        cameras = PoseOptimiser(scene.world_from_anchors, segments, priors, rate)
        view_of, schedule, group = self._view_of, self._schedule, self._group
        return Refiner(
            scene, lambda i: view_of(anchors[i]), cameras, schedule, self._settings, group
        )


def reopened(added: list[Keyframe], store: Store) -> dict[int, float]:
    """Return the progress of new keyframes, and of the covisible ones that are refined again."""
    before, pairs = store.progress(), [pair.ends for pair in store.constraints("pair")]
    progress = {each.id: 0.0 for each in added}
    for share in _REOPENED_AT:
        near = {end for ends in pairs if not progress.keys().isdisjoint(ends) for end in ends}
        progress = {key: min(before[key], share) for key in near & before.keys()} | progress
    return progress
