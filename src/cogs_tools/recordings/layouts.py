"""Where a folder keeps its images: TUM RGB-D, Replica, 7-Scenes, or plain folders."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.errors import InputError
from cogs_tools.recordings.tables import read_image_list

FRAME_RATE = 30.0  # Hz, of frames that have only numbers
_COLOR_FOLDERS, _DEPTH_FOLDERS = ("rgb", "color", "colour", "images"), ("depth", "depths")
_IMAGE = r"\.(?:png|jpe?g|tiff?|bmp|pgm|ppm|webp)"
_SEVEN_SCENES = rf"frame-(\d+)\.%s{_IMAGE}"
# A name's last number is its frame's or, if it has decimals or counts nanoseconds, its stamp.
_NUMBERED = rf"(?!\.).*?(\d+(?:\.\d+)?)\D*{_IMAGE}"
_TICKS = (1e17, 1e9), (1e14, 1e6), (1e11, 1e3)  # the least date in each unit, and its rate

Kind = Literal["TUM RGB-D", "Replica", "7-Scenes", "Plain folders"]


class Stream(NamedTuple):
    origin: Path
    stamps: Float64  # rising
    files: list[Path]


def kind_of(folder: Path) -> Kind | None:
    if (folder / "rgb.txt").exists():
        return "TUM RGB-D"
    if (folder / "results").is_dir() and any(matching(folder / "results", rf"frame\d+{_IMAGE}")):
        return "Replica"
    if _subfolder(folder, _COLOR_FOLDERS) and _subfolder(folder, _DEPTH_FOLDERS):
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
            color, depth = (
                numbered(_subfolder(folder, names) or folder, _NUMBERED)
                for names in (_COLOR_FOLDERS, _DEPTH_FOLDERS)
            )
    return color, depth


def numbered(folder: Path, pattern: str) -> Stream:
    """Return the files that match, stamped by the number in the pattern's group."""
    by_stamp: dict[float, Path] = {}
    for found, file in matching(folder, pattern):
        if (twin := by_stamp.setdefault(_stamp(found[1]), file)) != file:
            raise InputError(f"{twin} and {file.name} are the same frame. Remove or rename one.")
    if not by_stamp:
        raise InputError(f"{folder} lacks numbered colour or depth images (docs/recordings.md).")
    stamps = sorted(by_stamp)
    return Stream(folder, np.array(stamps), [by_stamp[stamp] for stamp in stamps])


def matching(folder: Path, pattern: str) -> Iterable[tuple[re.Match[str], Path]]:
    for file in folder.iterdir():
        if found := re.fullmatch(pattern, file.name, re.IGNORECASE):
            yield found, file


def _stamp(text: str) -> float:
    if "." in text:
        return float(text)
    return int(text) / next((rate for least, rate in _TICKS if int(text) > least), FRAME_RATE)


def _subfolder(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((each for _, each in matching(folder, "|".join(names)) if each.is_dir()), None)
