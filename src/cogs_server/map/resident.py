"""The resident map. Stages read it and hand back changes, which it journals in the store."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.kernels.threads import parallel_map
from cogs_server.map.components import Component, group_components
from cogs_server.map.records import Constraint, Keyframe, PoseEstimate, Poses
from cogs_server.map.store import Block, Store

_UNMOVED = 1e-10  # in any entry of a pose: rounding, which is not worth a write


@dataclass
class Changes:
    """What a stage has found. It is stored whole or not at all."""

    constraints: list[Constraint] = field(default_factory=list)
    estimates: dict[int, PoseEstimate] = field(default_factory=dict)
    progress: dict[int, float] = field(default_factory=dict)
    # With the component that they are fitted into. They may be made one at a time.
    blocks: Iterable[tuple[Keyframe, int, Block]] = ()
    cleared: list[Keyframe] = field(default_factory=list)  # whose Gaussians are seeded again


class Map:
    """Holds all that is small: poses, constraints and progress. One thread owns it.

    Images and Gaussians stay in the store, and are paged in by `PyramidCache` and `WorkingSet`.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._estimates, self._progress = store.estimates(), store.progress()
        self._depths = store.median_depths()
        self._loops: dict[tuple[int, int], Constraint] = {}  # by source and target
        self._covisibility = defaultdict[int, dict[tuple[int, int], Constraint]](dict)
        self._index(store.constraints("loop") + store.constraints("pair"))

    @property
    def estimates(self) -> Mapping[int, PoseEstimate]:
        return self._estimates

    @property
    def progress(self) -> Mapping[int, float]:
        """For each keyframe whose Gaussians are fused, the share of its refinement that is done."""
        return self._progress

    def keyframes(self) -> dict[int, Keyframe]:
        """Return all that have been received, placed or not."""
        return self.store.keyframes()

    def components(self) -> list[Component]:
        return group_components(self.keyframes(), self._estimates)

    def loops(self) -> list[Constraint]:
        return list(self._loops.values())

    def edges(self, keyframes: Iterable[int]) -> list[Constraint]:
        """Return the covisibility edges that have an end among some keyframes."""
        found = (edge for key in keyframes for edge in self._covisibility[key].values())
        return list(dict.fromkeys(found))

    def foci(self, placed: Poses) -> Float64:
        """Return the point [K, 3] that each keyframe looks at. Covisible ones have close foci."""
        if missing := [key for key in placed if key not in self._depths]:
            measured = dict(zip(missing, parallel_map(self._median_depth, missing), strict=True))
            with self.store.transaction():
                self.store.add_median_depths(measured)
            self._depths |= measured
        cameras = np.reshape(list(placed.values()), (-1, 4, 4))
        depths = np.array([self._depths[key] for key in placed])
        return np.asarray(cameras[:, :3, 3] + depths[:, None] * cameras[:, :3, 2])

    def apply(self, changes: Changes) -> None:
        """Write what differs to the store, and only then adopt it."""
        estimates = {k: e for k, e in changes.estimates.items() if self._has_moved(k, e)}
        progress = {k: p for k, p in changes.progress.items() if self._progress.get(k) != p}
        with self.store.transaction():
            self.store.add_constraints(changes.constraints)
            self.store.set_estimates(estimates)
            self.store.set_progress(progress)
            for keyframe, component, block in changes.blocks:
                self.store.set_block(keyframe, component, block)
            for keyframe in changes.cleared:
                self.store.clear_block(keyframe)
        self._index(changes.constraints)
        self._estimates |= estimates
        self._progress |= progress

    def _index(self, constraints: list[Constraint]) -> None:
        for each in constraints:
            key = each.source, each.target
            if each.kind == "loop":
                self._loops[key] = each
            else:
                self._covisibility[each.source][key] = self._covisibility[each.target][key] = each

    def _has_moved(self, key: int, new: PoseEstimate) -> bool:
        old = self._estimates.get(key)
        return bool(
            old is None
            or old.component != new.component
            or abs(old.refined - new.refined).max() > _UNMOVED
            or abs(old.solved - new.solved).max() > _UNMOVED
        )

    def _median_depth(self, key: int) -> float:
        depth = self.store.images(key).depth[::4, ::4]
        return float(np.median(depth[depth > 0])) if depth.any() else 0.0
