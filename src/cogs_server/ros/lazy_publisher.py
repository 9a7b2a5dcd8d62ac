"""A latched topic whose message is built, and kept, only while somebody subscribes."""

from collections.abc import Callable
from functools import partial

from rclpy.node import Node

from cogs_core.ros import qos
from cogs_core.ros.images import Message
from cogs_server.map.store import Store

Build = Callable[[Store], Message]


class LazyPublisher:
    def __init__(self, node: Node, kind: type, topic: str) -> None:
        self._node, self._create = node, partial(node.create_publisher, kind, topic, qos.LATCHED)
        self._publisher = self._create()
        self._build: Build | None = None
        self._version: object = None
        self._is_due = self._is_latched = False

    def offer(self, version: object, build: Build | None) -> None:
        """Say how to build the message, if there is one. A `version` is published once."""
        self._is_due |= version != self._version
        self._version, self._build = version, build

    def serve(self, store: Store) -> None:
        if self._build and self._publisher.get_subscription_count():
            if self._is_due:
                self._publisher.publish(self._build(store))
                self._is_due, self._is_latched = False, True
        elif self._is_latched:
            # Only this drops the latched message, which a late subscriber would take as current.
            self.close()
            self._publisher, self._is_due, self._is_latched = self._create(), True, False

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)
