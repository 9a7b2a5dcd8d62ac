"""What the names of a camera's topics say about its images."""

import re

# A camera's topics share a prefix, up to the first part that names a stream.
_STREAM = re.compile(
    r"/(sensor_\d|colou?r|rgb(_raw|_to_depth)?|depth(_registered|_to_rgb)?|aligned\w*|infra\d|left|right"
    r"|stereo|qhd|hd|sd|\w*image\w*)(/|$)",
    re.IGNORECASE,
)


def prefix_of(topic: str) -> str:
    found = _STREAM.search(topic)
    return topic[: found.start()] if found else topic.rpartition("/")[0]


def stream_matches(topic: str, pattern: str) -> bool:
    """Search the topic after the camera's prefix, since a camera's name may hold any word."""
    return bool(re.search(pattern, topic[len(prefix_of(topic)) :], re.IGNORECASE))


def is_rectified(topic: str) -> bool:
    # realsense2_camera 4.55 publishes a D405's raw colour under a rectified name.
    return stream_matches(topic, r"(\b|_)rect") and not stream_matches(
        topic, "^/color/image_rect_raw"
    )


def is_aligned_by_realsense(depth_topic: str) -> bool:
    return stream_matches(depth_topic, "aligned_depth_to_")
