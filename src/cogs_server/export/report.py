"""`report.json`."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from cogs_core.errors import InputError
from cogs_server.export.folder import COMPONENTS, REPORT
from cogs_server.map.store import FrameState


class Report(BaseModel):
    components: list[list[str]]  # the robots with a segment in each, by number
    segments: int
    keyframes: int
    gaussians: int  # in component 0
    frames: dict[str, int]  # that each robot's camera took
    tracked: dict[str, int]
    bytes_sent: dict[str, int]
    seconds: dict[str, float]
    device: str
    settings: dict[str, object]
    sources: dict[str, Path] = {}  # each robot's recording; none for live robots
    holdout: int | None = None
    selection: dict[str, object] = {}  # which part of the recordings was read, and how
    other_selections: dict[str, dict[str, object]] = {}  # of robots that were added with another
    bytes_by_kind: dict[str, dict[str, int]] = {}  # of each robot's messages
    problems: list[str] = []

    @classmethod
    def read(cls, folder: Path) -> "Report":
        try:
            return cls.model_validate_json((folder / REPORT).read_bytes())
        except (OSError, ValueError):
            raise InputError(
                f"{folder / REPORT} is missing or damaged. Name a result of `cogs run`."
            ) from None

    def write(self, folder: Path) -> None:
        (folder / REPORT).write_text(self.model_dump_json(indent=2) + "\n", "utf-8")


def problems_of(components: list[list[str]], frames: list[FrameState]) -> list[str]:
    lost = Counter(frame.robot for frame in frames if not frame.is_tracked)
    problems = [f"{robot}: tracking was lost in {count} frames." for robot, count in lost.items()]
    odd = Counter(b.robot for a, b in pairwise(frames) if a.robot == b.robot and b.stamp <= a.stamp)
    problems += [
        f"{robot}: stamps repeat or go back {count} times. The map is sound, but a stamp in its "
        "trajectory may stand for several frames."
        for robot, count in odd.items()
    ]
    return problems + [
        f"Frames of {', '.join(robots)} could not be joined to the main map. "
        f"They are mapped in {COMPONENTS}/{index}."
        for index, robots in enumerate(components[1:], start=1)
    ]
