"""One component's refinement, between the store and the refiner."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from cogs_core import poses
from cogs_core.mapping.view import View
from cogs_core.poses import Pose
from cogs_core.settings import Refinement
from cogs_server.components import Component, anchors_of, read_components, read_scene, write_scene
from cogs_server.graph.placement import place
from cogs_server.model import Keyframe, among
from cogs_server.refinement.pose_optimiser import PoseOptimiser, pose_rate
from cogs_server.refinement.pose_priors import PosePriors
from cogs_server.refinement.refiner import Refiner, planned_steps
from cogs_server.store import Store


class Job:
    """The map is in memory only from the first step until the commit after the last."""

    def __init__(
        self,
        store: Store,
        component: Component,
        view_of: Callable[[Keyframe], View],
        settings: Refinement,
        device: torch.device,
    ) -> None:
        self._store, self._component, self._view_of = store, component, view_of
        self._settings, self._device = settings, device
        self.anchors = anchors_of(store, component)
        self.steps_left = self._committed_at = planned_steps(settings, len(self.anchors))

    def step(self) -> None:
        self._refiner.step()
        self.steps_left -= 1

    def commit(self) -> None:
        if self._committed_at == self.steps_left:
            return
        scene = self._refiner.snapshot()
        with self._store.transaction():
            write_scene(self._store, self._component, scene, self.anchors)
            self._write_poses(scene.world_from_anchors)
        self._committed_at = self.steps_left
        if self.steps_left == 0:
            del self._refiner

    def _write_poses(self, world_from_anchors: Pose) -> None:
        """Store them as offsets from the graph's solution, which may have moved on meanwhile."""
        old = [self._component.placements[each.id] for each in self.anchors]
        # All poses were free; the component's frame stays that of its first keyframe.
        moved = old[0].refined @ poses.invert(world_from_anchors[0]) @ world_from_anchors
        refined = {
            keyframe.id: replace(placement, refined=pose)
            for keyframe, placement, pose in zip(self.anchors, old, moved, strict=True)
        }
        fused_into = self._store.fused_into()
        for current in read_components(self._store):
            if refined.keys() & current.placements.keys():
                solved = {key: now.solved for key, now in current.placements.items()}
                mapped = {
                    key: now for key, now in current.placements.items() if fused_into.get(key)
                }
                self._store.set_placements(place(current.keyframes, solved, mapped | refined))

    @cached_property
    def _refiner(self) -> Refiner:
        scene, anchors = read_scene(self._store, self._component, self._device)
        start = {each.id: self._component.placements[each.id].refined for each in anchors}
        pairs = among(self._store.constraints("pair"), start)
        priors = PosePriors(pairs, start, self._settings.prior_weight)
        segments = np.array([each.segment for each in anchors])
        rate = pose_rate(priors, planned_steps(self._settings, len(anchors)) / len(anchors))
        cameras = PoseOptimiser(scene.world_from_anchors, segments, priors, rate)
        view_of, rng = self._view_of, np.random.default_rng(len(anchors))
        return Refiner(scene, lambda index: view_of(anchors[index]), cameras, self._settings, rng)
