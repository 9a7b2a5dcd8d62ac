"""Time the agent's tracking beside small_gicp's frame-to-model G-ICP, on the same frames."""

import time

import numpy as np

from cogs_agent.agent import Agent
from cogs_core.devices import set_up_device
from cogs_core.settings import Settings
from cogs_tools.evaluation.trajectories import joint_error, truth_at
from cogs_tools.recordings import open_recording
from cogs_tools.recordings.tables import read_trajectory
from common import parser_of_sets, print_header, print_row, robots_of
from peers.gicp import SmallGicp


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


def compare_trackers(folder):
    """Return ours and the peer's: milliseconds a frame [2], and each robot's ATE [2, R]."""
    results = []
    for robot in robots_of(folder):
        recording, truth = open_recording(robot), read_trajectory(robot / "groundtruth.txt")
        frames = list(recording.frames())
        results.append([measure(t(recording.lens), frames, truth) for t in (ours, SmallGicp)])
    times, errors = np.transpose(results)
    return times.mean(axis=1), errors


if __name__ == "__main__":
    sets = parser_of_sets(__doc__).parse_args().sets
    print_header("Set", "Co-GS", "small_gicp", "Ratio", "Co-GS ATE", "small_gicp ATE")
    for folder in sets:
        (own, peer), errors = compare_trackers(folder)
        ates = (", ".join(f"{ate:.2f}" for ate in each) + " cm" for each in errors)
        print_row(folder.name, f"{own:.1f} ms", f"{peer:.1f} ms", f"{peer / own:.1f}x", *ates)
