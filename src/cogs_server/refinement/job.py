"""One component's refinement, between the store and the refiner."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from cogs_core import poses
from cogs_core.mapping.view import View
from cogs_core.settings import Settings
from cogs_server.components import Component, anchors_of, read_scene, write_scene
from cogs_server.graph.placement import place
from cogs_server.model import Keyframe, among
from cogs_server.refinement.pose_optimiser import PoseOptimiser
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
        settings: Settings,
        device: torch.device,
    ) -> None:
        self._store, self._component, self._view_of = store, component, view_of
        self._settings, self._device = settings.refinement, device
        self._anchors = anchors_of(store, component)
        self.keyframes = component.keyframes
        self.steps_left = self._committed_at = planned_steps(self._settings, len(self._anchors))

    def step(self) -> None:
        self._refiner.step()
        self.steps_left -= 1

    def commit(self) -> None:
        if self._committed_at == self.steps_left:
            return
        scene, component = self._refiner.snapshot(), self._component
        placements = [component.placements[each.id] for each in self._anchors]
        # All poses were free; the component's frame stays that of its first keyframe.
        frame = placements[0].refined @ poses.invert(scene.world_from_anchors[0])
        refined = {
            keyframe.id: replace(placement, refined=frame @ pose)
            for keyframe, placement, pose in zip(
                self._anchors, placements, scene.world_from_anchors, strict=True
            )
        }
        solved = {key: old.solved for key, old in component.placements.items()}
        with self._store.transaction():
            write_scene(self._store, component, scene, self._anchors)
            self._store.set_placements(place(component.keyframes, solved, refined))
        self._committed_at = self.steps_left
        if self.steps_left == 0:
            del self._refiner

    @cached_property
    def _refiner(self) -> Refiner:
        scene, anchors = read_scene(self._store, self._component, self._device)
        start = {each.id: self._component.placements[each.id].refined for each in anchors}
        pairs = among(self._store.constraints("pair"), start)
        priors = PosePriors(pairs, start, self._settings.prior_weight)
        segments = np.array([each.segment for each in anchors])
        cameras = PoseOptimiser(scene.world_from_anchors, segments, priors)
        view_of, rng = self._view_of, np.random.default_rng(len(self.keyframes))
        return Refiner(scene, lambda index: view_of(anchors[index]), cameras, self._settings, rng)
