"""The server: messages in, map out."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from cogs_core import poses
from cogs_core.mapping.view import View
from cogs_core.settings import Settings
from cogs_core.wire.messages import decode
from cogs_server.components import Component, read_components, read_scene, write_scene
from cogs_server.graph.adjustment import adjust_keyframes
from cogs_server.graph.pairs import measure_pairs
from cogs_server.graph.placement import place
from cogs_server.graph.submaps import solve_submap_graph
from cogs_server.loops.finder import LoopFinder
from cogs_server.loops.joining import join_segments
from cogs_server.model import Constraint, Keyframe, Placement, Poses, among
from cogs_server.refinement.fusion import centre_exposures, fuse
from cogs_server.refinement.pose_priors import PosePriors
from cogs_server.refinement.refiner import refine
from cogs_server.store import Store
from cogs_server.surfaces import Surfaces

_CACHED_VIEWS = 400  # of 2 MB each at 640x480


class Server:
    """`receive`, `merge` and `refine` may follow each other in any order, any number of times.

    All state is in the store, and each call leaves it whole.
    """

    def __init__(self, store: Store, settings: Settings, device: torch.device) -> None:
        self._store, self._settings, self._device = store, settings, device
        self._surfaces = Surfaces(store)
        self._loops = LoopFinder(store, self._surfaces, settings.loops, device)
        self._view = lru_cache(_CACHED_VIEWS)(self._load_view)
        self._rng = np.random.default_rng(0)

    def receive(self, data: bytes) -> None:
        self._store.add(decode(data))

    def merge(self) -> None:
        """Place the keyframes that have come, and fit the submaps that have come into the map."""
        self._place_keyframes()
        for component in read_components(self._store):
            self._fuse_submaps(component)

    def refine(self, steps: int, on_step: Callable[[], object] = lambda: None) -> None:
        """Share `steps` among the merged components by their size, and commit the result."""
        if self._settings.refinement.mode == "none":
            return
        components = read_components(self._store)
        sizes = np.cumsum([0, *(len(component.keyframes) for component in components)])
        shares = np.diff(steps * sizes // max(sizes[-1], 1)).tolist()
        for component, share in zip(components, shares, strict=True):
            self._refine_component(component, share, on_step)

    def _place_keyframes(self) -> None:
        keyframes, before = self._store.keyframes(), self._store.placements()
        new = [each for each in keyframes.values() if each.id not in before]
        if not new:
            return
        group_of = {each.segment: each.id for each in new}
        group_of |= {keyframes[key].segment: old.component for key, old in before.items()}
        found = self._loops.find(new, keyframes, group_of)
        with self._store.transaction():
            self._store.add_constraints(found)
            loops = self._store.constraints("loop")
            needed = self._settings.loops.loops_to_join
            for rough in join_segments(keyframes, loops, self._surfaces, needed):
                self._solve([keyframes[key] for key in rough], among(loops, rough), rough, before)

    def _solve(
        self,
        component: list[Keyframe],
        loops: list[Constraint],
        rough: Poses,
        before: dict[int, Placement],
    ) -> None:
        unchanged = {key for key, old in before.items() if old.component == min(rough)}
        if unchanged == rough.keys():
            return
        rough, loops = solve_submap_graph(component, loops, rough)
        pairs = among(self._store.constraints("pair"), rough)
        newcomers = [each for each in component if each.id not in unchanged]
        measured = measure_pairs(newcomers, component, rough, pairs + loops, self._surfaces)
        self._store.add_constraints(measured)
        solved = adjust_keyframes(component, pairs + measured + loops, rough)
        self._store.set_placements(place(component, solved, before))

    def _fuse_submaps(self, component: Component) -> None:
        fused_into = self._store.fused_into()
        waiting = [
            k for k in component.keyframes if fused_into.get(k.id, component.id) != component.id
        ]
        if not waiting:
            return
        scene, anchors = read_scene(self._store, component, self._device)
        for keyframe, pose in zip(waiting, component.poses_of(waiting), strict=True):
            fuse(scene, self._store.block(keyframe), self._view(keyframe), pose)
        centre_exposures(scene)
        with self._store.transaction():
            write_scene(self._store, component, scene, anchors + waiting)

    def _refine_component(
        self, component: Component, steps: int, on_step: Callable[[], object]
    ) -> None:
        scene, anchors = read_scene(self._store, component, self._device)
        if not anchors:
            return
        start = {each.id: component.placements[each.id].refined for each in anchors}
        priors = PosePriors(among(self._store.constraints("pair"), start), start)
        refine(
            scene,
            lambda i: self._view(anchors[i]),
            priors,
            self._settings.refinement,
            steps,
            self._rng,
            on_step,
        )
        # All poses were free; the component's frame stays that of its first keyframe.
        frame = start[anchors[0].id] @ poses.invert(scene.world_from_anchors[0])
        refined = {
            each.id: replace(component.placements[each.id], refined=frame @ pose)
            for each, pose in zip(anchors, scene.world_from_anchors, strict=True)
        }
        solved = {key: old.solved for key, old in component.placements.items()}
        with self._store.transaction():
            write_scene(self._store, component, scene, anchors)
            self._store.set_placements(place(component.keyframes, solved, refined))

    def _load_view(self, keyframe: Keyframe) -> View:
        return View.of(self._store.images(keyframe.id), keyframe.lens, self._device)
