"""All use of tf2_ros."""

import time
from collections import deque
from typing import NamedTuple

import rclpy.time
import tf2_ros
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from cogs_core.geometry.poses import Pose
from cogs_core.ros.conversions import from_transform, to_transform
from cogs_core.ros.health import GRACE
from cogs_core.ros.images import stamp_of
from cogs_core.ros.process import every

_QUEUE = 100  # messages, as in tf2_ros
_STATIC = QoSProfile(depth=_QUEUE, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_DISCOVERY = 1.0  # seconds in which other nodes' transforms arrive


class Broadcaster:
    def __init__(self, node: Node) -> None:
        self._broadcaster = tf2_ros.TransformBroadcaster(node)

    def send(self, stamp: Time, parent: str, child: str, parent_from_child: Pose) -> None:
        self._broadcaster.sendTransform([_stamped(stamp, parent, child, parent_from_child)])


class Conflict(NamedTuple):
    """Another node publishes a transform to a frame."""

    parent: str
    is_static: bool


class ExclusiveBroadcaster:
    """Publishes `parent` -> `child`, unless another node gives `child` a parent.

    A frame has one parent. In tf2, a second dynamic one makes lookups alternate between the two,
    and a dynamic one erases a static one for good.
    """

    def __init__(self, node: Node, parent: str, child: str, watch: float | None = None) -> None:
        """Stop reading /tf after `watch` seconds, if given, unless there is a conflict."""
        self._node, self._parent, self._child = node, parent, child
        self._broadcaster, self._start = tf2_ros.TransformBroadcaster(node), time.monotonic()
        self._sent: deque[TransformStamped] = deque(maxlen=2 * _QUEUE)  # to recognise our own
        self._static: Conflict | None = None
        self._dynamic: tuple[float, Conflict] | None = None  # with the time it was last received
        node.create_subscription(TFMessage, "/tf_static", self._on_static, _STATIC)
        self._subscription = node.create_subscription(TFMessage, "/tf", self._on_dynamic, _QUEUE)
        if watch is not None:
            every(node, watch, self._stop_watching)

    @property
    def conflict(self) -> Conflict | None:
        """A dynamic one ends when its publisher stops. TF cannot withdraw a static one."""
        if (heard := self._dynamic) and time.monotonic() - heard[0] < GRACE:
            return heard[1]
        return self._static

    def send(self, stamp: Time, parent_from_child: Pose) -> None:
        if self.conflict is None and time.monotonic() - self._start > _DISCOVERY:
            self._sent.appendleft(_stamped(stamp, self._parent, self._child, parent_from_child))
            self._broadcaster.sendTransform([self._sent[0]])

    def _on_dynamic(self, message: TFMessage) -> None:
        if (parent := self._other_parent(message)) is not None:
            self._dynamic = time.monotonic(), Conflict(parent, is_static=False)

    def _on_static(self, message: TFMessage) -> None:
        if (parent := self._other_parent(message)) is not None:
            self._static = Conflict(parent, is_static=True)

    def _other_parent(self, message: TFMessage) -> str | None:
        for each in message.transforms:
            # tf2 drops a leading slash. The copy is because another thread sends.
            if each.child_frame_id.removeprefix("/") == self._child and each not in list(
                self._sent
            ):
                return str(each.header.frame_id).removeprefix("/")
        return None

    def _stop_watching(self) -> None:
        if self._subscription and self.conflict is None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None


class Listener:
    def __init__(self, node: Node) -> None:
        self._buffer = tf2_ros.Buffer(node=node)  # which clears it if the node's clock jumps back
        self._listener = tf2_ros.TransformListener(self._buffer, node)

    def lookup(self, target: str, source: str, stamp: float = 0) -> tuple[float, Pose] | None:
        """Return a stamp and `target_from_source` there, without waiting. 0 asks for the latest."""
        try:
            found = self._buffer.lookup_transform(
                target, source, rclpy.time.Time(seconds=max(stamp, 0))
            )
        except tf2_ros.TransformException:
            return None
        return stamp_of(found), from_transform(found.transform)


def _stamped(stamp: Time, parent: str, child: str, parent_from_child: Pose) -> TransformStamped:
    header, transform = Header(stamp=stamp, frame_id=parent), to_transform(parent_from_child)
    return TransformStamped(header=header, child_frame_id=child, transform=transform)
