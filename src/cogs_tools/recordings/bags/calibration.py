"""The calibration of a bag's camera: from its topics, or from a file that is given instead."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cogs_core.errors import InputError
from cogs_core.geometry.lens import Lens
from cogs_core.ros.camera_info import CameraInfo
from cogs_core.ros.camera_topics import is_rectified
from cogs_core.ros.images import ALIGN, size_of
from cogs_tools.recordings import public_cameras
from cogs_tools.recordings.bags import extrinsics, viewer
from cogs_tools.recordings.bags.files import Bag
from cogs_tools.recordings.bags.topics import Topics
from cogs_tools.recordings.calibration import GIVEN, Calibration, CalibrationFile
from cogs_tools.recordings.reader import DepthCamera

_KINECT_DEFAULT = 525.0  # the focal length that its driver gives when it is uncalibrated


def calibration_of(bag: Bag, topics: Topics, given: CalibrationFile | None) -> Calibration:
    origin, lens = (GIVEN, _given_lens(bag, topics, given)) if given else _own_lens(bag, topics)
    scale = (given.depth_scale if given else None) or viewer.depth_scale(bag, topics.depth)
    if given and given.depth_camera:
        depth_camera: DepthCamera | None = given.depth_camera.mounted()
    else:
        depth_camera = _depth_camera(bag, topics)
    return Calibration(origin, lens, scale, depth_camera)


def _own_lens(bag: Bag, topics: Topics) -> tuple[str, Lens]:
    """Return where the lens comes from, and the lens."""
    if topics.color_info is None:
        raise InputError(
            f"{bag.path} has no camera_info beside {topics.color}. Record that topic too, or give "
            "--calibration."
        )
    try:
        info = _info(bag, topics.color_info, topics.color)
        # Depth that has a camera of its own is registered onto the colour's pixels.
        aligned = _frame(bag, topics.color) == _frame(bag, topics.depth)
        depth = info.depth_projection(topics.depth) if aligned else "distorted"
        lens = info.lens(is_rectified(topics.color), depth)
    except InputError as error:
        raise InputError(
            f"{bag.path}, {topics.color_info}: {error} --calibration replaces the bag's own."
        ) from None
    if lens.raw.fx == _KINECT_DEFAULT and (known := public_cameras.tum(bag.path)):
        return known.origin, known.lens
    return topics.color_info, lens


def _given_lens(bag: Bag, topics: Topics, given: CalibrationFile) -> Lens:
    """Return the given lens, with binning, rectification and alignment taken from the topics."""
    info = own = given.info()
    if topics.color_info:
        with suppress(InputError):  # a faulty one is a reason to give another
            own = _info(bag, topics.color_info, topics.color)
    if own.raw.size == info.raw.size:
        info = replace(info, window=own.window)
    rectified = is_rectified(topics.color) if given.rectified is None else given.rectified
    aligned = _frame(bag, topics.color) == _frame(bag, topics.depth) and not given.depth_camera
    depth = own.depth_projection(topics.depth) if aligned else "distorted"
    return info.lens(rectified, given.depth_projection or depth)


def _depth_camera(bag: Bag, topics: Topics) -> DepthCamera | None:
    """Return None if depth is already as the colour camera sees it."""
    frames = _frame(bag, topics.color), _frame(bag, topics.depth)
    if viewer.is_viewer(bag):
        pose = viewer.color_from_depth(bag, topics.color, topics.depth)
    elif frames[0] == frames[1]:
        if _shares_calibration(bag, topics) or public_cameras.tum(bag.path):
            return None
        pose = np.eye(4) if frames[0] else None
    else:
        pose = extrinsics.from_tf(bag, topics.color, *frames)
    if pose is None or topics.depth_info is None:
        missing = "transform between them" if pose is None else "camera_info for depth"
        raise InputError(
            f"{bag.path}: depth is in {frames[1]!r} and colour in {frames[0]!r}, and the bag has "
            f"no {missing}. Record /tf_static and both camera_info topics, or give --calibration "
            f"with a depth_camera. Or: {ALIGN}"
        )
    lens = _info(bag, topics.depth_info, topics.depth).lens(is_rectified(topics.depth))
    return DepthCamera(lens, pose)


def _shares_calibration(bag: Bag, topics: Topics) -> bool:
    """Tell whether depth, which is in the colour's frame, also has the colour's intrinsics."""
    if topics.color_info is None or topics.depth_info is None:
        return True
    try:
        color = _info(bag, topics.color_info, topics.color)
        depth = _info(bag, topics.depth_info, topics.depth)
    except InputError:  # an uncalibrated stream names no other camera
        return True
    return depth.raw == color.raw and depth.window[:4] == color.window[:4]  # but for binning


def _info(bag: Bag, topic: str, images: str) -> CameraInfo:
    if viewer.is_viewer(bag):
        return viewer.camera_info(bag, topic)
    return CameraInfo.of(bag.first(topic)).for_images_of(size_of(bag.first(images)))


def _frame(bag: Bag, topic: str) -> str:
    return str(bag.first(topic).header.frame_id.lstrip("/"))
