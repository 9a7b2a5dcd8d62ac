"""Reading robots' recordings. A source is recognised from its path alone."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from cogs_core.errors import InputError
from cogs_core.wire.messages import check_robot_name
from cogs_tools.options import Selection
from cogs_tools.recordings.bags.cameras import read_bag
from cogs_tools.recordings.bags.files import bag_files
from cogs_tools.recordings.folder import read_folder
from cogs_tools.recordings.layouts import kind_of, matching
from cogs_tools.recordings.reader import Reader
from cogs_tools.recordings.recording import Recording
from cogs_tools.recordings.units import check_depth_unit

EVERYTHING = Selection()


def open_recordings(
    sources: Sequence[Path], selection: Selection = EVERYTHING, checked: bool = True
) -> dict[str, Recording]:
    """Return each robot's recording. If `checked`, most faults show at once, not halfway."""
    # Not resolved: a link keeps its own name.
    paths = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100
    readers = [reader for path in paths for reader in _readers(path, selection)]
    robots = dict(
        zip(_names(readers), (Recording(each, selection) for each in readers), strict=True)
    )
    for recording in robots.values() if checked else ():
        check_recording(recording)
    return robots


def open_recording(source: Path, selection: Selection = EVERYTHING) -> Recording:
    """Open a source that holds one robot."""
    robots = open_recordings([source], selection)
    if len(robots) > 1:
        raise InputError(
            f"{source} holds the robots {', '.join(robots)}. Name a source of just one."
        )
    return next(iter(robots.values()))


def check_recording(recording: Recording) -> None:
    if next(recording.frames(), None) is None:
        reason = recording.skipped[0] if recording.skipped else "Choose --frames that it has."
        raise InputError(f"{recording.path} gives no frame. {reason}")
    check_depth_unit(recording)


def _readers(path: Path, selection: Selection) -> list[Reader]:
    if not path.exists():
        raise InputError(
            f"{path} does not exist. A source is a bag or a folder (docs/recordings.md)."
        )
    found = _own_readers(path, selection)
    if not found and path.is_dir():  # a scene, with a recording for each robot
        inside = natsorted(each for each in path.iterdir() if not each.name.startswith("."))
        readers = {each: _own_readers(each, selection) for each in inside}
        found = [reader for own in readers.values() for reader in own]
        left_out = [each.name for each, own in readers.items() if not own and _has_images(each)]
        if found and left_out:
            found[0].problems.append(f"left out {', '.join(left_out)} beside it: unknown layout.")
    if not found:
        raise InputError(
            f"{path} is no recording that Co-GS knows, and holds none. A source is a bag, or a "
            "folder in a layout of docs/recordings.md; archives must be unpacked."
        )
    return found


def _own_readers(path: Path, selection: Selection) -> list[Reader]:
    if path.is_dir() and (kind := kind_of(path)):
        return [read_folder(path, kind)]
    return read_bag(path, selection) if bag_files(path) else []


def _has_images(path: Path) -> bool:
    return path.is_dir() and any(matching(path, r".*(depth|colou?r|rgb).*"))


def _names(readers: list[Reader]) -> list[str]:
    """Where names clash, put the folders that the sources lie in before them."""
    names = [each.name for each in readers]
    above = [[p.stem if p.is_file() else p.name for p in _enclosing(each)] for each in readers]
    while clashing := [i for i, name in enumerate(names) if Counter(names)[name] > 1]:
        for i in clashing:
            if not above[i]:
                raise InputError(f"{readers[i].path} is named twice. Name each source once.")
            names[i] = f"{above[i].pop(0)}-{names[i]}"
    for name in names:
        check_robot_name(name)
    return names


def _enclosing(reader: Reader) -> list[Path]:
    shares_a_bag = not reader.path.name.startswith(reader.name)
    return [reader.path] * shares_a_bag + list(reader.path.parents[:-1])
