"""The part of the server that never waits for the map: reception, TF, status and diagnostics."""

import sqlite3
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
from cogs_server.node.archive import Archive
from cogs_server.node.displays import Displays

_TF_PERIOD = 0.1
_TF_LEAD = Duration(seconds=0.3)  # stamped ahead, so that lookups need not wait for the next one
_SILENCE = 10.0  # seconds; a working agent reports its frames about once a second


class Link:
    def __init__(self, node: Node, archive: Archive, displays: Displays) -> None:
        self.merging = False
        self._node, self._archive, self._displays = node, archive, displays
        self._receiver = delivery.Receiver(archive.receive)
        self._heard_at: dict[str, float] = {}  # by robot
        self._refusals = Recent(_SILENCE)
        self._answers = cache(self._create_answers)
        self._tf = Broadcaster(node)
        self._status = node.create_publisher(Status, "/cogs/status", qos.LATCHED)
        node.create_subscription(Chunk, names.CHUNKS, self._take, qos.CHUNKS_IN)
        every(node, _TF_PERIOD, self._publish_tf)
        every(node, 0.2, self._publish_status)
        Health(node, "cogs/server", self._problems, self._figures)

    def wait_for_quiet(self, seconds: float, at_most: float) -> None:
        """Go on receiving until no robot has sent anything for `seconds`."""
        start = time.monotonic()
        while self._heard_at and time.monotonic() < min(
            max(start, *self._heard_at.values()) + seconds, start + at_most
        ):
            time.sleep(0.05)

    def _take(self, chunk: Chunk) -> None:
        if self._archive.is_resetting:
            return  # the robot will send it again
        try:
            names.check_robot_name(chunk.robot)
            if chunk.robot not in self._heard_at:
                self._node.get_logger().info(f"Robot {chunk.robot} has appeared.")
            self._heard_at[chunk.robot] = time.monotonic()
            piece = delivery.Chunk(chunk.message, chunk.index, chunk.count, chunk.data.tobytes())
            stored = self._receiver.take(chunk.sender, piece)
        except InputError as error:
            self._refusals.note(f"Refused data from {chunk.robot!r}: {error}")
        except sqlite3.Error as error:
            self._refusals.note(f"Cannot store in {self._archive.folder}: {error}. Check the disk.")
        else:
            answer = Acknowledgement(sender=chunk.sender, stored=stored)
            answer.message, answer.index = chunk.message, chunk.index
            self._answers(chunk.robot).publish(answer)

    def _create_answers(self, robot: str) -> Publisher:
        topic = names.robot_topic(robot, "acknowledgements")
        return self._node.create_publisher(Acknowledgement, topic, qos.ACKNOWLEDGEMENTS)

    def _publish_tf(self) -> None:
        stamp = (self._node.get_clock().now() + _TF_LEAD).to_msg()
        for shown, keyframe, frame_from_odom in self._displays.robots.values():
            self._tf.send(stamp, shown.frame, keyframe.grounding.odom_frame, frame_from_odom)

    def _publish_status(self) -> None:
        server, shown, located = self._archive.server, self._displays.shown, self._displays.robots
        keyframes = Counter(k.robot for each in shown for k in each.component.keyframes)
        status = Status(components=len(shown), gaussians=self._displays.gaussians)
        status.header.stamp = self._node.get_clock().now().to_msg()
        status.merging, status.steps_left = server.has_news or self.merging, server.steps_left
        status.folder = str(self._archive.folder)
        for name, heard_at in sorted(self._heard_at.items()):
            robot = RobotStatus(name=name, keyframes=keyframes[name])
            robot.frame_id = located[name].shown.frame if name in located else ""
            robot.joined = robot.frame_id == self._displays.map_frame
            robot.bytes_received = server.bytes_received[name]
            robot.seconds_silent = time.monotonic() - heard_at
            status.robots.append(robot)
        self._status.publish(status)

    def _problems(self) -> Iterator[Problem]:
        yield from self._refusals
        agents, located = self._node.count_publishers(names.CHUNKS), self._displays.robots
        if not self._heard_at:
            advice = "See the agents' logs." if agents else f"Start an agent. {NETWORK_ADVICE}"
            yield Problem(f"No robot has sent anything on {names.CHUNKS}. {advice}", False)
        for name, heard_at in self._heard_at.items():
            if time.monotonic() - heard_at > _SILENCE:
                yield Problem(f"Robot {name} is silent. Check its agent, camera and link.", False)
        for name, (shown, _, _) in located.items():
            if shown.frame != self._displays.map_frame:
                yield Problem(
                    f"Robot {name} is not joined. Let it see what others have seen.", False
                )
        for frame, users in Counter(
            e.keyframe.grounding.odom_frame for e in located.values()
        ).items():
            if users > 1:
                yield Problem(
                    f"{users} robots use the frame {frame}. Give each its own odom_frame."
                )

    def _figures(self) -> dict[str, int]:
        return {
            "robots": len(self._heard_at),
            "components": len(self._displays.shown),
            "gaussians": self._displays.gaussians,
            "refinement steps left": self._archive.server.steps_left,
        }
