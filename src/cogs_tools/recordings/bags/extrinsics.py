"""Where a bag's depth camera sits relative to its colour camera."""

from contextlib import suppress
from itertools import islice

import numpy as np

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.ros.images import Message
from cogs_tools.recordings.bags.files import Bag

_TF_TYPES = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
# Messages read from each topic. A camera's own frames are published often, or once at the start.
_TF_MESSAGES = 2000


def from_tf(bag: Bag, topic_of_color: str, color_frame: str, depth_frame: str) -> Pose | None:
    parents: dict[str, tuple[str, Pose]] = {}

    def to_root(frame: str) -> tuple[str, Pose]:
        frame, pose = frame.lstrip("/"), np.eye(4)
        for _ in parents:  # bounded, as a faulty tree may have a cycle
            if frame in parents:
                frame, pose = parents[frame][0], parents[frame][1] @ pose
        return frame, pose

    # Robots may use the same frame ids, each on TF topics of its own namespace.
    spaces = {t: t.rpartition("/")[0] + "/" for t, kind in bag.types.items() if kind in _TF_TYPES}
    topics = [topic for topic, space in spaces.items() if topic_of_color.startswith(space)]
    for topic in sorted(
        topics or spaces, key=lambda each: (-len(spaces[each]), "static" not in each)
    ):
        for _, data in islice(bag.messages([topic]), min(bag.counts[topic], _TF_MESSAGES)):
            with suppress(InputError):
                for each in bag.decode(topic, data).transforms:
                    link = each.header.frame_id.lstrip("/"), pose_of(each.transform)
                    parents.setdefault(each.child_frame_id.lstrip("/"), link)
            (root, root_from_color), (other, root_from_depth) = map(
                to_root, (color_frame, depth_frame)
            )
            if root == other:
                return poses.invert(root_from_color) @ root_from_depth
    return None


def pose_of(transform: Message) -> Pose:
    t, q = transform.translation, transform.rotation
    row = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
    if not (np.isfinite(row).all() and row[3:].any()):
        raise InputError("A transform in the bag is no pose. Check what published it.")
    return poses.from_tum(row)
