"""What every kind of recording offers."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.lens import Lens

log = logging.getLogger(__name__)

MAX_DAMAGE = 0.1  # share of the frames that may be unreadable
SAME_STAMP = 1e-4  # seconds


class Recording(Protocol):
    """Frames are numbered from 0, over the colour images that have depth."""

    path: Path  # absolute
    lens: Lens
    unpaired: int  # colour images without depth; known once `frames` has ended
    skipped: list[str]  # why each damaged frame was left out

    def __len__(self) -> int: ...

    def frames(self) -> Iterator[tuple[int, Frame]]:
        """Yield each frame with its number. A few damaged ones are skipped and noted."""

    def frames_at(self, stamps: Sequence[float]) -> Iterator[Frame]:
        """Yield the frame at each of some stamps, which are in rising order."""


def tell_of_gaps(robot: str, recording: Recording) -> None:
    if damaged := recording.skipped:
        log.warning("%s: skipped %d damaged frames. The first: %s", robot, len(damaged), damaged[0])
    if recording.unpaired:
        log.warning("%s: skipped %d colour images that have no depth.", robot, recording.unpaired)


def no_frame_at(path: Path, stamp: float) -> InputError:
    return InputError(
        f"{path} has no frame at {stamp:.6f} s. Name the recording that was mapped; "
        "one that is played for scoring needs --recorded-stamps."
    )
