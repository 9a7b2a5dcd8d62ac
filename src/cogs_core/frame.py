"""One RGB-D exposure."""

from dataclasses import dataclass

from cogs_core.arrays import Bytes, Float32

MAX_DEPTH_OFFSET = 0.02  # seconds between a colour image and its depth
SHORTEST_STEP = 1 / 120  # seconds; frames that are stamped closer are taken to be this far apart


@dataclass(frozen=True)
class Frame:
    stamp: float  # seconds, of the colour image
    color: Bytes  # [H, W, 3] RGB
    depth: Float32  # [H, W] metres along z, registered to colour; 0 where unknown
    depth_lag: float = 0.0  # seconds by which the depth image is stamped later


def is_nth(number: int, n: int | None) -> bool:
    """Tell whether the frame of this number, counted from 0, is its camera's Nth, 2Nth, ..."""
    return n is not None and (number + 1) % n == 0
