"""Each camera of a bag as a reader."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from cogs_core.arrays import Array, Bytes
from cogs_core.errors import InputError
from cogs_core.ros.images import Message, color_of, raw_depth_of, stamp_of
from cogs_core.ros.pairing import Pairer
from cogs_tools.options import Selection
from cogs_tools.recordings.bags import viewer
from cogs_tools.recordings.bags.calibration import calibration_of
from cogs_tools.recordings.bags.files import Bag, plain_name
from cogs_tools.recordings.bags.topics import Topics, find_cameras, robot_names
from cogs_tools.recordings.calibration import read_calibration
from cogs_tools.recordings.reader import Capture, Reader, Source, pairing_tolerance

_MILLIMETRES = 1000  # REP 118
_SAMPLED = 12  # messages from which a topic's rate is estimated


def sources_in_bag(path: Path, selection: Selection) -> list[Source]:
    bag = Bag(path)
    cameras = find_cameras(bag, selection)
    own_name = path.name if path.is_dir() else plain_name(path).stem
    names = robot_names(cameras) if len(cameras) > 1 else [own_name]
    return [
        Source(name, path, partial(_read_camera, bag, topics, name), bag.problems)
        for topics, name in zip(cameras, names, strict=True)
    ]


def _read_camera(bag: Bag, topics: Topics, name: str, selection: Selection) -> Reader:
    given = read_calibration(selection.calibration) if selection.calibration else None
    calibration = calibration_of(bag, topics, given)
    tolerance = pairing_tolerance(min(_period(bag, each) for each in (topics.color, topics.depth)))
    captures = partial(_captures, bag, topics, tolerance)
    if next(captures(), None) is None:
        raise InputError(
            f"{bag.path}: no stamps of {topics.color} and {topics.depth} lie within "
            f"{tolerance:.2f} s of each other. Record with enable_sync."
        )
    ros_layout = "ROS 1 bag" if bag.is_ros1 else "rosbag2"
    return Reader(
        name=name,
        path=bag.path,
        layout="RealSense Viewer bag" if viewer.is_viewer(bag) else ros_layout,
        streams={"Colour": topics.color, "Depth": topics.depth, "Calibration": calibration.origin},
        lens=calibration.lens,
        colors=bag.counts[topics.color],
        captures=captures,
        depth_scale=calibration.depth_scale or _MILLIMETRES,
        scale_is_stated=calibration.depth_scale is not None,
        depth_camera=calibration.depth_camera,
    )


def _period(bag: Bag, topic: str) -> float:
    stamps = [stamp_of(message) for _, message in islice(_images(bag, [topic]), _SAMPLED)]
    if len(stamps) > 2 and max(stamps) == min(stamps):
        raise InputError(f"{bag.path}: the stamps of {topic} never advance. Mend its publisher.")
    return float(np.median(np.diff(stamps))) if len(stamps) > 1 else np.inf


def _images(bag: Bag, topics: list[str]) -> Iterator[tuple[str, Message]]:
    return viewer.images(bag, topics) if viewer.is_viewer(bag) else bag.decoded(topics)


def _captures(bag: Bag, topics: Topics, tolerance: float) -> Iterator[Capture]:
    pairer = Pairer(tolerance)

    def pairs() -> Iterator[tuple[Message, Message]]:
        for topic, message in _images(bag, [topics.color, topics.depth]):
            yield from pairer.add(message, is_depth=topic == topics.depth)
        yield from pairer.finish()

    for color, depth in pairs():
        stamp, decode = stamp_of(color), partial(_decode_pair, color, depth)
        yield Capture(stamp, stamp_of(depth) - stamp, decode, pairer.unpaired)


def _decode_pair(color: Message, depth: Message) -> tuple[Bytes, Array]:
    return color_of(color), raw_depth_of(depth)
