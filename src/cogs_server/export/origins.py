"""The recordings that a map was made from, which the store remembers for reports and scoring."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from cogs_server.export.report import Report
from cogs_server.map.store import Store

_SUBJECT = "recordings"


class Origin(BaseModel):
    source: Path
    selection: dict[str, object]
    holdout: int | None
    frames: int  # that the camera took
    problems: list[str] = []


_BY_ROBOT = TypeAdapter(dict[str, Origin])


def read_origins(store: Store) -> dict[str, Origin]:
    return _BY_ROBOT.validate_python(store.note(_SUBJECT) or {})


def add_origins(store: Store, origins: dict[str, Origin]) -> None:
    store.set_note(_SUBJECT, _BY_ROBOT.dump_python(read_origins(store) | origins, mode="json"))


def credit(report: Report, origins: dict[str, Origin]) -> None:
    """Add to a report what only the readers of the recordings knew."""
    holdouts = {origin.holdout for origin in origins.values()}
    report.holdout = holdouts.pop() if len(holdouts) == 1 else None
    report.selection = next((origin.selection for origin in origins.values()), {})
    for robot, origin in origins.items():
        report.sources[robot] = origin.source
        report.frames[robot] = max(origin.frames, report.frames.get(robot, 0))
        if origin.selection != report.selection:
            report.other_selections[robot] = origin.selection
    report.problems[:0] = [f"{r}: {text}" for r, each in origins.items() for text in each.problems]
