"""What the ROS tests put around the real nodes: cameras and listeners."""

import time
from array import array
from collections import defaultdict
from contextlib import closing

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from cogs_core.ros import names
from cogs_core.ros.conversions import to_time, to_transform
from cogs_server.map.store import Store
from cogs_server.ros.map_messages import image
from simulated import CAMERA


class FakeCamera:
    """Publishes 32FC1 and bgr8, or else JPEG and compressedDepth at best effort."""

    def __init__(self, node, name, compressed=False, depth_topic=names.DEPTH):
        self.frame = self.depth_frame = f"{name}_color_optical_frame"
        self.depth_delay, self.sends_info = 0.0, True
        self._node, self._compressed, prefix = node, compressed, names.camera_prefix(name)
        reliability = ReliabilityPolicy.BEST_EFFORT if compressed else ReliabilityPolicy.RELIABLE
        kind, qos = (
            CompressedImage if compressed else Image,
            QoSProfile(depth=5, reliability=reliability),
        )
        self._publishers = [
            node.create_publisher(CameraInfo, f"{prefix}/{names.CAMERA_INFO}", qos),
            node.create_publisher(
                kind, f"{prefix}/{names.COLOR}" + "/compressed" * compressed, qos
            ),
            node.create_publisher(
                kind, f"{prefix}/{depth_topic}" + "/compressedDepth" * compressed, qos
            ),
        ]

    def publish(self, frame, stamp, camera=CAMERA):
        header = Header(stamp=to_time(stamp), frame_id=self.frame)
        late = Header(stamp=to_time(stamp + self.depth_delay), frame_id=self.depth_frame)
        bgr = frame.color[..., ::-1]
        color, depth = image(header, bgr, "bgr8"), image(late, frame.depth, "32FC1")
        if self._compressed:
            jpeg = cv2.imencode(".jpg", bgr)[1].tobytes()
            png = cv2.imencode(".png", np.rint(frame.depth * 1000).astype(np.uint16))[1].tobytes()
            color = CompressedImage(header=header, format="jpeg", data=array("B", jpeg))
            data = array("B", bytes(12) + png)
            depth = CompressedImage(header=late, format="16UC1; compressedDepth", data=data)
        if self.sends_info:
            size = {"width": camera.width, "height": camera.height}
            self._publishers[0].publish(CameraInfo(header=header, k=camera.matrix.ravel(), **size))
        self._publishers[1].publish(color)
        self._publishers[2].publish(depth)

    def close(self):
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)


def tf_message(stamp, *links):
    """Each link is a parent, a child and `parent_from_child`."""
    return TFMessage(
        transforms=[
            TransformStamped(
                header=Header(stamp=to_time(stamp), frame_id=parent),
                child_frame_id=child,
                transform=to_transform(pose),
            )
            for parent, child, pose in links
        ]
    )


def listen(fleet, kind, topic, qos=100):
    heard = []
    fleet.node.create_subscription(kind, topic, heard.append, qos)
    return heard


def differences(copy, store):
    """Return the parts in which a client's copy of the map differs from a store."""
    keyframes, estimates, fused_into = store.keyframes(), store.estimates(), store.fused_into()
    anchors = {key for key, each in estimates.items() if fused_into.get(key) == each.component}
    if (copy.keyframes.keys(), copy.blocks.keys()) != (estimates.keys(), anchors):
        return ["ids"]
    found = []
    for key, state in copy.keyframes.items():
        stored, estimate = keyframes[key], estimates[key]
        if (state.robot, state.number, state.camera, state.component) != (
            stored.robot, stored.number, stored.lens.pinhole, estimate.component,
        ) or abs(state.world_from_camera - estimate.refined).max() > 1e-4:  # fmt: skip
            found.append(f"keyframe {key}")
        if key in anchors and not all(map(np.array_equal, copy.blocks[key], store.block(stored))):
            found.append(f"block {key}")
    return found


def assert_follows(fleet, client, folder):
    """Wait until a client's copy equals the store in a running server's folder."""
    deadline = time.monotonic() + 120
    with closing(Store(folder / "map.sqlite")) as store:
        while True:
            with store.transaction():  # the server may be writing
                found = differences(client.map, store)
            if not found and client.is_current:
                return
            assert time.monotonic() < deadline, found
            again = time.monotonic() + 0.3
            fleet.wait_until(lambda: time.monotonic() > again)  # noqa: B023


def diagnostics(fleet):
    """Return the latest message of each node, by name."""
    latest = defaultdict(lambda: DiagnosticArray(status=[DiagnosticStatus()]))
    fleet.node.create_subscription(
        DiagnosticArray, "/diagnostics", lambda m: latest.update({m.status[0].name: m}), 10
    )
    return latest
