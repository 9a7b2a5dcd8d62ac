"""Reading robots' recordings."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.wire.messages import check_robot_name
from cogs_tools.recordings.bag import BagRecording, is_bag
from cogs_tools.recordings.recording import Recording
from cogs_tools.recordings.tum import TumRecording


def open_recording(source: Path) -> Recording:
    return BagRecording(source) if is_bag(source) else TumRecording(source)


def open_recordings(sources: Sequence[Path]) -> dict[str, Recording]:
    """Name each robot after its source; where names clash, after the parent folder as well."""
    recordings = [open_recording(source) for source in sources]
    uses = Counter(_name(recording.path) for recording in recordings)
    robots: dict[str, Recording] = {}
    for recording in recordings:
        path, name = recording.path, _name(recording.path)
        name = name if uses[name] == 1 else f"{path.parent.name}-{name}"
        check_robot_name(name)
        if name in robots:
            raise InputError(f"Two sources would both be robot {name!r}. Rename or drop {path}.")
        robots[name] = recording
    return robots


def _name(path: Path) -> str:
    return path.name if path.is_dir() else path.stem
