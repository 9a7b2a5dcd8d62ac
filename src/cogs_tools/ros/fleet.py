"""A server, agents and players as real processes, whose ROS traffic stays on this machine."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rclpy
from cogs_msgs.msg import Status
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from cogs_core.errors import InputError
from cogs_core.ros import qos
from cogs_core.ros.images import Message
from cogs_core.ros.names import dds_environment

Child = subprocess.Popen[bytes]
_DOMAINS = range(20, 100)  # low ones are likely to be in use, and high ones to clash with ports


@contextmanager
def local_fleet(logs: Path | None = None, discovery: str = "LOCALHOST") -> Iterator["Fleet"]:
    """Take a ROS domain at random. Output goes to files in `logs`, or else to this terminal.

    A wider `discovery` range is for closed network namespaces.
    """
    for variable in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTRTPS_DEFAULT_PROFILES_FILE":
        os.environ.pop(variable, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = discovery
    os.environ["ROS_DOMAIN_ID"] = str(random.choice(_DOMAINS))
    os.environ.update(dds_environment())
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    with TemporaryDirectory() as outboxes:
        fleet = Fleet(logs, Path(outboxes))
        try:
            yield fleet
        finally:
            fleet.close()
            rclpy.shutdown()


class Fleet:
    def __init__(self, logs: Path | None, outboxes: Path) -> None:
        self.node, self.outboxes = Node("cogs_fleet"), outboxes
        self.status = Status()  # the server's latest
        self._logs = logs
        self._running: dict[Child, str] = {}
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.node.create_subscription(Status, "/cogs/status", self._note, qos.LATCHED)

    def server(self, *prefix: str, **parameters: object) -> Child:
        """Start one. `prefix` is a command to run it under, such as taskset."""
        return self._start("server", prefix, "cogs_server.ros", *_ros_arguments(parameters))

    def agent(self, *prefix: str, **parameters: object) -> Child:
        name = f"agent-{parameters.get('robot', 'unnamed')}"
        arguments = _ros_arguments({"outbox": self.outboxes} | parameters)
        return self._start(name, prefix, "cogs_agent.ros", *arguments)

    def player(self, source: Path, robot: str, *options: str, prefix: Iterable[str] = ()) -> Child:
        arguments = "play", str(source), "--robot", robot, *options
        return self._start(f"player-{robot}", prefix, "cogs_tools", *arguments)

    def wait_until(self, condition: Callable[[], object], seconds: float = 600) -> None:
        """Spin `node` meanwhile."""
        deadline = time.monotonic() + seconds
        while not condition():
            for child, name in self._running.items():
                if child.poll():
                    del self._running[child]
                    raise InputError(f"The {name} failed. Its output says why.")
            if time.monotonic() > deadline:
                raise TimeoutError(f"The nodes did not get there in {seconds} s")
            self._executor.spin_once(timeout_sec=0.02)

    def call(self, kind: Any, name: str, **request: object) -> Message:
        client = self.node.create_client(kind, name)
        self.wait_until(client.service_is_ready)
        answer = client.call_async(kind.Request(**request))
        self.wait_until(answer.done, 3600)
        self.node.destroy_client(client)
        return answer.result()

    def finish(self, *children: Child, interrupt: bool = True) -> None:
        """Wait for children to exit with status 0, by default after a Ctrl-C."""
        for child in children if interrupt else ():
            child.send_signal(signal.SIGINT)
        self.wait_until(lambda: all(child.poll() == 0 for child in children), 3600)

    def kill(self, child: Child) -> None:
        """Kill a child without warning, as a power loss would."""
        del self._running[child]
        child.kill()
        child.wait()

    def close(self) -> None:
        for child in self._running:
            child.terminate()
        for child in self._running:
            try:
                child.wait(10)
            except subprocess.TimeoutExpired:
                child.kill()
        self._executor.shutdown()
        self.node.destroy_node()

    def _start(self, name: str, prefix: Iterable[str], module: str, *arguments: str) -> Child:
        output = (self._logs / f"{name}.log").open("ab") if self._logs else None
        command = [*prefix, sys.executable, "-m", module, *arguments]
        child = subprocess.Popen(command, stdout=output or sys.stderr, stderr=output)
        if output:
            output.close()
        self._running[child] = name
        return child

    def _note(self, status: Status) -> None:
        self.status = status


def _ros_arguments(parameters: dict[str, object]) -> list[str]:
    pairs = (
        ("-p", f"{key}:={json.dumps(value, default=str, ensure_ascii=False)}")
        for key, value in parameters.items()
    )
    return ["--ros-args", *(word for pair in pairs for word in pair)]
