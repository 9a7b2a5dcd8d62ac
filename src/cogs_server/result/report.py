"""`report.json`."""

from pathlib import Path

from pydantic import BaseModel

from cogs_core.errors import InputError
from cogs_server.result.folder import REPORT


class Report(BaseModel):
    components: list[list[str]]  # the robots with a segment in each; largest first
    segments: int
    keyframes: int
    gaussians: int  # in the largest component
    frames: dict[str, int]  # that each robot's camera took
    tracked: dict[str, int]
    bytes_sent: dict[str, int]
    seconds: dict[str, float]
    device: str
    settings: dict[str, object]
    sources: dict[str, Path] = {}  # each robot's recording; none for live robots
    holdout: int | None = None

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
