"""Mapping in one process: an agent for each robot and one server, joined by the wire's bytes."""

import logging
import math
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np

from cogs_agent.agent import Agent
from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.frame import SHORTEST_STEP, Frame
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.settings import Settings
from cogs_core.stopwatch import Stopwatch
from cogs_server.loop_closure.place_recognition import load_model
from cogs_server.server import Server
from cogs_tools.staging import StagingDirectory, refine_fully

log = logging.getLogger(__name__)

_MERGE_PERIOD = (
    1.0  # seconds of a robot's own time, so that a result does not depend on the machine
)
_LONGEST_STEP = 1.0  # seconds that a jump of the stamps counts as


class ElapsedTime:
    """Seconds since a camera's first frame, whatever its clock does."""

    def __init__(self) -> None:
        self.seconds, self._stamp = 0.0, math.inf

    def advance(self, stamp: float) -> float:
        self.seconds += min(max(stamp - self._stamp, SHORTEST_STEP), _LONGEST_STEP)
        self._stamp = stamp
        return self.seconds


class Session:
    """Use it in a `with` block. It merges as it is fed; leaving it refines, and writes `out`.

    If the block raises, nothing in `out` changes. To `extend` a result is to start from its map.
    """

    def __init__(
        self,
        out: Path | str,
        settings: Settings | None = None,
        overwrite: bool = False,
        extend: Path | str | None = None,
        resume: bool = False,
    ) -> None:
        self._staging, self._settings = StagingDirectory(Path(out)), settings or Settings()
        self._base, self.resumes = (
            Path(extend) if extend else None,
            resume and self._staging.exists(),
        )
        if not (overwrite or self.resumes):
            self._staging.refuse_to_overwrite(self._base)
        self.survives: tuple[type[BaseException], ...] = ()  # errors after which the work is kept
        self._clock = Stopwatch()
        self._device = set_up_device(self._settings.device, self._settings.threads)
        self._robots: dict[str, _Robot] = {}

    def __enter__(self) -> Self:
        load_model(self._settings.loops.model)  # so that a wrong one shows at once
        with ExitStack() as stack:
            self.store = stack.enter_context(self._staging.open(self._base, self.resumes))
            self._server = Server(self.store, self._settings, self._device, self._clock)
            stack.push(self._finish)
            self._exits = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._exits.__exit__(kind, error, trace)

    def add_robot(self, name: str, lens: Lens, check_calibration: bool = True) -> None:
        """Add a camera. If its frames refute the lens, `feed` raises an `InputError`."""
        if name in self._robots:
            raise InputError(f"There is a robot {name!r} already. Give each its own name.")
        settings = self._settings
        if not check_calibration:
            settings = settings.overridden(
                tracking=settings.tracking.overridden(check_calibration=False)
            )
        self._robots[name] = _Robot(Agent(name, lens, settings, self._device), lens)

    def feed(
        self, robot: str, frame: Frame, number: int | None = None, may_be_keyframe: bool = True
    ) -> Pose | None:
        """Track a robot's next frame. Return its pose in the present segment, or None if lost.

        `number` counts the camera's frames from 0, and need only be given if some are left out.
        """
        if robot not in self._robots:
            raise InputError(f"There is no robot {robot!r}. Call add_robot first.")
        state = self._robots[robot]
        _check_frame(frame, state.lens)
        state.number = state.number + 1 if number is None else int(number)
        with self._clock("track"):
            # A copy, since the agent keeps frames and a camera's driver reuses its buffers.
            frame = replace(frame, stamp=float(frame.stamp), color=frame.color.copy())
            tracked = state.agent.track(state.number, frame, may_be_keyframe)
        with self._clock("submaps"):
            state.agent.send_keyframes()
            state.agent.map()
        self._deliver(state.agent)
        if fault := state.agent.calibration_fault:
            raise InputError(f"{robot}: {fault}")
        if state.time.advance(frame.stamp) >= state.merged_at + _MERGE_PERIOD:
            self._merge()
        return tracked.segment_from_camera if tracked else None

    def finish_robot(self, robot: str) -> None:
        """Send a robot's last submap and free its memory. Leaving the block does so for all."""
        agent = self._robots.pop(robot).agent
        with self._clock("submaps"):
            agent.finish()
        self._deliver(agent)

    def _deliver(self, agent: Agent) -> None:
        while agent.outbox:
            self._server.receive(agent.outbox.popleft())

    def _merge(self) -> None:
        for each in self._robots.values():
            each.merged_at = each.time.seconds
        if self._server.has_news:
            self._server.merge()

    def _finish(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            if not (self.resumes or issubclass(kind, self.survives)):
                self._staging.discard()
            return
        for robot in list(self._robots):
            self.finish_robot(robot)
        if not self.store.keyframes():
            self._staging.discard()
            raise InputError("No frame could be tracked. Feed frames with depth, in metres.")
        self._server.merge(final=True)
        if not self.store.estimates():
            raise InputError("No keyframe could be placed. The log above says why.")
        refine_fully(self._server)
        self.report = self._staging.finish(self._server, self.store)
        for problem in self.report.problems:
            log.warning("%s", problem)


@dataclass
class _Robot:
    agent: Agent
    lens: Lens
    number: int = -1  # of its last frame
    time: ElapsedTime = field(default_factory=ElapsedTime)
    merged_at: float = 0.0  # by `time`


def _check_frame(frame: Frame, lens: Lens) -> None:
    size = lens.raw.height, lens.raw.width
    if frame.color.shape != (*size, 3) or frame.color.dtype != np.uint8:
        given = f"{frame.color.dtype} {frame.color.shape}"
        raise InputError(f"Colour is {given}. Give RGB as uint8 {(*size, 3)}, to fit the lens.")
    if frame.depth.shape != size or frame.depth.dtype != np.float32:
        given = f"{frame.depth.dtype} {frame.depth.shape}"
        raise InputError(f"Depth is {given}. Give metres as float32 {size}, aligned to colour.")
    if not np.isfinite([frame.stamp, frame.depth_lag]).all():
        raise InputError(f"A frame's stamp is {frame.stamp}. Give seconds.")
