"""Each camera of a bag as a reader."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from cogs_core.arrays import Array, Bytes
from cogs_core.errors import InputError
from cogs_core.lens import Lens
from cogs_core.ros.images import ALIGN, Message, decode_color, decode_raw_depth, lens_of, stamp_of
from cogs_core.ros.pairing import Pairer
from cogs_tools.options import Selection
from cogs_tools.recordings import public_cameras
from cogs_tools.recordings.bags import extrinsics
from cogs_tools.recordings.bags.files import Bag, plain_name
from cogs_tools.recordings.bags.topics import Topics, find_cameras, is_rectified, robot_names
from cogs_tools.recordings.reader import Capture, DepthCamera, Reader, pairing_tolerance

_MILLIMETRES = 1000  # REP 118
_KINECT_DEFAULT = 525.0  # the focal length that its driver gives when it knows no better
_SAMPLED = 12  # messages that tell the rates


def read_bag(path: Path, selection: Selection) -> list[Reader]:
    bag = Bag(path)
    cameras = find_cameras(bag, selection)
    own_name = path.name if path.is_dir() else plain_name(path).stem
    names = robot_names(cameras) if len(cameras) > 1 else [own_name]
    return [_read_camera(bag, *each) for each in zip(cameras, names, strict=True)]


def _read_camera(bag: Bag, topics: Topics, name: str) -> Reader:
    lens, origin = _lens(bag, topics.color_info), topics.color_info
    if is_rectified(topics.color):
        lens = _rectified(bag.first(topics.color_info), lens)
    if lens.raw.fx == _KINECT_DEFAULT and (known := public_cameras.tum(bag.path)):
        lens, origin = known.lens, known.origin
    units = topics.depth.partition("/Depth_")[0] + "/option/Depth Units/value"
    metres = float(bag.first(units).data) if units in bag.types else 0.0
    tolerance = pairing_tolerance(min(_period(bag, each) for each in (topics.color, topics.depth)))
    captures = partial(_captures, bag, topics, tolerance)
    if next(captures(), None) is None:
        raise InputError(
            f"{bag.path}: no stamps of {topics.color} and {topics.depth} lie within "
            f"{tolerance:.2f} s of each other. Record with enable_sync."
        )
    return Reader(
        name=name,
        path=bag.path,
        layout="RealSense Viewer bag"
        if _is_viewer(bag)
        else "ROS 1 bag"
        if bag.is_ros1
        else "rosbag2",
        streams={"Colour": topics.color, "Depth": topics.depth, "Calibration": origin},
        lens=lens,
        colors=bag.counts[topics.color],
        captures=captures,
        depth_scale=float(f"{1 / metres:.6g}") if metres > 0 else _MILLIMETRES,
        scale_is_stated=metres > 0,
        depth_camera=_depth_camera(bag, topics, lens),
        problems=bag.problems,
    )


def _is_viewer(bag: Bag) -> bool:
    return "/file_version" in bag.types


def _lens(bag: Bag, topic: str) -> Lens:
    info = bag.first(topic)
    # The SDK projects all three of its Brown-Conrady models in OpenCV's direction.
    if info.distortion_model.endswith("Brown Conrady"):
        info.distortion_model = "plumb_bob"
    return lens_of(info)


def _rectified(info: Message, lens: Lens) -> Lens:
    projection = np.reshape(info.p if hasattr(info, "p") else info.P, (3, 4))[:, :3]
    raw = lens.raw
    return Lens.of(
        raw.from_matrix(raw.width, raw.height, projection) if projection[0, 0] > 1 else raw
    )


def _depth_camera(bag: Bag, topics: Topics, color: Lens) -> DepthCamera | None:
    """Return None if depth is already as the colour camera sees it."""
    frames = [bag.first(each).header.frame_id.lstrip("/") for each in (topics.color, topics.depth)]
    if _is_viewer(bag):
        pose = extrinsics.from_viewer(bag, topics.color, topics.depth)
    elif frames[0] == frames[1]:
        lens = _lens(bag, topics.depth_info) if topics.depth_info else color
        if lens.raw == _lens(bag, topics.color_info).raw or public_cameras.tum(bag.path):
            return None
        pose = np.eye(4) if frames[0] else None
    else:
        pose = extrinsics.from_tf(bag, topics.color, *frames)
    if pose is None or topics.depth_info is None:
        missing = "transform between them" if pose is None else "camera_info for depth"
        raise InputError(
            f"{bag.path}: depth is in {frames[1]!r} and colour in {frames[0]!r}, and the bag has "
            f"no {missing}. Record /tf_static and both camera_info topics. Or: {ALIGN}"
        )
    return DepthCamera(_lens(bag, topics.depth_info), pose)


def _period(bag: Bag, topic: str) -> float:
    stamps = [stamp_of(message) for _, message in islice(_decoded(bag, [topic]), _SAMPLED)]
    if len(stamps) > 2 and max(stamps) == min(stamps):
        raise InputError(f"{bag.path}: the stamps of {topic} never advance. Mend its publisher.")
    return float(np.median(np.diff(stamps))) if len(stamps) > 1 else np.inf


def _decoded(bag: Bag, topics: list[str]) -> Iterator[tuple[str, Message]]:
    """Leave out messages that cannot be read; their frames then count as unpaired."""
    for topic, data in bag.messages(topics):
        with suppress(InputError):
            yield topic, bag.decode(topic, data)


def _captures(bag: Bag, topics: Topics, tolerance: float) -> Iterator[Capture]:
    pairer = Pairer(tolerance)

    def pairs() -> Iterator[tuple[Message, Message]]:
        for topic, message in _decoded(bag, [topics.color, topics.depth]):
            yield from pairer.add(message, is_depth=topic == topics.depth)
        yield from pairer.finish()

    for color, depth in pairs():
        stamp, decode = stamp_of(color), partial(_decode_pair, color, depth)
        yield Capture(stamp, stamp_of(depth) - stamp, decode, pairer.unpaired)


def _decode_pair(color: Message, depth: Message) -> tuple[Bytes, Array]:
    return decode_color(color), decode_raw_depth(depth)
