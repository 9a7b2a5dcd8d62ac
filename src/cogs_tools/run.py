"""`cogs run`: an agent for each recording and one server, joined by the bytes of the wire."""

import logging
from contextlib import closing
from pathlib import Path

from cogs_agent.agent import Agent
from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.frame import is_nth
from cogs_core.settings import Settings
from cogs_core.stopwatch import Stopwatch
from cogs_server.result.folder import COMPONENTS, STORE, refuse_to_overwrite, replacing
from cogs_server.result.report import Report
from cogs_server.server import Server
from cogs_server.store import Store
from cogs_tools.progress import progress
from cogs_tools.recordings import open_recordings
from cogs_tools.recordings.recording import Recording, tell_of_gaps

log = logging.getLogger(__name__)


def run(
    sources: list[Path],
    out: Path,
    settings: Settings,
    holdout: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Map recordings into the result folder `out`."""
    clock = Stopwatch()
    recordings = open_recordings(sources)
    if not overwrite:
        refuse_to_overwrite(out)
    device = set_up_device(settings.device, settings.threads)

    with replacing(out) as draft, closing(Store(draft / STORE, create=True)) as store:
        server = Server(store, settings, device, clock)
        for robot, recording in recordings.items():
            agent = Agent(robot, recording.lens, settings, device)
            _replay(robot, recording, holdout, agent, server, clock)
        log.info("Merging %d keyframes", len(store.keyframes()))
        server.merge()
        with progress("Refining", "step", server.steps_left) as bar:
            while server.refine():
                bar.update()
        report = server.export(draft)
        report.frames = {robot: len(each) + each.unpaired for robot, each in recordings.items()}
        report.sources = {robot: each.path for robot, each in recordings.items()}
        report.holdout = holdout
        report.write(draft)

    for index, robots in enumerate(report.components[1:], start=1):
        log.warning(
            "Frames of %s could not be joined to the main map. They are mapped in %s.",
            ", ".join(robots), out / COMPONENTS / str(index),
        )  # fmt: skip
    return report


def _replay(
    robot: str,
    recording: Recording,
    holdout: int | None,
    agent: Agent,
    server: Server,
    clock: Stopwatch,
) -> None:
    """Feed a recording to its agent, and the agent's messages to the server."""

    def deliver() -> None:
        while agent.outbox:
            server.receive(agent.outbox.popleft())

    tracked = 0
    with progress(f"Tracking {robot}", "frame", len(recording)) as bar:
        for number, frame in recording.frames():
            with clock("track"):
                tracked += agent.track(number, frame, not is_nth(number, holdout)) is not None
            with clock("submaps"):
                agent.map()
            deliver()
            bar.update()
    with clock("submaps"):
        agent.finish()
    deliver()
    _account_for_frames(robot, recording, tracked)


def _account_for_frames(robot: str, recording: Recording, tracked: int) -> None:
    if tracked == 0:
        raise InputError(
            f"No frame of {recording.path} has enough depth and texture to track. Check the depth "
            "images' unit (docs/recordings.md), tracking.min_depth and tracking.max_depth."
        )
    tell_of_gaps(robot, recording)
    if lost := len(recording) - len(recording.skipped) - tracked:
        log.warning("%s: tracking was lost in %d frames.", robot, lost)
