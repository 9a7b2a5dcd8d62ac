"""Carrying the outbox to the server."""

import secrets
import time
from array import array
from collections import deque
from collections.abc import Iterator

from cogs_msgs.msg import Acknowledgement, Chunk
from rclpy.node import Node

from cogs_core.ros import names, qos
from cogs_core.ros.health import GRACE, NETWORK_ADVICE, Problem
from cogs_core.ros.process import every
from cogs_core.wire.delivery import Sender


class Uplink:
    def __init__(self, node: Node, robot: str) -> None:
        self.outbox: deque[bytes] = deque()
        self._robot, self._id, self._sender = robot, secrets.token_hex(8), Sender(self.outbox)
        self._content_at = time.monotonic()  # when the server last answered, or owed no answer
        self._chunks = node.create_publisher(Chunk, names.CHUNKS, qos.CHUNKS_OUT)
        topic = names.robot_topic(robot, "acknowledgements")
        node.create_subscription(Acknowledgement, topic, self._hear, qos.ACKNOWLEDGEMENTS)
        every(node, 0.1, self._send)

    @property
    def backlog(self) -> int:
        """Bytes that the server has not yet stored."""
        return self._sender.backlog

    def drain(self, patience: float) -> None:
        """Wait until all is stored, or the server has been silent for `patience` seconds."""
        start = time.monotonic()
        while self.backlog and time.monotonic() - max(start, self._content_at) < patience:
            time.sleep(0.05)

    def problems(self) -> Iterator[Problem]:
        kept = "Keyframes are kept until it takes them."
        if not self._chunks.get_subscription_count():
            text = f"No server listens on {names.CHUNKS}. {kept} Start it. {NETWORK_ADVICE}"
            yield Problem(text, stops_work=False)
        elif time.monotonic() - self._content_at > 2 * GRACE:
            text = f"The server does not answer. {kept} Check its log and the network."
            yield Problem(text, stops_work=False)

    def _send(self) -> None:
        if self._sender.is_idle:
            self._content_at = time.monotonic()
        elif self._chunks.get_subscription_count():
            for message, index, count, data in self._sender.due(time.monotonic()):
                chunk = Chunk(robot=self._robot, sender=self._id, data=array("B", data))
                chunk.message, chunk.index, chunk.count = message, index, count
                self._chunks.publish(chunk)

    def _hear(self, answer: Acknowledgement) -> None:
        if answer.sender == self._id:
            self._content_at = time.monotonic()
            self._sender.acknowledge(answer.message, answer.index, answer.stored, self._content_at)
            self._send()
