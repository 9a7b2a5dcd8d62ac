"""Recordings of the RealSense SDK: ROS messages in a `.bag`, and `key=value;` text in a `.db3`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from scipy.spatial.transform import Rotation

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_core.ros.camera_info import CameraInfo
from cogs_core.ros.images import Message, nanoseconds_of
from cogs_tools.recordings.bags.extrinsics import pose_of
from cogs_tools.recordings.bags.files import Bag

_UNIT_OPTIONS = "Depth_Units", "Depth Units"  # since SDK 2.26, and before
# The SDK projects all three of its Brown-Conrady models in OpenCV's direction.
_BROWN_CONRADY, _KANNALA_BRANDT = "Brown Conrady", "Kannala Brandt4"


def is_viewer(bag: Bag) -> bool:
    return "/file_version" in bag.types


def stream_of(image_topic: str) -> str:
    return image_topic.partition("/image/data")[0]


def camera_info(bag: Bag, topic: str) -> CameraInfo:
    message = bag.first(topic)
    if _is_text(message):
        with _parsing(bag, topic):
            fields = _fields(message)
            size = int(fields["width"]), int(fields["height"])
            camera = Camera(*size, *(float(fields[key]) for key in ("fx", "fy", "ppx", "ppy")))
            info = CameraInfo(camera, tuple(_numbers(fields["coeffs"])), fields["model"])
    else:
        info = CameraInfo.of(message)
    if info.model == _KANNALA_BRANDT:
        return CameraInfo(info.raw, info.distortion[:4], "equidistant")
    return CameraInfo(info.raw, info.distortion) if info.model.endswith(_BROWN_CONRADY) else info


def depth_scale(bag: Bag, depth: str) -> float | None:
    """Return the depth's units to a metre, if they were recorded."""
    sensor = depth.partition("/Depth_")[0]
    for topic in (f"{sensor}/option/{name}/value" for name in _UNIT_OPTIONS):
        if topic in bag.types:
            with _parsing(bag, topic):
                metres = float(bag.first(topic).data)
            return float(f"{1 / metres:.6g}") if metres > 0 else None
    return None


def color_from_depth(bag: Bag, color: str, depth: str) -> Pose | None:
    """The SDK gives each stream a transform from one reference."""
    found = []
    for image in color, depth:
        beside = f"{stream_of(image)}/tf/"
        found += [_extrinsics(bag, topic) for topic in bag.types if topic.startswith(beside)][:1]
    return found[0] @ poses.invert(found[1]) if len(found) == 2 else None


def images(bag: Bag, topics: list[str]) -> Iterator[tuple[str, Message]]:
    """Yield the images of some topics, stamped with the time of their exposure.

    In a `.db3`, an image's header tells when it reached the recorder, and the metadata after it
    when it was taken.
    """
    described = {f"{stream_of(topic)}/image/metadata": topic for topic in topics}
    if bag.is_ros1 or not described.keys() <= bag.types.keys():
        yield from bag.decoded(topics)
        return
    waiting: dict[str, Message] = {}
    for topic, message in bag.decoded([*topics, *described]):
        if topic in topics:
            waiting[topic] = message
        elif image := waiting.pop(described[topic], None):
            with suppress(InputError), _parsing(bag, topic):
                time = nanoseconds_of(float(_fields(message)["timestamp"]) / 1000)
                image.header.stamp.sec, image.header.stamp.nanosec = divmod(time, 10**9)
                yield described[topic], image


def _extrinsics(bag: Bag, topic: str) -> Pose:
    if not _is_text(message := bag.first(topic)):
        return pose_of(message)
    with _parsing(bag, topic):
        fields = _fields(message)
        rotation = Rotation.from_matrix(np.reshape(_numbers(fields["rotation"]), (3, 3), order="F"))
        return poses.from_parts(rotation.as_matrix(), np.array(_numbers(fields["translation"])))


def _is_text(message: Message) -> bool:
    return isinstance(getattr(message, "data", None), str)


def _fields(message: Message) -> dict[str, str]:
    return dict(field.partition("=")[::2] for field in message.data.split(";"))


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


@contextmanager
def _parsing(bag: Bag, topic: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, OverflowError) as error:
        raise InputError(f"{bag.path}: {topic} is damaged ({error}). Check the file.") from None
