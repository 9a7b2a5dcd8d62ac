"""The part of the server that waits for neither map nor disk: reception, TF and status."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import cache

from cogs_msgs.msg import Acknowledgement, Chunk, RobotStatus, Status
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher

from cogs_core.errors import InputError
from cogs_core.ros import names, qos
from cogs_core.ros.health import NETWORK_ADVICE, Health, Problem, Recent
from cogs_core.ros.process import every
from cogs_core.ros.tf import Broadcaster
from cogs_core.wire import delivery
from cogs_server.map.frame_tree import MapToOdom
from cogs_server.ros.map_session import MapSession
from cogs_server.ros.publishers import Publishers
from cogs_server.ros.robot_registry import SILENCE, RobotRegistry
from cogs_server.ros.storage_queue import Arrival, Outcome, StorageQueue

_STATUS = "/cogs/status"
_TF_PERIOD = 0.1
_TF_LEAD = Duration(seconds=0.3)  # stamped ahead, so that lookups need not wait for the next one
_LEASE = 30.0  # seconds for which DDS may still list a server that was killed


class Receiver:
    def __init__(self, node: Node, map_session: MapSession, publishers: Publishers) -> None:
        self.merging, self.faults = False, Recent(SILENCE)
        self._node, self._map_session, self._publishers = node, map_session, publishers
        self.storage = StorageQueue(map_session, self.note_disk_fault)
        self._registry = RobotRegistry()
        self._refusals, self._alone_at = Recent(SILENCE), time.monotonic()
        self._answers = cache(self._create_answers)
        self._tf = Broadcaster(node)
        self._status = node.create_publisher(Status, _STATUS, qos.LATCHED)
        node.create_subscription(Chunk, names.CHUNKS, self._take, qos.DELIVERY)
        every(node, _TF_PERIOD, self._publish_tf)
        every(node, 0.2, self._publish_status)
        Health(node, "cogs/server", self._problems, self._figures)

    def wait_for_quiet(self, seconds: float, at_most: float) -> None:
        """Go on receiving until no robot has sent anything for `seconds`."""
        start = time.monotonic()
        while (robots := self._registry.robots.values()) and time.monotonic() < min(
            max(start, *(each.sent_at for each in robots)) + seconds, start + at_most
        ):
            time.sleep(0.05)

    def note_disk_fault(self, error: Exception) -> None:
        self.faults.note(
            f"Cannot write {self._map_session.folder}: {error}. What is stored is intact, and "
            "robots keep the rest. Free some disk space."
        )

    def _take(self, chunk: Chunk) -> None:
        offset = (
            self._node.get_clock().now().nanoseconds - chunk.sent.nanosec
        ) / 1e9 - chunk.sent.sec
        is_new = chunk.robot not in self._registry.robots
        try:
            robot = self._registry.update(chunk.robot, chunk.sender, offset, chunk.total > 0)
        except InputError as error:
            self._refusals.note(f"Refused data: {error}")
            return
        if is_new:
            self._node.get_logger().info(f"Robot {chunk.robot} has appeared.")
        if chunk.sender not in (server := self._map_session.server).live_sessions:
            live = {each.session for each in self._registry.robots.values()}
            server.live_sessions = self._publishers.live_sessions = live
            server.has_news = True
        answers = self._answers(chunk.robot)

        def acknowledge(outcome: Outcome) -> None:
            if outcome.refusal:
                robot.refusals.note(f"Refused data from {chunk.robot}: {outcome.refusal}")
            key = {"sender": chunk.sender, "serial": chunk.serial, "message": chunk.message}
            answers.publish(Acknowledgement(**key, **outcome._asdict()))

        self.storage.take(
            Arrival(
                chunk.robot, chunk.sender, chunk.last_stored, from_ros_chunk(chunk), acknowledge
            )
        )

    def _located(self) -> dict[str, MapToOdom]:
        """Leave out the robots of a stored map that are off, or have restarted since."""
        sessions = {name: robot.session for name, robot in self._registry.robots.items()}
        placed = self._publishers.robots.items()
        return {name: at for name, at in placed if at.keyframe.session == sessions.get(name)}

    def _create_answers(self, robot: str) -> Publisher:
        topic = names.robot_topic(robot, "acknowledgements")
        return self._node.create_publisher(Acknowledgement, topic, qos.DELIVERY)

    def _publish_tf(self) -> None:
        stamp = (self._node.get_clock().now() + _TF_LEAD).to_msg()
        for published, keyframe, frame_from_odom in self._located().values():
            if (odom := keyframe.priors.odom_frame) != self._publishers.map_frame:
                self._tf.send(stamp, published.frame, odom, frame_from_odom)

    def _publish_status(self) -> None:
        server, published, located = (
            self._map_session.server,
            self._publishers.published,
            self._located(),
        )
        status = Status(components=len(published), gaussians=self._publishers.gaussians)
        status.header.stamp = self._node.get_clock().now().to_msg()
        status.merging, status.steps_left = server.has_news or self.merging, server.steps_left
        status.folder = str(self._map_session.folder)
        for name, heard in sorted(self._registry.robots.items()):
            robot = RobotStatus(name=name, keyframes=self._publishers.keyframes[name])
            robot.frame_id = located[name].published.frame if name in located else ""
            robot.joined = robot.frame_id == self._publishers.map_frame
            robot.bytes_received = server.bytes_received[name]
            robot.seconds_silent = time.monotonic() - heard.sent_at
            status.robots.append(robot)
        self._status.publish(status)

    def _problems(self) -> Iterator[Problem]:
        yield from (*self.faults, *self._refusals, *self._registry.problems())
        yield from (Problem(text, stops_work=False) for text in self._map_session.server.problems())
        if self._node.count_publishers(_STATUS) == 1:
            self._alone_at = time.monotonic()
        elif time.monotonic() - self._alone_at > _LEASE:
            yield Problem("Two servers share this ROS domain, and each misses data. Stop one.")
        if not (self._registry.robots and self._map_session.server.bytes_received):
            agents = self._node.count_publishers(names.CHUNKS)
            advice = "See the agents' logs." if agents else f"Start an agent. {NETWORK_ADVICE}"
            yield Problem(f"No robot has sent anything on {names.CHUNKS}. {advice}", False)
        users = Counter([self._publishers.map_frame])
        for name, (published, keyframe, _) in self._located().items():
            users[keyframe.priors.odom_frame] += 1
            if published.frame != self._publishers.map_frame:
                yield Problem(
                    f"Robot {name} is not joined. Let it see what others have seen.", False
                )
        for frame in (frame for frame, count in users.items() if count > 1):
            yield Problem(f"The frame {frame} is used twice. Give each robot its own odom_frame.")

    def _figures(self) -> dict[str, int]:
        return {
            "robots": len(self._registry.robots),
            "components": len(self._publishers.published),
            "gaussians": self._publishers.gaussians,
            "refinement steps left": self._map_session.server.steps_left,
        }


def from_ros_chunk(chunk: Chunk) -> delivery.Chunk:
    return delivery.Chunk(
        chunk.serial, chunk.message, chunk.position, chunk.total, bytes(chunk.data)
    )
