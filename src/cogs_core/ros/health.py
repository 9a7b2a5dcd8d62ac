"""Reporting a node's problems, each with its remedy, to the log and to /diagnostics."""

import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from cogs_core.ros.process import every

GRACE = 3.0  # seconds that discovery, or a pause in a stream, may take
_REMINDER = 30.0  # seconds after which an error is logged again
NETWORK_ADVICE = "Check ROS_DOMAIN_ID and the network (docs/ros.md)."


class Problem(NamedTuple):
    text: str  # the cause and the remedy, without figures that keep changing
    stops_work: bool = True


class Health:
    def __init__(
        self,
        node: Node,
        name: str,
        problems: Callable[[], Iterable[Problem]],
        figures: Callable[[], Mapping[str, object]],
    ) -> None:
        self._node, self._name, self._problems, self._figures = node, name, problems, figures
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged_at: dict[Problem, float] = {}
        self._start = time.monotonic()
        every(node, 1.0, self._report)

    def _report(self) -> None:
        if time.monotonic() - self._start < GRACE:
            return
        problems = [*self._problems(), *self._clock_problems()]
        self._log(problems)
        levels = (
            DiagnosticStatus.ERROR if p.stops_work else DiagnosticStatus.WARN for p in problems
        )
        status = DiagnosticStatus(
            level=max(levels, default=DiagnosticStatus.OK),
            name=self._name,
            message=" ".join(problem.text for problem in problems) or "OK",
            hardware_id=socket.gethostname(),
            values=[KeyValue(key=key, value=str(value)) for key, value in self._figures().items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)

    def _clock_problems(self) -> Iterator[Problem]:
        if self._node.get_clock().now().nanoseconds == 0:
            text = "use_sim_time is set, but /clock is silent. Play the bag with --clock."
            yield Problem(text, stops_work=False)

    def _log(self, problems: list[Problem]) -> None:
        now, logger = time.monotonic(), self._node.get_logger()
        if self._logged_at and not problems:
            logger.info("All is well again.")
        self._logged_at = {
            problem: logged
            for problem, logged in self._logged_at.items()
            if problem in problems and not (problem.stops_work and now - logged > _REMINDER)
        }
        for problem in problems:
            if problem in self._logged_at:
                continue
            self._logged_at[problem] = now
            if problem.stops_work:
                logger.error(problem.text)
            else:
                logger.warning(problem.text)


class Recent:
    """A problem that is reported until some seconds after its last occurrence."""

    def __init__(self, seconds: float = GRACE) -> None:
        self._seconds, self._last = seconds, (-seconds, Problem(""))

    def note(self, text: str, stops_work: bool = True) -> None:
        self._last = time.monotonic(), Problem(text, stops_work)

    def __iter__(self) -> Iterator[Problem]:
        when, problem = self._last
        if time.monotonic() - when < self._seconds:
            yield problem
