"""Odometry, TF and the path."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from std_msgs.msg import Header

from cogs_agent.odometry.odom_frame import OdometryEstimate
from cogs_agent.ros.settings import AgentSettings
from cogs_core.ros import qos
from cogs_core.ros.conversions import to_pose, to_vector
from cogs_core.ros.health import Problem
from cogs_core.ros.names import robot_topic
from cogs_core.ros.process import every
from cogs_core.ros.tf import ExclusiveBroadcaster

_TRANSLATION_FIRST = np.ix_(*[[3, 4, 5, 0, 1, 2]] * 2)  # as ROS orders covariances
_PATH_POSES, _PATH_SPACING = 500, 0.1  # metres
# Seconds. Reading a fleet's /tf is costly, so without a `base_frame` it is read only at the start.
_TF_WATCH = 10.0


class Outputs:
    def __init__(self, node: Node, settings: AgentSettings) -> None:
        self._odom, self._base, name = settings.odom, settings.base, settings.name
        self._odometry = node.create_publisher(Odometry, robot_topic(name, "odometry"), 10)
        self._path = node.create_publisher(Path, robot_topic(name, "path"), qos.LATCHED)
        self._tf: ExclusiveBroadcaster | None = None
        if not settings.external_odometry:
            watch = None if settings.base_frame else _TF_WATCH
            self._tf = ExclusiveBroadcaster(node, self._odom, self._base, watch)
        self._trail: deque[PoseStamped] = deque(maxlen=_PATH_POSES)
        self._trail_end, self._trail_grew = np.full(3, np.inf), False
        every(node, 1.0, self._publish_path)

    def publish(self, image: Header, estimate: OdometryEstimate) -> None:
        header, pose = Header(stamp=image.stamp, frame_id=self._odom), estimate.odom_from_base
        message = Odometry(header=header, child_frame_id=self._base)
        message.pose.pose = to_pose(pose)
        message.pose.covariance = estimate.pose_covariance[_TRANSLATION_FIRST].ravel()
        message.twist.twist.angular = to_vector(estimate.velocity[:3])
        message.twist.twist.linear = to_vector(estimate.velocity[3:])
        message.twist.covariance = estimate.velocity_covariance[_TRANSLATION_FIRST].ravel()
        self._odometry.publish(message)
        if self._tf:
            self._tf.send(image.stamp, pose)
        if np.linalg.norm(pose[:3, 3] - self._trail_end) > _PATH_SPACING:
            self._trail.append(PoseStamped(header=header, pose=message.pose.pose))
            self._trail_end, self._trail_grew = pose[:3, 3], True

    def problems(self) -> Iterator[Problem]:
        if not (self._tf and (conflict := self._tf.conflict)):
            return
        remedy = f"Set `base_frame` to the root of the robot's frames, such as {conflict.parent}."
        if not conflict.is_static:
            remedy = (
                f"If that is odometry, set `base_frame: {self._base}`, `odom_frame: "
                f"{conflict.parent}` and `external_odometry: true`. Otherwise set `base_frame` to "
                "the root of the robot's frames."
            )
        yield Problem(
            f"{self._base} already has the parent {conflict.parent} in TF, so the agent does not "
            f"publish {self._odom} -> {self._base}. {remedy}"
        )

    def _publish_path(self) -> None:
        if self._trail_grew:
            self._trail_grew, trail = False, list(self._trail)
            self._path.publish(Path(header=trail[-1].header, poses=trail))
