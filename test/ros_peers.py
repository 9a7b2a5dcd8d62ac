"""What the ROS tests put around the real nodes: cameras and listeners."""

from array import array
from collections import defaultdict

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


def diagnostics(fleet):
    """Return the latest message of each node, by name."""
    latest = defaultdict(lambda: DiagnosticArray(status=[DiagnosticStatus()]))
    fleet.node.create_subscription(
        DiagnosticArray, "/diagnostics", lambda m: latest.update({m.status[0].name: m}), 10
    )
    return latest
