"""Subscribing to a camera topic in its publisher's transport and QoS, and diagnosing silence."""

import time
from collections.abc import Callable, Iterator, Mapping

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from cogs_core.errors import InputError
from cogs_core.ros.health import GRACE, NETWORK_ADVICE, Problem
from cogs_core.ros.images import Message

Kinds = Mapping[str, type]  # message classes by type name
IMAGES: Kinds = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
CALIBRATION: Kinds = {"sensor_msgs/msg/CameraInfo": CameraInfo}
IMU: Kinds = {"sensor_msgs/msg/Imu": Imu}

_LISTED = 8  # most topics that an error message lists


class InputTopic:
    """Call `connect` now and then, since publishers come and go."""

    def __init__(
        self, node: Node, parameter: str, topic: str, kinds: Kinds, take: Callable[[Message], None]
    ) -> None:
        try:
            validate_topic_name(topic)
        except InvalidTopicNameException:
            raise InputError(f"{topic!r} is no topic name. Correct {parameter}.") from None
        self.topic: str = node.resolve_topic_name(topic)
        self.publishers = self.count = 0
        self._node, self._parameter, self._kinds, self._take = node, parameter, kinds, take
        self._offer: tuple[type, str, ReliabilityPolicy] | None = None
        self._subscription: Subscription | None = None
        self._received_at = time.monotonic()

    def connect(self) -> None:
        # image_transport offers compressedDepth for colour too, but never sends it.
        depth = ["/compressedDepth"] if self._parameter == "depth_topic" else []
        for topic in (self.topic + transport for transport in ("", *depth, "/compressed")):
            offers = self._node.get_publishers_info_by_topic(topic)
            if offers := [each for each in offers if each.topic_type in self._kinds]:
                break
        self.publishers = len(offers)
        if len(offers) > 1:
            self.close()  # or another robot's images would saturate the network
        if len(offers) != 1:
            return
        # A reliable subscriber gets nothing from a best-effort publisher; the reverse loses images.
        offer = self._kinds[offers[0].topic_type], topic, offers[0].qos_profile.reliability
        if offer != self._offer:
            self.close()
            qos = QoSProfile(depth=5, reliability=offer[2])
            self._subscription = self._node.create_subscription(*offer[:2], self._on_message, qos)
            self._offer, self._received_at = offer, time.monotonic()

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._offer = None

    def problems(self) -> Iterator[Problem]:
        if self.publishers > 1:
            yield Problem(
                f"{self.publishers} cameras publish {self.topic}, so none is used. "
                "Give each its own camera_name, and its agent that name as `robot`."
            )
        elif time.monotonic() - self._received_at < GRACE:
            return
        elif self.publishers:
            yield Problem(
                f"{self.topic} has a publisher, but nothing arrives. Check the camera, and start "
                "its driver with the Fast DDS profile (docs/ros.md)."
            )
        elif likely := self.likely_topics():
            yield Problem(
                f"Nothing publishes {self.topic}. Set `camera` or `{self._parameter}`. "
                f"Topics of this type: {', '.join(likely[:_LISTED])}."
            )
        else:
            yield Problem(f"Nothing publishes {self.topic}. Start the camera. {NETWORK_ADVICE}")

    def likely_topics(self) -> list[str]:
        """Return the published topics of the right type, those most like the wanted one first."""
        wanted = set(self.topic.split("/"))
        topics = [
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if self._kinds.keys() & kinds
            and not topic.startswith("/cogs/")
            and self._node.count_publishers(topic)
        ]
        return sorted(topics, key=lambda topic: (-len(wanted & set(topic.split("/"))), topic))

    def _on_message(self, message: Message) -> None:
        self._received_at, self.count = time.monotonic(), self.count + 1
        self._take(message)
