"""Odometry, TF and the path."""

from collections import deque

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from std_msgs.msg import Header

from cogs_agent.node.settings import AgentSettings
from cogs_agent.odometry import Estimate
from cogs_core.ros import qos
from cogs_core.ros.conversions import to_pose, to_vector
from cogs_core.ros.names import robot_topic
from cogs_core.ros.process import every
from cogs_core.ros.tf import Broadcaster

_TRANSLATION_FIRST = np.ix_(*[[3, 4, 5, 0, 1, 2]] * 2)  # as ROS orders covariances
_PATH_POSES, _PATH_SPACING = 500, 0.1  # metres


class Outputs:
    def __init__(self, node: Node, settings: AgentSettings) -> None:
        self._odom, self._base, name = settings.odom, settings.base, settings.name
        self._odometry = node.create_publisher(Odometry, robot_topic(name, "odometry"), 10)
        self._path = node.create_publisher(Path, robot_topic(name, "path"), qos.LATCHED)
        self._tf = None if settings.external_odometry else Broadcaster(node)
        self._trail: deque[PoseStamped] = deque(maxlen=_PATH_POSES)
        self._trail_end, self._trail_grew = np.full(3, np.inf), False
        every(node, 1.0, self._publish_path)

    def publish(self, image: Header, estimate: Estimate) -> None:
        header, pose = Header(stamp=image.stamp, frame_id=self._odom), estimate.odom_from_base
        message = Odometry(header=header, child_frame_id=self._base)
        message.pose.pose = to_pose(pose)
        message.pose.covariance = estimate.pose_covariance[_TRANSLATION_FIRST].ravel()
        message.twist.twist.angular = to_vector(estimate.velocity[:3])
        message.twist.twist.linear = to_vector(estimate.velocity[3:])
        message.twist.covariance = estimate.velocity_covariance[_TRANSLATION_FIRST].ravel()
        self._odometry.publish(message)
        if self._tf:
            self._tf.send(image.stamp, self._odom, self._base, pose)
        if np.linalg.norm(pose[:3, 3] - self._trail_end) > _PATH_SPACING:
            self._trail.append(PoseStamped(header=header, pose=message.pose.pose))
            self._trail_end, self._trail_grew = pose[:3, 3], True

    def _publish_path(self) -> None:
        if self._trail_grew:
            self._trail_grew, trail = False, list(self._trail)
            self._path.publish(Path(header=trail[-1].header, poses=trail))
