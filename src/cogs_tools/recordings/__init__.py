"""Reading robots' recordings. A source is recognised from its path alone."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from natsort import natsorted

from cogs_core.errors import InputError
from cogs_core.wire.messages import check_robot_name
from cogs_tools.options import Selection
from cogs_tools.recordings.bags.cameras import sources_in_bag
from cogs_tools.recordings.bags.files import bag_files
from cogs_tools.recordings.calibration import read_calibration
from cogs_tools.recordings.folder import read_folder
from cogs_tools.recordings.layouts import kind_of, matching
from cogs_tools.recordings.rates import check_rate
from cogs_tools.recordings.reader import Source
from cogs_tools.recordings.recording import Recording
from cogs_tools.recordings.units import check_depth_unit

EVERYTHING = Selection()


def open_recordings(
    sources: Sequence[Path], selection: Selection = EVERYTHING, checked: bool = True
) -> dict[str, Recording]:
    """Return each robot's recording. If `checked`, most faults are raised before mapping."""
    # Not resolved: a link keeps its own name.
    paths = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100
    found = [source for path in paths for source in _sources(path, selection)]
    names = _names(found)
    if unknown := selection.robots.keys() - names:
        raise InputError(
            f"An option is for {min(unknown)!r}, but the robots are {', '.join(names)}. "
            "Put one of those names before the =."
        )
    robots = {
        name: Recording(name, source, _self_contained(selection.of(name)))
        for name, source in zip(names, found, strict=True)
    }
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
    _ = recording.lens  # which reads the mask
    if next(recording.frames(), None) is None:
        reason = recording.skipped[0] if recording.skipped else "Choose --frames that it has."
        raise InputError(f"{recording.path} gives no frame. {reason}")
    check_rate(recording)
    check_depth_unit(recording)


def _self_contained(selection: Selection) -> Selection:
    """Return the selection as results store it: the calibration by value, the mask's full path."""
    given = selection.calibration
    calibration = read_calibration(given).model_dump(exclude_defaults=True) if given else None
    mask = selection.mask.expanduser().absolute() if selection.mask else None
    return selection.overridden(calibration=calibration, mask=mask)


def _sources(path: Path, selection: Selection) -> list[Source]:
    if not path.exists():
        raise InputError(
            f"{path} does not exist. A source is a bag or a folder (docs/recordings.md)."
        )
    found = _own_sources(path, selection)
    if not found and path.is_dir():  # a scene, with a recording for each robot
        inside = natsorted(each for each in path.iterdir() if not each.name.startswith("."))
        sources = {each: _own_sources(each, selection) for each in inside}
        found = [source for own in sources.values() for source in own]
        left_out = [each.name for each, own in sources.items() if not own and _has_images(each)]
        if found and left_out:
            found[0].problems.append(f"left out {', '.join(left_out)} beside it: unknown layout.")
    if not found:
        raise InputError(
            f"{path} is no recording that Co-GS knows, and holds none. A source is a bag, or a "
            "folder in a layout of docs/recordings.md; archives must be unpacked."
        )
    return found


def _own_sources(path: Path, selection: Selection) -> list[Source]:
    if path.is_dir() and (kind := kind_of(path)):
        return [Source(path.name, path, partial(read_folder, path, kind), [])]
    return sources_in_bag(path, selection) if bag_files(path) else []


def _has_images(path: Path) -> bool:
    return path.is_dir() and any(matching(path, r".*(depth|colou?r|rgb).*"))


def _names(sources: list[Source]) -> list[str]:
    """Return unique robot names, prefixing those that clash with their parent folders' names."""
    names = [each.name for each in sources]
    above = [[p.stem if p.is_file() else p.name for p in _enclosing(each)] for each in sources]
    while clashing := [i for i, name in enumerate(names) if Counter(names)[name] > 1]:
        for i in clashing:
            if not above[i]:
                raise InputError(f"{sources[i].path} is named twice. Name each source once.")
            names[i] = f"{above[i].pop(0)}-{names[i]}"
    for name in names:
        check_robot_name(name)
    return names


def _enclosing(source: Source) -> list[Path]:
    shares_a_bag = not source.path.name.startswith(source.name)
    return [source.path] * shares_a_bag + list(source.path.parents[:-1])
