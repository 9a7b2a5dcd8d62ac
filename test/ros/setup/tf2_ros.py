"""A stand-in for the little of tf2_ros that Co-GS uses, since it has no wheel. Its /tf is real."""

from collections import defaultdict, deque

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from tf2_msgs.msg import TFMessage

from cogs_core.geometry import poses
from cogs_core.ros.conversions import from_transform, to_transform


class TransformException(Exception):  # noqa: N818 (as tf2_ros names it)
    pass


class TransformBroadcaster:
    def __init__(self, node):
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)

    def sendTransform(self, transforms):  # noqa: N802
        self._publisher.publish(TFMessage(transforms=transforms))


class TransformListener:
    def __init__(self, buffer, node):
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf", lambda m: buffer.add(m, static=False), 100)
        node.create_subscription(TFMessage, "/tf_static", lambda m: buffer.add(m, True), latched)


class Buffer:
    def __init__(self, node):
        self._history = defaultdict(lambda: deque(maxlen=1000))  # (nanoseconds, parent, pose)

    def add(self, message, static):
        for each in message.transforms:
            time = None if static else Time.from_msg(each.header.stamp).nanoseconds
            entry = time, each.header.frame_id, from_transform(each.transform)
            self._history[each.child_frame_id].append(entry)

    def lookup_transform(self, target_frame, source_frame, time):
        up, down = self._ancestry(source_frame), self._ancestry(target_frame)
        if up[-1] != down[-1]:
            raise TransformException(f"{target_frame} and {source_frame} are not connected")
        up, down = [f for f in up if f not in down], [f for f in down if f not in up]
        newest = [self._history[frame][-1][0] for frame in up + down]
        at = time.nanoseconds or min((t for t in newest if t is not None), default=0)
        pose = poses.invert(self._chain(down, at)) @ self._chain(up, at)
        found = TransformStamped(child_frame_id=source_frame, transform=to_transform(pose))
        found.header.frame_id, found.header.stamp = target_frame, Time(nanoseconds=at).to_msg()
        return found

    def _ancestry(self, frame):
        history = self._history.get(frame)
        return [frame, *(self._ancestry(history[-1][1]) if history else [])]

    def _chain(self, frames, at):
        pose = np.eye(4)
        for frame in frames:
            pose = self._parent_from(frame, at) @ pose
        return pose

    def _parent_from(self, frame, at):
        times, _, known = zip(*list(self._history[frame]), strict=True)
        if times[-1] is None:
            return known[-1]
        if not times[0] <= at <= times[-1]:
            raise TransformException(f"Lookup of {frame} would require extrapolation")
        after = np.searchsorted(times, at)
        before = max(after - 1, 0)
        progress = (at - times[before]) / max(times[after] - times[before], 1)
        return poses.interpolate(known[before], known[after], np.array(progress))
