"""Carrying an agent's messages to its disk, and from there to the server."""

import secrets
import sqlite3
import threading
import time
from array import array
from collections import deque
from collections.abc import Iterator

from cogs_msgs.msg import Acknowledgement, Chunk
from cogs_msgs.srv import Resend
from rclpy.node import Node

from cogs_agent.uplink.outbox import Outbox
from cogs_core.errors import InputError
from cogs_core.ros import names, qos
from cogs_core.ros.health import GRACE, NETWORK_ADVICE, Problem, Recent
from cogs_core.wire import delivery

_HEARTBEAT_PERIOD = 2.0  # seconds between the chunks of a robot with nothing to send
_STALLED = 30.0  # seconds without a message stored
_NOTICE = 120.0  # seconds for which a loss or a refusal is shown


class Uplink:
    """`work` has a thread of its own, so that neither tracking nor ROS waits for the disk."""

    def __init__(self, node: Node, robot: str, outbox: Outbox) -> None:
        self.session, self.outbox = secrets.token_hex(8), outbox
        self.fresh: deque[bytes] = deque()  # the agent appends its messages here
        self._node, self._robot, self._sender = node, robot, delivery.Sender(outbox.fetch)
        self._answers: deque[Acknowledgement] = deque()
        self._answered, self._working = threading.Event(), threading.RLock()
        self._answered_at = self._settled_at = self._sent_at = time.monotonic()
        self._refused, self._refusals, self._losses = 0, Recent(_NOTICE), Recent(_NOTICE)
        self._damage = Recent(_NOTICE)
        self._chunks = node.create_publisher(Chunk, names.CHUNKS, qos.DELIVERY)
        topic = names.robot_topic(robot, "acknowledgements")
        node.create_subscription(Acknowledgement, topic, self._on_acknowledgement, qos.DELIVERY)
        self._service = names.robot_topic(robot, "resend")
        node.create_service(Resend, self._service, self._resend)

    def work(self) -> None:
        self._answered.wait(0.05)
        self._answered.clear()
        try:
            with self._working:
                self.commit()
                while self._answers:
                    self._handle_answer(self._answers.popleft())
                if self.outbox.backlog <= self._refused:
                    self._settled_at = time.monotonic()
                if self._chunks.get_subscription_count():
                    self._send()
                self._note_damage()
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot read {self.outbox.path}: {error}. Check the disk, or move the file away."
            ) from None

    def drain(self, timeout: float) -> None:
        """Wait until all is settled, or for `timeout` seconds in which the server stores none."""
        start = time.monotonic()
        while time.monotonic() < max(start, self._settled_at) + timeout:
            with self._working:
                if not self.fresh and self.outbox.backlog <= self._refused:
                    return
            time.sleep(0.05)

    def commit(self) -> None:
        """Move the agent's messages to the disk."""
        with self._working:
            while self.fresh:
                self.outbox.put(self.fresh.popleft())
            self.outbox.write()

    def problems(self) -> Iterator[Problem]:
        outbox, kept = self.outbox, "Keyframes are kept until it takes them."
        if not self._chunks.get_subscription_count():
            text = f"No server listens on {names.CHUNKS}. {kept} Start it. {NETWORK_ADVICE}"
            yield Problem(text, stops_work=False)
        elif time.monotonic() - self._answered_at > 2 * GRACE:
            text = f"The server does not answer. {kept} Check its log and the network."
            yield Problem(text, stops_work=False)
        elif time.monotonic() - self._settled_at > _STALLED:
            text = f"The server answers, but stores nothing. {kept} Check its log and its disk."
            yield Problem(text, stops_work=False)
        if outbox.disk_fault:
            yield Problem(
                f"Cannot write {outbox.path}: {outbox.disk_fault}. Unsent keyframes are in memory "
                "only. Free some disk space."
            )
        if outbox.is_full:
            yield Problem(
                "The outbox is full, so tracking goes on but nothing new is mapped. Reach the "
                "server, or raise `outbox_limit`."
            )
        yield from (*self._refusals, *self._losses, *self._damage)

    def _send(self) -> None:
        now = time.monotonic()
        due = self._sender.due(now)
        if self._sender.is_idle and now - self._sent_at > _HEARTBEAT_PERIOD:
            due.append(delivery.HEARTBEAT)
        for serial, message, position, total, data in due:
            chunk = Chunk(robot=self._robot, sender=self.session, data=array("B", data))
            chunk.serial, chunk.message, chunk.position, chunk.total = (
                serial,
                message,
                position,
                total,
            )
            chunk.sent = self._node.get_clock().now().to_msg()
            chunk.last_stored, self._sent_at = self.outbox.last_stored, now
            self._chunks.publish(chunk)

    def _note_damage(self) -> None:
        if damaged := self.outbox.damaged:
            items = ", ".join(damaged[:3]) + " and more" * (len(damaged) > 3)
            self._damage.note(
                f"{self.outbox.path} is damaged, in {items}. The rest is sent. Check the disk.",
                stops_work=False,
            )
            damaged.clear()

    def _on_acknowledgement(self, answer: Acknowledgement) -> None:
        if answer.sender == self.session:
            self._answered_at = time.monotonic()
            self._answers.append(answer)
            self._answered.set()

    def _handle_answer(self, answer: Acknowledgement) -> None:
        if answer.lacks and answer.lacks == self.outbox.last_stored:
            self._losses.note(
                f"The server has a new map, or has lost its store: {self.outbox.note_loss()}. To "
                "carry on with the old map, restart the server with its old `out`. If that is "
                f"lost, call {self._service}.",
                stops_work=False,
            )
        settled = answer.stored or bool(answer.refusal)
        data = self._sender.acknowledge(answer.serial, answer.message, settled, time.monotonic())
        if data is None:
            return
        self._settled_at = time.monotonic()
        if answer.stored:
            self.outbox.confirm(data)
        else:
            self._refused += len(data)
            self._refusals.note(
                f"The server refused a message. {answer.refusal} It stays in {self.outbox.path}, "
                "and is offered again at each start until that file is removed."
            )

    def _resend(self, request: Resend.Request, response: Resend.Response) -> Resend.Response:
        try:
            with self._working:
                loss = self.outbox.resend()
        except sqlite3.Error as error:
            response.message = f"Cannot write {self.outbox.path}: {error}. Free some disk space."
        else:
            response.success, self._losses = loss is not None, Recent(_NOTICE)
            response.message = f"Sending: {loss}." if loss else "Nothing of a lost map is left."
        return response
