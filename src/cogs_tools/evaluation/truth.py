"""Finding and reading a recording's ground truth, in each layout's own form."""

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_tools.recordings.bags.files import bag_files, plain_name
from cogs_tools.recordings.layouts import FRAME_RATE, matching, numbered, streams_of
from cogs_tools.recordings.recording import Recording
from cogs_tools.recordings.tables import read_matrices, read_trajectory

_POSE_FILE = r"frame-(\d+)\.pose\.txt"


def read_truth(recording: Recording) -> tuple[Float64, Pose] | None:
    """Return stamps [N] and the colour camera's `world_from_camera` [N, 4, 4], if there are any."""
    path, reader = recording.path, recording.reader
    folder = path if path.is_dir() else path.parent
    files = [folder / f"{reader.name}-groundtruth.txt"]
    # A file without a robot's name is used only if it can belong to no other robot.
    alone = path.is_dir() or sum(bool(bag_files(f)) for f in folder.iterdir() if f.is_file()) == 1
    if alone and reader.name in (path.name, plain_name(path).stem):
        files.append(folder / "groundtruth.txt")
    if file := next((each for each in files if each.is_file()), None):
        return read_trajectory(file)
    if reader.layout == "Replica" and (path / "traj.txt").exists():
        matrices, stamps = read_matrices(path / "traj.txt"), streams_of(path, "Replica")[0].stamps
        # A clip cut from a longer sequence keeps its frames' numbers, but only its own poses.
        first = stamps[0] if round(stamps[-1] * FRAME_RATE) >= len(matrices) else 0.0
        return _known(first + np.arange(len(matrices)) / FRAME_RATE, matrices, recording)
    if reader.layout == "7-Scenes" and any(matching(path, _POSE_FILE)):
        _, stamps, pose_files = numbered(path, _POSE_FILE)
        matrices = np.concatenate([read_matrices(each) for each in pose_files])
        mount = reader.depth_camera.color_from_depth if reader.depth_camera else np.eye(4)
        return _known(stamps, matrices @ poses.invert(mount), recording)
    return None


def _known(stamps: Float64, matrices: Pose, recording: Recording) -> tuple[Float64, Pose]:
    known = np.isfinite(matrices).all(axis=(1, 2))
    rigid = abs(np.linalg.det(matrices[known]) - 1) < 0.05
    if not (known.any() and rigid.all()):
        raise InputError(
            f"{recording.path}: the true poses are not rigid. Give camera-to-world 4x4s."
        )
    return stamps[known], poses.from_tum(poses.to_tum(matrices[known]))
