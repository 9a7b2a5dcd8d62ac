"""The interface that each kind of source implements for `Recording`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cogs_core.arrays import Array, Bytes
from cogs_core.frame import MAX_DEPTH_OFFSET
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_tools.options import Selection

_LONGEST_OFFSET = 0.12  # seconds; the agent deskews depth to the colour image's time


class Capture(NamedTuple):
    """A colour image and its depth, not yet decoded."""

    stamp: float
    depth_lag: float
    decode: Callable[[], tuple[Bytes, Array]]  # RGB, and depth in the source's units
    unpaired: int  # colour images before it that have no depth


class DepthCamera(NamedTuple):
    lens: Lens
    color_from_depth: Pose


@dataclass
class Reader:
    """One camera of a source."""

    name: str
    path: Path  # absolute
    layout: str  # in words
    streams: dict[str, str]  # where colour, depth and the calibration come from
    lens: Lens
    colors: int  # how many colour images there are, with depth or not
    captures: Callable[[], Iterator[Capture]]  # in order; damage is raised by their `decode`
    depth_scale: float  # units of integer depth to a metre; floating-point depth is in metres
    scale_is_stated: bool = False  # by the recording, not by a convention
    depth_camera: DepthCamera | None = None  # if depth is not registered to colour
    problems: list[str] = field(default_factory=list)


class Source(NamedTuple):
    """A camera that was found. It is read once its robot's name, and so its options, are known."""

    name: str
    path: Path  # absolute
    read: Callable[[Selection], Reader]
    problems: list[str]  # with the file or folder that it was found in


def pairing_tolerance(shortest_period: float) -> float:
    """Return the seconds between a pair's stamps, enough to bridge one dropped depth image."""
    return min(max(MAX_DEPTH_OFFSET, 1.25 * shortest_period), _LONGEST_OFFSET)
