"""Where a folder keeps its images: TUM RGB-D, Replica, 7-Scenes, or plain folders."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.errors import InputError
from cogs_tools.recordings.tables import in_seconds, read_image_list

FRAME_RATE = 30.0  # Hz, of frames that have only numbers
# Words in a folder's name, as in rgb_png or aligned-depth. Earlier patterns take precedence.
_COLOR_FOLDERS, _DEPTH_FOLDERS = ("rgbs?|colou?rs?", "images?|imgs?"), ("depths?",)
_IMAGE = r"\.(?:png|jpe?g|tiff?|bmp|pgm|ppm|webp)"
_SEVEN_SCENES = rf"frame-(\d+)\.%s{_IMAGE}"
# A name's last number is its frame's or its stamp, which may be written as seconds_nanoseconds.
_NUMBERED = rf"(?!\.).*?(\d{{10}}_\d{{9}}|\d+(?:\.\d+)?)(?:\D*|\D*depth16){_IMAGE}"
_LONGEST_COUNT = 1e11

Kind = Literal["TUM RGB-D", "Replica", "7-Scenes", "Plain folders"]


class Stream(NamedTuple):
    origin: Path
    stamps: Float64  # in the order of the files
    files: list[Path]


def kind_of(folder: Path) -> Kind | None:
    if (folder / "rgb.txt").exists():
        return "TUM RGB-D"
    if (folder / "results").is_dir() and any(matching(folder / "results", rf"frame\d+{_IMAGE}")):
        return "Replica"
    if all(_candidates(folder)):
        return "Plain folders"
    return "7-Scenes" if any(matching(folder, _SEVEN_SCENES % "color")) else None


def streams_of(folder: Path, kind: Kind) -> tuple[Stream, Stream]:
    """Return colour and depth."""
    match kind:
        case "TUM RGB-D":
            color, depth = (
                Stream(f, *read_image_list(f)) for f in (folder / "rgb.txt", folder / "depth.txt")
            )
        case "Replica":
            color, depth = (
                numbered(folder / "results", rf"{n}(\d+){_IMAGE}") for n in ("frame", "depth")
            )
        case "7-Scenes":
            color, depth = (numbered(folder, _SEVEN_SCENES % name) for name in ("color", "depth"))
        case "Plain folders":
            color, depth = (numbered(_only(each), _NUMBERED) for each in _candidates(folder))
    return color, depth


def numbered(folder: Path, pattern: str) -> Stream:
    """Return the files that match, stamped by the number in the pattern's group."""
    found = list(matching(folder, pattern))
    if not found:
        raise InputError(f"{folder} lacks numbered colour or depth images (docs/recordings.md).")
    if len({file.name[: number.start(1)] for number, file in found}) > 1:
        raise InputError(
            f"The names in {folder} change in more than their last number, so their order is in "
            "doubt. Name each by its frame number or stamp, or list them in rgb.txt and depth.txt."
        )
    rows = sorted((_stamp(number[1]), file) for number, file in found)
    for (stamp, file), (next_stamp, twin) in pairwise(rows):
        if stamp == next_stamp:
            raise InputError(f"{file} and {twin.name} are the same frame. Remove or rename one.")
    return Stream(folder, np.array([stamp for stamp, _ in rows]), [file for _, file in rows])


def stamp_in_name(file: Path) -> float:
    """Return the stamp that a file's last number stands for, or NaN if it has none."""
    number = re.fullmatch(_NUMBERED, file.name, re.IGNORECASE)
    return _stamp(number[1]) if number else np.nan


def matching(folder: Path, pattern: str) -> Iterable[tuple[re.Match[str], Path]]:
    for file in folder.iterdir():
        if found := re.fullmatch(pattern, file.name, re.IGNORECASE):
            yield found, file


def _stamp(text: str) -> float:
    seconds, _, nanoseconds = text.partition("_")
    if nanoseconds:
        return int(seconds) + int(nanoseconds) / 1e9
    is_a_count = "." not in text and float(text) < _LONGEST_COUNT
    return int(text) / FRAME_RATE if is_a_count else in_seconds(float(text))


def _candidates(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the subfolders that may hold colour, and those that may hold depth."""
    inside = sorted(each for _, each in matching(folder, r"(?!\.).*") if each.is_dir())
    depths = _named(inside, _DEPTH_FOLDERS)
    others = [each for each in inside if "depth" not in each.name.lower()]
    return _named(others, _COLOR_FOLDERS), depths


def _named(folders: list[Path], words: tuple[str, ...]) -> list[Path]:
    """Return the folders that have a word as their whole name or, failing that, as a part."""
    for word in words:
        if whole := [each for each in folders if re.fullmatch(word, each.name, re.IGNORECASE)]:
            return whole
    for word in words:
        pattern = rf"(?<![a-z])({word})(?![a-z])"
        named = [each for each in folders if re.search(pattern, each.name, re.IGNORECASE)]
        # A robot's folder may have such a word in its name too, but holds no images of its own.
        if named := [each for each in named if any(matching(each, _NUMBERED))]:
            return named
    return []


def _only(folders: list[Path]) -> Path:
    if len(folders) > 1:
        raise InputError(
            f"{folders[0].parent} has {' and '.join(each.name for each in folders)}, and only one "
            "can be read. Rename or link that one to plain `rgb` or `depth`."
        )
    return folders[0]
