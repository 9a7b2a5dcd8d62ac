"""All use of tf2_ros."""

import tf2_ros
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from rclpy import time
from rclpy.node import Node
from std_msgs.msg import Header

from cogs_core.poses import Pose
from cogs_core.ros.conversions import from_transform, to_transform
from cogs_core.ros.images import stamp_of


class Broadcaster:
    def __init__(self, node: Node) -> None:
        self._broadcaster = tf2_ros.TransformBroadcaster(node)

    def send(self, stamp: Time, parent: str, child: str, parent_from_child: Pose) -> None:
        header, transform = Header(stamp=stamp, frame_id=parent), to_transform(parent_from_child)
        message = TransformStamped(header=header, child_frame_id=child, transform=transform)
        self._broadcaster.sendTransform([message])


class Listener:
    def __init__(self, node: Node) -> None:
        self._buffer = tf2_ros.Buffer(node=node)  # which clears it if the node's clock jumps back
        self._listener = tf2_ros.TransformListener(self._buffer, node)

    def lookup(self, target: str, source: str, stamp: float = 0) -> tuple[float, Pose] | None:
        """Return a stamp and `target_from_source` there, without waiting. 0 asks for the latest."""
        try:
            found = self._buffer.lookup_transform(target, source, time.Time(seconds=max(stamp, 0)))
        except tf2_ros.TransformException:
            return None
        return stamp_of(found), from_transform(found.transform)
