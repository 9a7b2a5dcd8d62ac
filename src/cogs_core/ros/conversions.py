"""Poses and stamps as ROS messages. rclpy corrupts any number that is not a Python float."""

from array import array
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Transform, Vector3
from std_msgs.msg import Header

from cogs_core.arrays import Array, Float64
from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.ros.images import nanoseconds_of


def to_time(seconds: float) -> Time:
    """Stamps that ROS cannot hold become the nearest that it can."""
    sec, nanosec = divmod(nanoseconds_of(min(max(seconds, 0), 2**31 - 1)), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def to_floats(values: Array) -> "array[float]":
    """Flatten into a `float32[]` field, which rclpy then copies without a loop."""
    return array("f", values.astype(np.float32).tobytes())


def to_point(point: Float64) -> Point:
    x, y, z = map(float, point)
    return Point(x=x, y=y, z=z)


def to_vector(vector: Float64) -> Vector3:
    x, y, z = map(float, vector)
    return Vector3(x=x, y=y, z=z)


def to_pose(pose: poses.Pose) -> Pose:
    return _pose_of(poses.to_tum(pose))


def to_transform(pose: poses.Pose) -> Transform:
    return Transform(translation=to_vector(pose[:3, 3]), rotation=to_pose(pose).orientation)


def to_stamped_poses(frame: str, stamps: Float64, path: poses.Pose) -> list[PoseStamped]:
    return [
        PoseStamped(header=Header(stamp=to_time(stamp), frame_id=frame), pose=_pose_of(row))
        for stamp, row in zip(stamps.tolist(), poses.to_tum(path), strict=True)
    ]


def from_pose(pose: Pose) -> poses.Pose:
    return _from_parts(pose.position, pose.orientation)


def from_transform(transform: Transform) -> poses.Pose:
    return _from_parts(transform.translation, transform.rotation)


def _pose_of(tum: Float64) -> Pose:
    x, y, z, w = map(float, tum[3:])
    return Pose(position=to_point(tum[:3]), orientation=Quaternion(x=x, y=y, z=z, w=w))


def _from_parts(p: Any, q: Quaternion) -> poses.Pose:
    row = np.array([p.x, p.y, p.z, q.x, q.y, q.z, q.w])
    if not (np.isfinite(row).all() and np.linalg.norm(row[3:]) > 1e-6):
        raise InputError("A pose is not valid. Give finite numbers and a unit quaternion.")
    return poses.from_tum(row)
