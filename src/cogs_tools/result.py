"""A result folder: the store, and what is exported from it."""

import shutil
from pathlib import Path

from pydantic import BaseModel

from cogs_core.errors import InputError
from cogs_server.components import Component, Track, read_components, read_tracks
from cogs_server.store import Store

STORE, REPORT, PLY = "map.sqlite", "report.json", "map.ply"
TRAJECTORIES, KEYFRAMES, COMPONENTS = "trajectories", "keyframes", "components"
WRITTEN = STORE, f"{STORE}-journal", REPORT, PLY, TRAJECTORIES, KEYFRAMES, COMPONENTS


class Source(BaseModel):
    path: Path
    frames: int
    tracked: int
    skipped: int  # unreadable, or without depth


class Report(BaseModel):
    components: list[list[str]]  # the robots with a segment in each; largest first
    segments: int
    keyframes: int
    gaussians: int
    bytes_sent: dict[str, int]
    seconds: dict[str, float]
    device: str
    holdout: int | None
    sources: dict[str, Source]
    settings: dict[str, object]


def claim_folder(folder: Path, overwrite: bool, names: tuple[str, ...] = WRITTEN) -> None:
    """Make sure that writing `names` into a folder destroys nothing, unless told to."""
    taken = [folder / name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{taken[0]} already exists. Choose another --out, or pass --overwrite.")
    for path in taken:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    folder.mkdir(parents=True, exist_ok=True)


def read_report(folder: Path) -> Report:
    try:
        return Report.model_validate_json((folder / REPORT).read_bytes())
    except (OSError, ValueError):
        raise InputError(
            f"{folder / REPORT} is missing or damaged. Name the folder of a finished `cogs run`."
        ) from None


def largest_first(store: Store) -> list[tuple[Component, list[Track]]]:
    """Return the components with their tracks, by falling number of frames."""
    parts = [(component, read_tracks(store, component)) for component in read_components(store)]
    return sorted(parts, key=lambda part: -sum(len(track.stamps) for track in part[1]))


def is_held_out(number: int, every: int | None) -> bool:
    """Tell whether the frame of this number, counted from 0, is its source's Nth, 2Nth, ..."""
    return every is not None and (number + 1) % every == 0
