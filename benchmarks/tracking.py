"""Time the agent's tracking beside small_gicp's frame-to-model G-ICP, on the same frames."""

import time
from collections import deque

import numpy as np
import small_gicp

from cogs_agent.agent import Agent
from cogs_core import poses
from cogs_core.devices import set_up_device
from cogs_core.kernels.threads import CORES
from cogs_core.settings import Settings
from cogs_tools.recordings import open_recording
from cogs_tools.recordings.tables import read_trajectory
from cogs_tools.scoring.trajectories import joint_error, truth_at
from common import parser_of_sets, print_header, print_row, robots_of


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
            pose = poses.from_twist(poses.to_twist(pose))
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


def ours(lens):
    agent = Agent("robot", lens, Settings(), set_up_device("cpu"))

    def track(number, frame):
        tracked = agent.track(number, frame)
        return tracked.segment_from_camera if tracked else np.eye(4)

    return track


def measure(track, frames, truth):
    """Return the mean milliseconds a frame, and the robot's own ATE in cm."""
    track(*frames[0]), track(*frames[1])  # compiled kernels load here
    start = time.perf_counter()
    path = np.array([track(*frame) for frame in frames[2:]])
    milliseconds = 1000 * (time.perf_counter() - start) / len(path)
    true, known = truth_at(np.array([frame.stamp for _, frame in frames[2:]]), *truth)
    return milliseconds, joint_error(path[known], true[known]).ate_cm


if __name__ == "__main__":
    sets = parser_of_sets(__doc__).parse_args().sets
    print_header("Set", "Co-GS", "small_gicp", "Ratio", "Co-GS ATE", "small_gicp ATE")
    for folder in sets:
        results = []
        for robot in robots_of(folder):
            recording, truth = open_recording(robot), read_trajectory(robot / "groundtruth.txt")
            frames = list(recording.frames())
            results.append([measure(t(recording.lens), frames, truth) for t in (ours, SmallGicp)])
        times, errors = np.transpose(results)
        own, peer = times.mean(axis=1)
        ates = (", ".join(f"{ate:.2f}" for ate in each) + " cm" for each in errors)
        print_row(folder.name, f"{own:.1f} ms", f"{peer:.1f} ms", f"{peer / own:.1f}x", *ates)
