"""Validation of decoded messages, before the server stores them."""

import math
from collections.abc import Sequence

import numpy as np

from cogs_core.errors import InputError
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.distortion import MODELS
from cogs_core.geometry.lens import MAX_SIDE, MIN_SIDE, Lens
from cogs_core.wire.gaussian_codec import MAX_GAUSSIANS, count_gaussians
from cogs_core.wire.image_codecs import decode_color, decode_depth, decode_mask, describe_image
from cogs_core.wire.messages import (
    FramesMessage,
    KeyframeMessage,
    Message,
    SubmapMessage,
    check_robot_name,
)

MAX_SUBMAP = 2 * MAX_GAUSSIANS
_MAX_PATH, _MAX_ODOMETRY = 1e5, 1e8  # metres from the origin; odometry may be in UTM
_MAX_DEPTH = 200.0  # metres
_MAX_EXPOSURE = 10.0
_MAX_READOUT = 0.1  # seconds


def check_message(message: Message) -> None:
    """Raise `InputError` if a value is implausible, or would exhaust the server's memory."""
    check_robot_name(message.segment.robot)
    match message:
        case KeyframeMessage():
            _check_keyframe(message)
        case SubmapMessage():
            count = sum(count_gaussians(part.gaussians) for part in message.parts)
            if count > MAX_SUBMAP:
                raise InputError(
                    f"A submap has over {MAX_SUBMAP:,} Gaussians. Raise submaps.seed_spacing, or "
                    "lower submaps.keyframes."
                )
            largest = max((abs(x) for part in message.parts for x in part.exposure), default=0)
            _require(largest < _MAX_EXPOSURE, "A submap's exposure is out of range")
        case FramesMessage():
            for frame in message.frames:
                if frame.located:
                    _check_pose(frame.located.keyframe_from_camera, _MAX_PATH)


def _check_keyframe(message: KeyframeMessage) -> None:
    _check_pose(message.segment_from_camera, _MAX_PATH)
    _check_pose(message.priors.odom_from_camera, _MAX_ODOMETRY)
    _require(_is_unit(message.priors.up), "A keyframe's up is no direction")
    _check_lens(message.lens)
    size = message.lens.raw.width, message.lens.raw.height
    # Headers come first, as a small file may unpack to gigabytes.
    headers = [describe_image(each) for each in (message.color, message.depth)]
    wanted = [("JPEG", "RGB", size), ("PNG", "I;16", size)]
    _require(headers == wanted, "A keyframe's images do not fit its calibration")
    decode_color(message.color)
    farthest = decode_depth(message.depth).max()
    _require(0 < farthest < _MAX_DEPTH, "A keyframe's depth is missing or out of range")


def _check_lens(lens: Lens) -> None:
    size, cameras = lens.raw.size, [lens.raw, lens.pinhole, lens.pinhole_depth or lens.raw]
    _require(
        all(_is_camera(camera) and camera.size == size for camera in cameras)
        and len(lens.distortion) in (0, *MODELS[lens.model].counts)
        and np.isfinite(lens.distortion).all()
        and abs(lens.readout) <= _MAX_READOUT,
        "A keyframe's calibration is no camera's",
    )
    if lens.mask:
        fits = describe_image(lens.mask) == ("PNG", "1", size)
        _require(fits and decode_mask(lens.mask).any(), "A keyframe's mask does not fit")


def _is_camera(camera: Camera) -> bool:
    axes = (camera.width, camera.fx, camera.cx), (camera.height, camera.fy, camera.cy)
    return all(
        MIN_SIDE <= side <= MAX_SIDE and side / 50 < focal < side * 50 and abs(centre) < 4 * side
        for side, focal, centre in axes
    )


def _check_pose(tum: Sequence[float], reach: float) -> None:
    _require(math.hypot(*tum[:3]) < reach and _is_unit(tum[3:]), "A pose is not valid")


def _is_unit(vector: Sequence[float]) -> bool:
    return abs(math.hypot(*vector) - 1) < 1e-3


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InputError(f"{fault}. Check the robot's agent and its settings.")
