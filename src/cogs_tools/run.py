"""`cogs run`: recordings through a session."""

import logging
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.frame import is_nth
from cogs_core.kernels.threads import parallel_map
from cogs_core.settings import Settings, Tracking
from cogs_server.export.origins import Origin, add_origins, read_origins
from cogs_server.export.report import Report
from cogs_server.map.store import Store
from cogs_tools.calibration import check_calibration, explain
from cogs_tools.options import Overrides, Selection
from cogs_tools.progress import progress
from cogs_tools.recordings import EVERYTHING, open_recordings
from cogs_tools.recordings.recording import Recording, tell_of_problems
from cogs_tools.session import Session
from cogs_tools.staging import PLAN, StagingDirectory

log = logging.getLogger(__name__)


def run(
    sources: Sequence[Path | str],
    out: Path | str,
    settings: Settings | None = None,
    holdout: int | None = None,
    overwrite: bool = False,
    selection: Selection = EVERYTHING,
    extend: Path | str | None = None,
    resume: bool = False,
) -> Report:
    """Map recordings into the result folder `out`, beside those of the result to `extend`."""
    recordings = open_recordings([Path(source) for source in sources], selection)
    request: dict[str, object] = {
        "sources": {name: str(each.path) for name, each in recordings.items()},
        "holdout": holdout,
        "options for reading": selection.model_dump(exclude={"calibration", "mask"}),
        "--extend": extend is not None,
    } | _overrides(recordings, selection)
    if resume and StagingDirectory(Path(out)).finished_request() == request:
        log.info("This run has finished already.")
        return Report.read(Path(out))
    session = Session(out, settings, overwrite, extend, resume)
    _refuse_wrong_calibration(recordings.values(), (settings or Settings()).tracking)
    for robot, recording in recordings.items():  # so that doubts show before the wait
        tell_of_problems(robot, recording)
    session.survives = KeyboardInterrupt, MemoryError, OSError, sqlite3.Error
    with session:
        robots = _plan(session.store, request, list(recordings), session.resumes)
        waiting = untracked_robots(session.store)
        for robot, recording in zip(robots, recordings.values(), strict=True):
            if robot in waiting:
                _replay(session, robot, recording, holdout)
    return session.report


def untracked_robots(store: Store) -> list[str]:
    """Return the robots that an interrupted run has yet to track to their end."""
    plan, done = store.note(PLAN), read_origins(store)
    return [robot for robot in plan["robots"] if robot not in done] if plan else []


def _refuse_wrong_calibration(recordings: Iterable[Recording], settings: Tracking) -> None:
    def explained(recording: Recording) -> str | None:
        fault = check_calibration(recording, settings).fault
        return fault and f"{recording.name}: {explain(recording, fault)}"

    if settings.check_calibration and (
        faults := [*filter(None, parallel_map(explained, recordings))]
    ):
        raise InputError("\n".join(faults))


def _overrides(recordings: dict[str, Recording], shared: Selection) -> dict[str, object]:
    """Return each robot's calibration and mask, and its depth unit if that is its own."""
    found: dict[str, object] = {}
    for robot, recording in recordings.items():
        given = recording.selection.model_dump(mode="json", include=set(Overrides.model_fields))
        if given["depth_scale"] == shared.depth_scale:
            del given["depth_scale"]
        found |= {f"{name} for {robot}": value for name, value in given.items() if value}
    return found


def _plan(store: Store, request: dict[str, object], names: list[str], resumes: bool) -> list[str]:
    """Return the robots' names. A run that `resumes` drops what it had tracked only in part."""
    if resumes and (plan := store.note(PLAN)):
        before = plan["request"]
        if changed := [key for key in request | before if before.get(key) != request.get(key)]:
            raise InputError(
                f"The interrupted run had other {changed[0]}: {before.get(changed[0], 'none')}. "
                "Repeat its command with --resume, or start over with --overwrite."
            )
        for robot in untracked_robots(store):
            store.forget(robot)
        return list(plan["robots"])
    taken, robots = {each.robot for each in store.keyframes().values()}, []
    if taken and not request["--extend"]:
        raise InputError("What was interrupted there is no `cogs run`. Finish it by `cogs refine`.")
    for name in names:
        candidates = chain([name], (f"{name}-{number}" for number in count(2)))
        robots.append(
            next(c for c in candidates if c not in taken and (c == name or c not in names))
        )
        if robots[-1] != name:
            log.info("The map has a robot %s already, so the new one is %s", name, robots[-1])
    store.set_note(PLAN, {"request": request, "robots": robots})
    return robots


def _replay(session: Session, robot: str, recording: Recording, holdout: int | None) -> None:
    session.add_robot(robot, recording.lens, check_calibration=False)  # `run` has done that
    tracked = 0
    with progress(f"Tracking {robot}", "frame", len(recording)) as bar:
        for number, frame in recording.frames():
            tracked += session.feed(robot, frame, number, not is_nth(number, holdout)) is not None
            bar.update()
    session.finish_robot(robot)
    if tracked == 0:
        raise InputError(
            f"No frame of {recording.path} has enough depth and texture to track. Check it with "
            "`cogs inspect`, and tracking.min_depth and tracking.max_depth."
        )
    origin = Origin(
        source=recording.path, selection=recording.selection.model_dump(mode="json"),
        holdout=holdout, frames=recording.taken, problems=recording.problems(),
    )  # fmt: skip
    add_origins(session.store, {robot: origin})
