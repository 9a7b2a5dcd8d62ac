"""Rigid poses as 4x4 matrices, named by their frames: `a_from_b @ b_from_c` is `a_from_c`.

A twist is a rotation vector in radians followed by a translation in metres, GTSAM's order. It
perturbs a pose in the pose's own frame: `pose @ from_twist(twist)`. Leading axes are batch axes.
"""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cogs_core.arrays import Array, Float64

Pose = Float64
TUM_COLUMNS = "timestamp tx ty tz qx qy qz qw"
# REP 103: a body's x points ahead, its y left and its z up.
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def from_parts(rotation: Array, translation: Array) -> Pose:
    """Build poses from rotation matrices [..., 3, 3] and translations [..., 3]."""
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, translation, 1.0
    return pose


def invert(a_from_b: Pose) -> Pose:
    rotation = a_from_b[..., :3, :3].swapaxes(-1, -2)
    return from_parts(rotation, -(rotation @ a_from_b[..., :3, 3:])[..., 0])


def transform(a_from_b: Pose, points_in_b: Array) -> Float64:
    """Move points [N, 3] by one pose."""
    return np.asarray(points_in_b @ a_from_b[:3, :3].T + a_from_b[:3, 3])


def from_twist(twist: Array) -> Pose:
    if twist.ndim == 1:  # ten times faster than SciPy, and tracking needs dozens per frame
        return from_parts(cv2.Rodrigues(twist[:3].astype(float))[0], twist[3:])
    return from_parts(Rotation.from_rotvec(twist[..., :3]).as_matrix(), twist[..., 3:])


def to_twist(pose: Pose) -> Float64:
    rotation = Rotation.from_matrix(pose[..., :3, :3], assume_valid=True).as_rotvec()
    return np.concatenate([rotation, pose[..., :3, 3]], axis=-1)


def rigid(pose: Pose) -> Pose:
    """Re-orthonormalise the rotation. `invert` transposes it, so rounding errors would grow."""
    return from_twist(to_twist(pose))


def from_tum(row: Array) -> Pose:
    """Build poses from rows [..., 7] of tx, ty, tz, qx, qy, qz, qw."""
    return from_parts(Rotation.from_quat(row[..., 3:]).as_matrix(), row[..., :3])


def to_tum(pose: Pose) -> Float64:
    quaternion = Rotation.from_matrix(pose[..., :3, :3], assume_valid=True).as_quat()
    return np.concatenate([pose[..., :3, 3], quaternion], axis=-1)


def interpolate(start: Pose, end: Pose, progress: Array) -> Pose:
    return start @ from_twist(progress[..., None] * to_twist(invert(start) @ end))


def distance_and_angle(a: Pose, b: Pose) -> tuple[Float64, Float64]:
    """Return how far apart poses are, in metres and radians."""
    twist = to_twist(invert(a) @ b)
    return np.linalg.norm(twist[..., 3:], axis=-1), np.linalg.norm(twist[..., :3], axis=-1)


def adjoint(a_from_b: Pose) -> Float64:
    """Return the matrices [..., 6, 6] that turn small twists in frame b into twists in frame a."""
    rotation, translation = a_from_b[..., :3, :3], a_from_b[..., :3, 3:]
    matrix = np.zeros((*a_from_b.shape[:-2], 6, 6))
    matrix[..., :3, :3] = matrix[..., 3:, 3:] = rotation
    after, last = [1, 2, 0], [2, 0, 1]  # the cross product, without np.cross's overhead
    matrix[..., 3:, :3] = translation[..., after, :] * rotation[..., last, :]
    matrix[..., 3:, :3] -= translation[..., last, :] * rotation[..., after, :]
    return matrix


def levelling(up: Array) -> Pose:
    """Return the smallest rotation that turns a direction [3] to +z."""
    return from_parts(Rotation.align_vectors([0, 0, 1], up)[0].as_matrix(), np.zeros(3))


def fit_rigid(points_in_a: Array, points_in_b: Array) -> Pose:
    """Return the `a_from_b` that matches point sets [..., N, 3] best, without scale (Kabsch)."""
    centre_a = points_in_a.mean(axis=-2, keepdims=True)
    centre_b = points_in_b.mean(axis=-2, keepdims=True)
    u, _, vt = np.linalg.svd((points_in_a - centre_a).swapaxes(-1, -2) @ (points_in_b - centre_b))
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    rotation = u @ vt
    return from_parts(rotation, (centre_a - centre_b @ rotation.swapaxes(-1, -2))[..., 0, :])
