"""One component's refinement, between the map and the refiner."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from cogs_core.arrays import Float64, Mask
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.view import View
from cogs_core.settings import Refinement
from cogs_server.map.components import Component, anchors_of
from cogs_server.map.records import Keyframe, PoseEstimate, among
from cogs_server.map.resident import Changes, Map
from cogs_server.map.working_set import WorkingSet
from cogs_server.pose_graph.update import update_estimates
from cogs_server.refinement.pose_optimiser import PoseOptimiser, pose_rate
from cogs_server.refinement.pose_priors import PosePriors
from cogs_server.refinement.process_group import ProcessGroup
from cogs_server.refinement.refiner import Refiner
from cogs_server.refinement.schedule import Schedule

# Of the progress. Bold steps in one window would spoil the finished edge of the next.
_LEAD = 0.25


class Job:
    """A component that is too large for memory is refined one window of keyframes at a time."""

    def __init__(
        self,
        map_: Map,
        component: Component,
        view_of: Callable[[Keyframe], View],
        settings: Refinement,
        device: torch.device,
        group: ProcessGroup,
        steps: int | None = None,
    ) -> None:
        self._map, self._component, self._view_of = map_, component.id, view_of
        self._settings, self._group = settings, group
        # Workers share no store, and in `world` mode the stored blocks are not the scene's.
        self._keeps_blocks = settings.mode != "world"
        is_paged = self._keeps_blocks and group.size == 1
        anchors = anchors_of(map_.store, component)
        self.working = WorkingSet(map_, component.id, anchors, settings, device, is_paged)
        self._has_changed = False
        self.plan(steps)

    @property
    def steps_left(self) -> int:
        return self._schedule.steps_left

    @property
    def can_grow(self) -> bool:
        """Tell whether submaps can be fused into its working set, once that is committed."""
        return self._keeps_blocks or "_refiner" not in vars(self)

    def plan(self, steps: int | None = None) -> None:
        """Go on from the map's progress. The optimiser's state is kept."""
        progress = np.array([self._map.progress.get(k.id, 0.0) for k in self.working.anchors])
        self._schedule = Schedule(progress, self._settings, steps)
        self._window, self._window_end = np.zeros(len(progress), bool), 0.0
        vars(self).pop("_refiner", None)

    def step(self) -> None:
        self._refiner.step()
        self._has_changed = True

    def commit(self) -> None:
        if self._has_changed and self._group.is_rank_zero:
            scene, shares = self._refiner.snapshot(), self._schedule.progress.clip(0, 1).tolist()
            progress = {k.id: s for k, s in zip(self.working.anchors, shares, strict=True)}
            estimates = self._refined_estimates(scene.world_from_anchors)
            self.working.save(Changes(estimates=estimates, progress=progress), scene)
        self._has_changed = False

    def _page_window(self, progress: Float64) -> Mask:
        """Return the anchors that the next round may view, with all that they see paged in."""
        if progress[self._window].min(initial=1) >= self._window_end:
            self._window_end = min(progress.min() + _LEAD, self._schedule.whole_rounds_end)
            anchors, waiting = self.working.anchors, np.flatnonzero(progress < 1)
            if not self.working.fits:
                self.commit()
                foci = self.working.foci(anchors)
                distances = np.linalg.norm(foci[waiting] - foci[progress.argmin()], axis=1)
                waiting = waiting[np.lexsort([progress[waiting], distances])]
            self._window[:] = self.working.fits
            self._window[waiting[: self.working.page_in([anchors[i] for i in waiting])]] = True
        return self._window

    def _refined_estimates(self, world_from_anchors: Pose) -> dict[int, PoseEstimate]:
        """Keep the offsets from the graph's solution, which may have moved on meanwhile."""
        old = list(self._start.values())
        # All poses were free; the component's frame stays that of its origin.
        held = list(self._start).index(self._component) if self._component in self._start else 0
        moved = old[held].refined @ poses.invert(world_from_anchors[held]) @ world_from_anchors
        refined = {
            key: replace(estimate, refined=pose)
            for (key, estimate), pose in zip(self._start.items(), moved, strict=True)
        }
        found: dict[int, PoseEstimate] = {}
        fused_into = self._map.store.fused_into()
        for current in self._map.components():
            if refined.keys() & current.estimates.keys():
                solved = {key: now.solved for key, now in current.estimates.items()}
                mapped = {key: now for key, now in current.estimates.items() if fused_into.get(key)}
                found |= update_estimates(current.keyframes, current.id, solved, mapped | refined)
        return found

    @cached_property
    def _refiner(self) -> Refiner:
        working, anchors, view_of = self.working, self.working.anchors, self._view_of
        working.follow_map()
        self._start = {each.id: self._map.estimates[each.id] for each in anchors}
        start = {key: each.refined for key, each in self._start.items()}
        edges = among(self._map.edges(start), start)
        priors = PosePriors(edges, start, self._settings.prior_weight)
        segments = np.array([each.segment for each in anchors])
        rate = pose_rate(priors, self._schedule.visits)
        cameras = PoseOptimiser(working.scene.world_from_anchors, segments, priors, rate)
        return Refiner(
            working.scene, lambda i: view_of(anchors[i]), cameras, self._schedule, self._settings,
            self._group, working.optimiser, self._page_window,
        )  # fmt: skip
