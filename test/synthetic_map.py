"""A stand-in for a store of any size: keyframes 1 m apart along x, each facing its own block."""

import numpy as np

from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, MEAN, ROTATION
from cogs_core.geometry import poses
from cogs_server.map.components import read_components
from cogs_server.map.frame_tree import PublishedComponent
from cogs_server.map.records import Keyframe, PoseEstimate
from cogs_server.map.store import Block
from cogs_server.ros.block_index import index_blocks
from simulated import LENS


def shift(x=0.0, z=0.0):
    return poses.from_parts(np.eye(3), np.array([x, 0, z]))


class SyntheticMap:
    def __init__(self, keyframes, gaussians):
        self.poses, self.versions, self.reads, self._indexed = {}, {}, [], []
        rng = np.random.default_rng(0)
        self._rows = rng.random((gaussians, COLUMNS), np.float32)
        self._rows[:, MEAN] += [-0.5, -0.5, 2]
        self._rows[:, LOG_SCALE] -= 4.5
        self._rows[:, ROTATION] += 0.1
        for _ in range(keyframes):
            self.add()

    def add(self):
        key = max(self.poses, default=0) + 1
        self.poses[key], self.versions[key] = shift(x=key), 0
        return key

    def index(self, frame_from_world=None):
        """Return the components as publishers see them. `reads` starts afresh."""
        pose = shift() if frame_from_world is None else frame_from_world
        published = [PublishedComponent(each, "map", pose) for each in read_components(self)]
        self.reads = []
        self._indexed = index_blocks(self, published, self._indexed)
        return self._indexed

    def keyframes(self):
        return {
            key: Keyframe(key, "rover", "session", 1, key, 0, key, key / 2, pose, LENS, None)
            for key, pose in self.poses.items()
        }

    def estimates(self):
        return {key: PoseEstimate(1, pose, pose) for key, pose in self.poses.items()}

    def fused_into(self):
        return dict.fromkeys(self.versions, 1)

    def block_versions(self):
        return dict(self.versions)

    def block(self, keyframe):
        self.reads.append(keyframe.id)
        rows = self._rows.copy()
        rows[:, COLOR] = (
            rows[:, COLOR] + 0.37 * keyframe.id + 0.1 * self.versions[keyframe.id]
        ) % 1
        return Block(rows, np.full(6, keyframe.id / 1e4, np.float32))

    def constraints(self, kind):
        return []
