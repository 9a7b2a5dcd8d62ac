"""`cogs run`: recordings through a session."""

import heapq
import logging
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from operator import itemgetter
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.frame import Frame, is_nth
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
from cogs_tools.session import ElapsedTime, Session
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
    staging = StagingDirectory(Path(out))
    if resume and staging.finished_request() == request:
        log.info("This run has finished already.")
        return Report.read(Path(out))
    if resume and staging.exists() and _must_start_over(staging, request):
        overwrite = True  # the interrupted run was allowed to
    session = Session(out, settings, overwrite, extend, resume)
    _refuse_wrong_calibration(recordings.values(), (settings or Settings()).tracking)
    for robot, recording in recordings.items():  # so that doubts show before the wait
        tell_of_problems(robot, recording)
    session.survives = KeyboardInterrupt, MemoryError, OSError, sqlite3.Error
    with session:
        if not (session.resumes and session.store.note(PLAN)):
            robots = _plan(session.store, request, list(recordings))
            _replay(session, dict(zip(robots, recordings.values(), strict=True)), holdout)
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


def _must_start_over(staging: StagingDirectory, request: dict[str, object]) -> bool:
    """Discard an interrupted run that was still tracking, since no agent's state is stored."""
    with staging.open(None, resume=True) as store:
        before = plan["request"] if (plan := store.note(PLAN)) else request
        if changed := [key for key in request | before if before.get(key) != request.get(key)]:
            raise InputError(
                f"The interrupted run had other {changed[0]}: {before.get(changed[0], 'none')}. "
                "Repeat its command with --resume, or start over with --overwrite."
            )
        if was_tracking := bool(untracked_robots(store)):
            staging.discard()
    return was_tracking


def _plan(store: Store, request: dict[str, object], names: list[str]) -> list[str]:
    """Return the robots' names."""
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


def _replay(session: Session, recordings: dict[str, Recording], holdout: int | None) -> None:
    """Feed all robots' frames in the order of their time, as if they had started together."""
    for robot, recording in recordings.items():
        session.add_robot(robot, recording.lens, check_calibration=False)  # `run` has done that
    tracked = Counter[str]()

    def timeline(robot: str) -> Iterator[tuple[float, str, int, Frame]]:
        clock = ElapsedTime()
        for number, frame in recordings[robot].frames():
            yield clock.advance(frame.stamp), robot, number, frame
        session.finish_robot(robot)
        if not tracked[robot]:
            raise InputError(
                f"No frame of {recordings[robot].path} has enough depth and texture to track. "
                "Check it with `cogs inspect`, and tracking.min_depth and tracking.max_depth."
            )

    with progress("Mapping", "frame", sum(map(len, recordings.values()))) as bar:
        for _, robot, number, frame in heapq.merge(*map(timeline, recordings), key=itemgetter(0)):
            pose = session.feed(robot, frame, number, not is_nth(number, holdout))
            tracked[robot] += pose is not None
            bar.update()
    add_origins(session.store, {r: _origin(each, holdout) for r, each in recordings.items()})


def _origin(recording: Recording, holdout: int | None) -> Origin:
    return Origin(
        source=recording.path, selection=recording.selection.model_dump(mode="json"),
        holdout=holdout, frames=recording.taken, problems=recording.problems(),
    )  # fmt: skip
