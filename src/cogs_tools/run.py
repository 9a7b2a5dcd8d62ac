"""`cogs run`: an agent for each recording and one server, joined by the bytes of the wire."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cogs_agent.agent import Agent
from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.settings import Settings
from cogs_server.loops.places import load_model
from cogs_server.server import Server
from cogs_server.store import Store
from cogs_tools.export import export_component
from cogs_tools.progress import progress
from cogs_tools.recordings import open_recordings
from cogs_tools.recordings.tum import Recording
from cogs_tools.result import (
    COMPONENTS,
    REPORT,
    STORE,
    Report,
    Source,
    claim_folder,
    is_held_out,
    largest_first,
)

log = logging.getLogger(__name__)

STEPS_PER_KEYFRAME = {"fast": 12, "normal": 45, "best": 200}


def run(
    sources: list[Path],
    out: Path,
    settings: Settings,
    holdout: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Map recordings into the result folder `out`."""
    clock = Stopwatch()
    with clock("start"):
        recordings = open_recordings(sources)
        if not overwrite:
            claim_folder(out, overwrite=False)
        device = set_up_device(settings.device, settings.threads)
        load_model(settings.loops.model, device)
        # An old result goes only now, when all else is known to be in order.
        claim_folder(out, overwrite)

    with closing(Store(out / STORE, create=True)) as store:
        server = Server(store, settings, device)
        bytes_sent, summaries = {}, {}
        for robot, recording in recordings.items():
            agent = Agent(robot, recording.lens, settings, device)
            summaries[robot], bytes_sent[robot] = _replay(
                robot, recording, holdout, agent, server, clock
            )
        keyframes = store.keyframes()
        with clock("merge"):
            log.info("Merging %d keyframes", len(keyframes))
            server.merge()
        if settings.refinement.mode != "none":
            steps = STEPS_PER_KEYFRAME[settings.refinement.effort] * len(keyframes)
            with clock("refine"), progress("Refining", "step", steps) as bar:
                server.refine(steps, bar.update)
        with clock("export"):
            components, gaussians = _export(store, out)

    report = Report(
        components=components,
        segments=len({keyframe.segment for keyframe in keyframes.values()}),
        keyframes=len(keyframes),
        gaussians=gaussians,
        bytes_sent=bytes_sent,
        seconds=clock.seconds(),
        device=device.type,
        holdout=holdout,
        sources=summaries,
        settings=settings.model_dump(),
    )
    (out / REPORT).write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
    return report


class Stopwatch:
    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._stages: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._stages[stage] += time.perf_counter() - start

    def seconds(self) -> dict[str, float]:
        stages = self._stages | {"total": time.perf_counter() - self._start}
        return {stage: round(seconds, 2) for stage, seconds in stages.items()}


def _replay(
    robot: str,
    recording: Recording,
    holdout: int | None,
    agent: Agent,
    server: Server,
    clock: Stopwatch,
) -> tuple[Source, int]:
    """Feed a recording to its agent. Return what became of it, and the bytes sent."""
    tracked = sent = 0

    def deliver() -> None:
        nonlocal sent
        with clock("receive"):
            while agent.outbox:
                sent += len(agent.outbox[0])
                server.receive(agent.outbox.popleft())

    with progress(f"Tracking {robot}", "frame", len(recording)) as bar:
        for number, frame in recording.frames():
            with clock("track"):
                tracked += agent.track(number, frame, not is_held_out(number, holdout)) is not None
            with clock("submaps"):
                agent.map()
            deliver()
            bar.update()
    with clock("submaps"):
        agent.finish()
    deliver()

    if tracked == 0:
        raise InputError(
            f"No frame of {recording.folder} has enough depth to track. Check that its depth "
            "images hold 5000 units a metre, and tracking.min_depth and tracking.max_depth."
        )
    if recording.skipped:
        log.warning(
            "%s: skipped %d damaged frames. The first: %s",
            robot,
            len(recording.skipped),
            recording.skipped[0],
        )
    if recording.unpaired:
        log.warning("%s: skipped %d colour images that have no depth.", robot, recording.unpaired)
    if lost := len(recording) - len(recording.skipped) - tracked:
        log.warning("%s: tracking was lost in %d frames.", robot, lost)
    skipped = len(recording.skipped) + recording.unpaired
    frames = len(recording) + recording.unpaired
    return Source(path=recording.folder, frames=frames, tracked=tracked, skipped=skipped), sent


def _export(store: Store, out: Path) -> tuple[list[list[str]], int]:
    """Write all components. Return each one's robots, and the largest one's Gaussian count."""
    robots, counts = [], []
    for index, (component, tracks) in enumerate(largest_first(store)):
        folder = out / COMPONENTS / str(index) if index else out
        counts.append(export_component(store, component, tracks, folder))
        robots.append(component.robots)
        if index:
            log.warning(
                "%d frames of %s could not be joined to the main map. They are mapped in %s.",
                sum(len(track.stamps) for track in tracks), ", ".join(component.robots), folder,
            )  # fmt: skip
    return robots, counts[0]
