"""Reading robots' recordings."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.wire.messages import check_robot_name
from cogs_tools.recordings.tum import Recording


def open_recordings(sources: Sequence[Path]) -> dict[str, Recording]:
    """Name each robot after its source's folder; where names clash, after the parent as well."""
    recordings = [Recording(source) for source in sources]
    uses = Counter(recording.folder.name for recording in recordings)
    robots: dict[str, Recording] = {}
    for recording in recordings:
        folder = recording.folder
        name = folder.name if uses[folder.name] == 1 else f"{folder.parent.name}-{folder.name}"
        check_robot_name(name)
        if name in robots:
            raise InputError(f"Two sources would both be robot {name!r}. Rename or drop {folder}.")
        robots[name] = recording
    return robots
