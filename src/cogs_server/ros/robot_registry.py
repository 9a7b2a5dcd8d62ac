"""The robots that a server has heard from, and what is amiss with each."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from cogs_core.errors import InputError
from cogs_core.ros import names
from cogs_core.ros.health import Problem, Recent

MAX_ROBOTS = 256
SILENCE = 10.0  # seconds; a working agent reports its frames about once a second
_CLOCK_OFFSET = 2.0  # seconds, delay on the way included
_CLOCK_TIMEOUT = 20.0  # seconds for which every chunk must have been that far off


@dataclass
class Robot:
    session: str
    earlier_session: str = ""
    sent_at: float = field(default_factory=time.monotonic)  # when it last sent data
    in_time_at: float = field(default_factory=time.monotonic)  # when its clock last agreed
    heard_at: float = -math.inf
    name_clash: Recent = field(default_factory=lambda: Recent(SILENCE))
    refusals: Recent = field(default_factory=lambda: Recent(SILENCE))


class RobotRegistry:
    def __init__(self) -> None:
        self.robots: dict[str, Robot] = {}

    def update(self, name: str, session: str, clock_offset: float, has_data: bool) -> Robot:
        if name not in self.robots:
            names.check_topic_name(name)
            if len(self.robots) == MAX_ROBOTS:
                raise InputError(f"A server takes {MAX_ROBOTS} robots. Start another one apart.")
            self.robots = self.robots | {name: Robot(session)}
        robot, now = self.robots[name], time.monotonic()
        if session != robot.session:
            if session == robot.earlier_session:  # after a restart, the old one never comes back
                robot.name_clash.note(
                    f"Two agents are called {name}. Both are mapped, but their TF and "
                    "trajectories are mixed. Give each its own `robot`."
                )
            robot.session, robot.earlier_session = session, robot.session
        if abs(clock_offset) < _CLOCK_OFFSET or now - robot.heard_at > SILENCE:
            robot.in_time_at = now
        robot.heard_at, robot.sent_at = now, now if has_data else robot.sent_at
        return robot

    def problems(self) -> Iterator[Problem]:
        for name, robot in self.robots.items():
            yield from (*robot.name_clash, *robot.refusals)
            if time.monotonic() - robot.sent_at > SILENCE:
                yield Problem(f"Robot {name} is silent. Check its agent, camera and link.", False)
            if robot.heard_at - robot.in_time_at > _CLOCK_TIMEOUT:
                yield Problem(
                    f"Robot {name}'s clock is over {_CLOCK_OFFSET:.0f} s from the server's. The "
                    "map is sound, but TF lookups fail. Synchronise them, as with chrony.",
                    stops_work=False,
                )
