"""Which of a bag's topics make up each camera."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cogs_core.errors import InputError
from cogs_tools.options import Selection
from cogs_tools.recordings.bags.files import Bag

_IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_INFO = "sensor_msgs/msg/CameraInfo"
# A camera's topics are alike up to the first part that names a stream.
_STREAM = re.compile(
    r"/(sensor_\d|colou?r|rgb|depth(_registered|_to_rgb)?|aligned\w*|infra\d|\w*image\w*)(/|$)",
    re.IGNORECASE,
)
_COLOR, _NO_COLOR, _ALIGNED = (
    "colou?r|rgb",
    "infra|mono|fisheye|/ir/|confidence",
    "aligned|registered",
)


class Topics(NamedTuple):
    prefix: str
    color: str
    depth: str
    color_info: str
    depth_info: str | None


def find_cameras(bag: Bag, selection: Selection) -> list[Topics]:
    images = [topic for topic, kind in bag.types.items() if kind in _IMAGES]
    for named in selection.color_topic, selection.depth_topic:
        if named and named not in images:
            raise _unclear(bag, f"has no images on {named}")
    # Of one image's transports, the raw one is taken, or else compressedDepth.
    images = [
        each
        for each in images
        if each.rpartition("/")[0] not in images and f"{each}Depth" not in images
    ]
    depths = [
        each
        for each in images
        if "depth" in each[len(_prefix(each)) :].lower().removesuffix("/compresseddepth")
    ]
    colors = [each for each in images if each not in depths and not each.endswith("Depth")]
    colors = _preferring(
        colors, lambda each: not re.search(_NO_COLOR, each[len(_prefix(each)) :], re.IGNORECASE)
    )
    colors = [selection.color_topic] if selection.color_topic else colors
    depths = [selection.depth_topic] if selection.depth_topic else depths
    prefixes = sorted(set(map(_prefix, colors)) & set(map(_prefix, depths)))
    if not prefixes and len(colors) == len(depths) == 1:
        return [_with_calibration(bag, "", colors[0], depths[0])]
    if not prefixes:
        raise _unclear(bag, "has no colour and depth that clearly belong to one camera")
    return [
        _with_calibration(
            bag, prefix, _only(bag, prefix, colors, _COLOR), _only(bag, prefix, depths, _ALIGNED)
        )
        for prefix in prefixes
    ]


def robot_names(cameras: list[Topics]) -> list[str]:
    """Name several cameras by the parts of their topics that differ."""
    parts = [camera.prefix.strip("/").split("/") for camera in cameras]
    shared = set.intersection(*map(set, parts))
    return [
        "_".join(dict.fromkeys(p for p in own if p not in shared)) or own[-1] or "camera"
        for own in parts
    ]


def _prefix(topic: str) -> str:
    found = _STREAM.search(topic)
    return topic[: found.start()] if found else topic.rpartition("/")[0]


def _preferring(topics: list[str], is_better: Callable[[str], object]) -> list[str]:
    return [topic for topic in topics if is_better(topic)] or topics


def _only(bag: Bag, prefix: str, topics: list[str], preferred: str) -> str:
    own = [topic for topic in topics if _prefix(topic) == prefix]
    own = _preferring(own, lambda each: re.search(preferred, each[len(prefix) :], re.IGNORECASE))
    # Rectified colour would not fit the distortion in camera_info.
    own = _preferring(own, lambda each: "rect" not in each and "infra" not in each)
    if len(own) > 1:
        raise _unclear(bag, f"has {len(own)} candidates where one is needed ({', '.join(own)})")
    return own[0]


def _with_calibration(bag: Bag, prefix: str, color: str, depth: str) -> Topics:
    if (color_info := _info_of(bag, color)) is None:
        raise InputError(f"{bag.path} has no camera_info beside {color}. Record that topic too.")
    depth_info = _info_of(bag, depth)
    return Topics(
        prefix, color, depth, color_info, None if depth_info == color_info else depth_info
    )


def _info_of(bag: Bag, image: str) -> str | None:
    """Return the camera_info whose namespace holds the image's topic most closely."""
    spaces = {
        re.sub(r"(info/)?[^/]*$", "", topic): topic
        for topic, kind in bag.types.items()
        if kind == _INFO
    }
    around = [space for space in spaces if image.startswith(space)]
    return spaces[max(around, key=len)] if around else None


def _unclear(bag: Bag, finding: str) -> InputError:
    images = ", ".join(topic for topic, kind in bag.types.items() if kind in _IMAGES) or "none"
    return InputError(
        f"{bag.path} {finding}. Name them with --color-topic and --depth-topic. "
        f"Its image topics are: {images}."
    )
