"""Which of a bag's topics make up each camera."""

import re
from collections.abc import Callable
from functools import partial
from os.path import commonprefix
from typing import NamedTuple

from cogs_core.errors import InputError
from cogs_core.ros.camera_topics import is_rectified, prefix_of, stream_matches
from cogs_tools.options import Selection
from cogs_tools.recordings.bags.files import Bag
from cogs_tools.recordings.bags.viewer import stream_of

_IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_INFO = "sensor_msgs/msg/CameraInfo"
_DEPTH, _NO_COLOR = (
    r"(?<!compressed)(?<!rgb_to_)depth|/stereo/",
    "infra|mono|gray|fisheye|/ir/|confidence",
)
# Each narrows the choice among one camera's topics, unless it would leave none.
_BETTER_COLOR = "colou?r|rgb|left", "rgb", "^(?!/right)", "^/qhd"
_BETTER_DEPTH = "aligned|registered|depth_to_rgb", "^(?!.*infra)", "^/qhd"


class Topics(NamedTuple):
    prefix: str
    color: str
    depth: str
    color_info: str | None
    depth_info: str | None


def find_cameras(bag: Bag, selection: Selection) -> list[Topics]:
    images = [topic for topic, kind in bag.types.items() if kind in _IMAGES]
    for named in selection.color_topic, selection.depth_topic:
        if named and named not in images:
            raise _ambiguity_error(bag, f"has no images on {named}")
    # Of one image's transports, the raw one is taken, or else compressedDepth.
    images = [each for each in images if each.rpartition("/")[0] not in images]
    depths = [
        each for each in images if stream_matches(each, _DEPTH) or each == selection.depth_topic
    ]
    colors = [each for each in images if each not in depths and not each.endswith("Depth")]
    depths = [each for each in depths if f"{each}Depth" not in depths]
    colors = _preferring(colors, lambda each: not stream_matches(each, _NO_COLOR))
    colors = [selection.color_topic] if selection.color_topic else colors
    depths = [selection.depth_topic] if selection.depth_topic else depths
    prefixes = sorted(set(map(prefix_of, colors)) & set(map(prefix_of, depths)))
    if not prefixes and len(colors) == len(depths) == 1:
        return [_with_calibration(bag, "", colors[0], depths[0])]
    if not prefixes:
        raise _ambiguity_error(bag, "has no colour and depth that clearly belong to one camera")
    if not (selection.color_topic or selection.depth_topic):
        unused = [each for each in colors + depths if prefix_of(each) not in prefixes]
        bag.problems += [f"{each} is left out, as it is no RGB-D camera's." for each in unused]
    return [_choose(bag, prefix, colors, depths) for prefix in prefixes]


def robot_names(cameras: list[Topics]) -> list[str]:
    """Name several cameras by the parts of their topics that differ."""
    parts = [camera.prefix.strip("/").split("/") for camera in cameras]
    shared = set.intersection(*map(set, parts))
    return [
        "_".join(dict.fromkeys(p for p in own if p not in shared)) or own[-1] or "camera"
        for own in parts
    ]


def _preferring(topics: list[str], is_better: Callable[[str], object]) -> list[str]:
    return [topic for topic in topics if is_better(topic)] or topics


def _choose(bag: Bag, prefix: str, colors: list[str], depths: list[str]) -> Topics:
    chosen: list[str] = []
    for topics, patterns in (depths, _BETTER_DEPTH), (colors, _BETTER_COLOR):
        own = [topic for topic in topics if prefix_of(topic) == prefix]
        for pattern in patterns:
            own = _preferring(own, partial(stream_matches, pattern=pattern))
        # Stereo cameras register depth to the rectified image; RealSenses, to the raw one.
        wants_rectified = not any(stream_matches(each, "aligned|depth_to_rgb") for each in chosen)
        own = [each for each in own if is_rectified(each) == wants_rectified] or own
        if len(own) > 1:
            raise _ambiguity_error(
                bag, f"has {len(own)} candidates where one is needed ({', '.join(own)})"
            )
        chosen += own
    return _with_calibration(bag, prefix, chosen[1], chosen[0])


def _with_calibration(bag: Bag, prefix: str, color: str, depth: str) -> Topics:
    color_info, depth_info = _info_of(bag, color), _info_of(bag, depth)
    return Topics(
        prefix, color, depth, color_info, None if depth_info == color_info else depth_info
    )


def _info_of(bag: Bag, image: str) -> str | None:
    """Return the camera_info in a namespace around the image's topic that is named most like it."""
    if (as_text := f"{stream_of(image)}/camera_info") in bag.types:  # in the Viewer's .db3
        return as_text
    infos = [topic for topic, kind in bag.types.items() if kind == _INFO]
    around = [each for each in infos if image.startswith(re.sub(r"(info/)?[^/]*$", "", each))]
    return max(around, key=lambda each: len(commonprefix([each, image])), default=None)  # noqa: RUF071


def _ambiguity_error(bag: Bag, finding: str) -> InputError:
    images = ", ".join(topic for topic, kind in bag.types.items() if kind in _IMAGES) or "none"
    return InputError(
        f"{bag.path} {finding}. Name them with --color-topic and --depth-topic. "
        f"Its image topics are: {images}."
    )
