"""small_gicp's frame-to-model G-ICP."""

from collections import deque

import numpy as np
import small_gicp

from cogs_core.geometry import poses
from cogs_core.kernels.threads import CORES


class SmallGicp:
    """Every 5th pixel up to 4 m, 20 neighbours, a 5 cm gate, and all cores."""

    def __init__(self, lens):
        self._lens, self._keyframes = lens, deque(maxlen=3)
        self._v, self._u = np.mgrid[: lens.raw.height : 5, : lens.raw.width : 5]
        self._pose, self._motion, self._keyframe_pose = np.eye(4), np.eye(4), None

    def __call__(self, number, frame):
        depth = self._lens.undistort(frame).depth[::5, ::5]
        known = (depth > 0) & (depth < 4)
        points = self._lens.pinhole.unproject(self._u[known], self._v[known], depth[known])
        if self._keyframes:
            pose = small_gicp.align(
                self._model, self._cloud(points)[0], self._tree, self._pose @ self._motion,
                max_correspondence_distance=0.05, num_threads=CORES,
            ).T_target_source  # fmt: skip
            pose = poses.rigid(pose)
            self._pose, self._motion = pose, poses.invert(self._pose) @ pose
        if not self._keyframes or self._has_moved():
            self._keyframe_pose = self._pose
            self._keyframes.append(poses.transform(self._pose, points))
            self._model, self._tree = self._cloud(np.concatenate(self._keyframes))
        return self._pose

    def _has_moved(self):
        metres, radians = poses.distance_and_angle(self._keyframe_pose, self._pose)
        return metres > 0.1 or radians > np.radians(10)

    @staticmethod
    def _cloud(points):
        cloud = small_gicp.PointCloud(points)
        tree = small_gicp.KdTree(cloud, num_threads=CORES)
        small_gicp.estimate_covariances(cloud, tree, num_neighbors=20, num_threads=CORES)
        return cloud, tree
