"""Four threads around one `Agent`: tracking, mapping when the CPU is free, the uplink and ROS."""

import os
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import torch
from rclpy.node import Node

from cogs_agent.agent import Agent
from cogs_agent.ros.auxiliary_sensors import AuxiliarySensors
from cogs_agent.ros.camera import CameraInput
from cogs_agent.ros.outputs import Outputs
from cogs_agent.ros.settings import AgentSettings
from cogs_agent.ros.uplink import Uplink
from cogs_agent.uplink.outbox import Outbox
from cogs_agent.warm_up import load_kernels
from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.geometry.lens import Lens
from cogs_core.ros.health import Health, Problem, Recent
from cogs_core.ros.names import as_robot_name
from cogs_core.ros.parameters import configured_node
from cogs_core.ros.process import Process

_PAUSE = 1.0  # seconds without frames after which the open submap is sent
_NOTICE = 10.0  # seconds for which a transient fault is shown
_MAPPING_NICENESS = 10


def run() -> None:
    process = Process()
    node, settings = configured_node(
        f"cogs_agent_{as_robot_name(socket.gethostname())}", AgentSettings
    )
    outbox = Outbox(settings.outbox_file, int(1e6 * settings.outbox_limit))
    device = set_up_device(settings.device, settings.threads)
    node.get_logger().info("Loading kernels. Before `cogs setup` has run, this takes a minute.")
    with ThreadPoolExecutor(1, initializer=_lower_priority) as background:
        background.submit(load_kernels, device).result()
    sys.setswitchinterval(0.001)  # so that mapping soon hands the interpreter back to tracking
    uplink = Uplink(node, settings.name, outbox)
    agent = AgentNode(node, settings, device, uplink)
    with closing(outbox), process.spinning(node), process.repeating(uplink.work):
        with process.repeating(agent.map, _lower_priority):
            while process.running:
                agent.track()
        agent.finish()


class AgentNode:
    def __init__(
        self, node: Node, settings: AgentSettings, device: torch.device, uplink: Uplink
    ) -> None:
        self._settings, self._device, self._log = settings, device, node.get_logger()
        self._camera, self._sensors = CameraInput(node, settings), AuxiliarySensors(node, settings)
        self._outputs, self._uplink = Outputs(node, settings), uplink
        self._agent: Agent | None = None  # once the calibration is known
        self._lens: Lens | None = None
        self._counts, self._lost, self._faults = Counter[str](), Recent(), Recent(_NOTICE)
        Health(node, f"cogs/agent/{settings.name}", self._problems, self._figures)
        self._log.info(
            f"Robot {settings.name} awaits {settings.under_camera(settings.color_topic)}"
        )

    def track(self) -> None:
        if (received := self._camera.take(_PAUSE)) is None:
            if self._agent:
                self._agent.flush()
            return
        number, header, frame, lens = received
        if (readings := self._sensors.readings(header.frame_id, frame.stamp)) is None:
            return
        if (agent := self._agent_for(lens)) is None:
            return
        agent.may_map, irregular = not self._uplink.outbox.is_full, agent.clock.irregular_stamps
        tracked = agent.track(number, frame, readings=readings)
        if agent.clock.irregular_stamps > irregular:
            text = "The camera's stamps repeat or went back. Mapping goes on; TF may ignore them."
            self._faults.note(text, stops_work=False)
        if agent.odometry.is_current:
            self._outputs.publish(header, agent.odometry.estimate())
        agent.send_keyframes()
        self._counts["tracked" if tracked else "lost"] += 1
        if fault := agent.calibration_fault:
            self._faults.note(f"Tracking and mapping have stopped. {fault}")
        elif not tracked:
            self._lost.note("Tracking is lost. Point the camera at texture in range.", False)

    def map(self) -> None:
        if self._agent:
            self._agent.map(seconds=0.5)
        time.sleep(0.02)

    def finish(self) -> None:
        if self._agent:
            self._agent.finish()
        self._uplink.commit()
        self._log.info("Stopping, once the server has stored the rest. Ctrl-C again stops now.")
        self._uplink.drain(self._settings.linger)
        self._log.info(", ".join(f"{key}: {value}" for key, value in self._figures().items()))
        outbox = self._uplink.outbox
        if outbox.unwritten:
            raise InputError(
                f"The last {outbox.unwritten / 1e6:.1f} MB of the map reached neither a server nor "
                f"{outbox.path}. Free some disk space."
            )
        if outbox.backlog:
            self._log.warning(
                f"{outbox.backlog / 1e6:.1f} MB wait in {outbox.path} for this agent's next start."
            )

    def _agent_for(self, lens: Lens) -> Agent | None:
        """Return the agent, set to the camera's present calibration."""
        if lens is self._lens:
            return self._agent
        settings, uplink = self._settings, self._uplink
        if self._agent is None:
            self._agent = Agent(
                settings.name, lens, settings, self._device, uplink.fresh, settings.odom,
                uplink.session,
            )  # fmt: skip
        else:
            try:
                self._agent.change_lens(lens)
            except InputError as error:  # the mask has the old size
                self._faults.note(str(error))
                return None
        self._lens, size = lens, f"{lens.raw.width}x{lens.raw.height}"
        self._log.info(f"Tracking {size}: {settings.odom} -> {settings.base}")
        return self._agent

    def _problems(self) -> Iterator[Problem]:
        for part in self._camera, self._sensors, self._outputs, self._uplink:
            yield from part.problems()
        yield from (*self._lost, *self._faults)

    def _figures(self) -> dict[str, int]:
        return {
            "frames received": self._camera.received,
            "frames dropped": self._camera.dropped,
            "frames tracked": self._counts["tracked"],
            "frames lost": self._counts["lost"],
            "bytes unsent": self._uplink.outbox.backlog,
        }


def _lower_priority() -> None:
    """Lower the calling thread's priority. The kernel threads that it starts inherit that."""
    os.nice(_MAPPING_NICENESS)  # on Linux, that is the thread's
    torch.set_num_threads(1)  # a new thread does not inherit it
