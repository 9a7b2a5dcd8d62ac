"""`cogs run`: recordings through a session."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.frame import is_nth
from cogs_core.settings import Settings
from cogs_server.result.report import Report
from cogs_tools.options import Selection
from cogs_tools.progress import progress
from cogs_tools.recordings import EVERYTHING, open_recordings
from cogs_tools.recordings.recording import Recording
from cogs_tools.session import Session

log = logging.getLogger(__name__)


def run(
    sources: Sequence[Path | str],
    out: Path | str,
    settings: Settings | None = None,
    holdout: int | None = None,
    overwrite: bool = False,
    selection: Selection = EVERYTHING,
) -> Report:
    """Map recordings into the result folder `out`."""
    session = Session(out, settings, overwrite)
    recordings = open_recordings([Path(source) for source in sources], selection)
    for problem in _problems(recordings):  # so that a doubtful unit shows before the wait
        log.warning("%s", problem)

    def amend(report: Report) -> None:
        report.frames = {robot: each.taken for robot, each in recordings.items()}
        report.sources = {robot: each.path for robot, each in recordings.items()}
        report.holdout, report.selection = holdout, selection.model_dump()
        report.problems = _problems(recordings) + report.problems

    session.amend = amend
    with session:
        for robot, recording in recordings.items():
            _replay(session, robot, recording, holdout)
    return session.report


def _replay(session: Session, robot: str, recording: Recording, holdout: int | None) -> None:
    session.add_robot(robot, recording.lens)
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


def _problems(recordings: dict[str, Recording]) -> list[str]:
    return [f"{robot}: {text}" for robot, each in recordings.items() for text in each.problems()]
