"""Trajectory error against ground truth, after one alignment of all robots together."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from cogs_core.arrays import Float64, Mask
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose

_MAX_GAP = 0.1  # seconds of ground truth that may be interpolated over
_SAME_STAMP = 1e-3
_STRAIGHT = 0.01  # metres, RMS from a line


@dataclass(frozen=True)
class TrajectoryError:
    ate_cm: float  # RMSE of position
    rotation_degrees: float  # RMSE
    frames: int  # that have ground truth


def truth_at(stamps: Float64, truth_stamps: Float64, truth: Pose) -> tuple[Pose, Mask]:
    """Interpolate ground truth at `stamps` [N], and tell where it is known."""
    after = np.searchsorted(truth_stamps, stamps).clip(0, len(truth) - 1)
    before = np.maximum(after - 1, 0)
    start, end = truth_stamps[before], truth_stamps[after]
    between = (start <= stamps) & (stamps <= end) & (end - start <= _MAX_GAP)
    exact = np.minimum(abs(stamps - start), abs(stamps - end)) < _SAME_STAMP
    progress = ((stamps - start) / np.maximum(end - start, 1e-9)).clip(0, 1)
    return poses.interpolate(truth[before], truth[after], progress), between | exact


def joint_error(estimated: Pose, truth: Pose) -> TrajectoryError:
    """Compare poses [N, 4, 4] after the rigid motion, without scale, that fits positions best."""
    truth_from_world = poses.fit_rigid(truth[:, :3, 3], estimated[:, :3, 3])
    metres = poses.distance_and_angle(truth, truth_from_world @ estimated)[0]
    radians = poses.distance_and_angle(truth, alignment(estimated, truth) @ estimated)[1]
    return TrajectoryError(100 * _rms(metres), float(np.degrees(_rms(radians))), len(truth))


def alignment(estimated: Pose, truth: Pose) -> Pose:
    """Return `truth_from_world` by the positions, or by orientations on a straight path."""
    if not _is_straight(truth[:, :3, 3]):
        return poses.fit_rigid(truth[:, :3, 3], estimated[:, :3, 3])
    turn = Rotation.from_matrix((truth @ poses.invert(estimated))[:, :3, :3]).mean().as_matrix()
    return poses.from_parts(turn, (truth[:, :3, 3] - estimated[:, :3, 3] @ turn.T).mean(axis=0))


def _is_straight(positions: Float64) -> bool:
    return bool(np.linalg.eigvalsh(np.cov(positions.T, bias=True))[1] < _STRAIGHT**2)


def _rms(values: Float64) -> float:
    return float(np.sqrt(np.mean(values**2)))
