"""A bounded, uniform sample of a component's Gaussians, kept block by block."""

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.gaussians import COLOR, MEAN
from cogs_core.geometry import poses
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Store
from cogs_server.ros.block_index import IndexedComponent, is_solid


class CloudSampler:
    def __init__(self, most: int) -> None:
        self._most = most
        # With the block's version: rows [N, 6] in random order, in the anchor's frame.
        self._samples: dict[Keyframe, tuple[int, Float32]] = {}

    def sample(self, store: Store, component: IndexedComponent) -> Float32:
        """Return rows [N, 6] of position, in metres in the published frame, and RGB in 0..1."""
        blocks, before, self._samples = component.blocks, self._samples, {}
        ends = np.cumsum([0, *(each.solid for each in blocks.values())])
        quotas = np.diff(ends * self._most // max(ends[-1], self._most))
        frame_from_anchors = component.published.poses_of(list(blocks))
        parts = [np.empty((0, 6), np.float32)]
        for anchor, quota, pose in zip(blocks, quotas, frame_from_anchors, strict=True):
            version, rows = before.get(anchor, (None, parts[0]))
            if version != blocks[anchor].version or len(rows) < quota:
                rows = _shuffled(store, anchor)
            # The spare rows serve when the block's share grows.
            self._samples[anchor] = blocks[anchor].version, rows[: 2 * quota + 1].copy()
            parts.append(np.hstack([poses.transform(pose, rows[:quota, :3]), rows[:quota, 3:]]))
        return np.concatenate(parts, dtype=np.float32)


def _shuffled(store: Store, anchor: Keyframe) -> Float32:
    gaussians = store.block(anchor).gaussians
    rows = np.random.default_rng(anchor.id).permutation(np.flatnonzero(is_solid(gaussians)))
    return np.hstack([gaussians[rows, MEAN], gaussians[rows, COLOR]])
