"""Conversions between messages, the store's rows and the server's records."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from cogs_core.arrays import Array
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.wire.gaussian_codec import decode_gaussians
from cogs_core.wire.messages import (
    FrameReport,
    KeyframeMessage,
    Located,
    OdometryPriors,
    SubmapMessage,
)
from cogs_server.map.records import Keyframe

Row = tuple[object, ...]


def keyframe_row(key: int, segment: int, message: KeyframeMessage) -> Row:
    pose = blob(poses.from_tum(np.array(message.segment_from_camera)))
    texts = (msgspec.json.encode(each).decode() for each in (message.lens, message.priors))
    numbers = message.number, message.submap, message.frame
    return key, segment, *numbers, message.stamp, pose, *texts


def keyframe_of(row: Any, robot: str, session: str) -> Keyframe:
    key, *fields, pose, lens, priors = row
    fields += matrix(pose), _lens(lens), msgspec.json.decode(priors, type=OdometryPriors)
    return Keyframe(key, robot, session, *fields)


@lru_cache
def _lens(text: str) -> Lens:
    """Cached, so that keyframes share one lens and its undistortion tables."""
    return msgspec.json.decode(text, type=Lens)


def submap_rows(segment: int, message: SubmapMessage) -> list[Row]:
    return [
        (
            segment,
            part.keyframe,
            None,
            blob(part.exposure, "<f4"),
            blob(decode_gaussians(part.gaussians), "<f4"),
        )
        for part in message.parts
    ]


def frame_rows(segment: int, frames: list[FrameReport]) -> list[Row]:
    def location(located: Located | None) -> Row:
        if located is None:
            return None, None
        return located.keyframe, blob(poses.from_tum(np.array(located.keyframe_from_camera)))

    return [(segment, frame.number, frame.stamp, *location(frame.located)) for frame in frames]


def own_frame(message: KeyframeMessage) -> FrameReport:
    """Return a keyframe's frame, whose report may never come if its robot dies."""
    return FrameReport(message.frame, message.stamp, Located(message.number, [0, 0, 0, 0, 0, 0, 1]))


def blob(values: ArrayLike, dtype: str = "<f8") -> bytes:
    return np.asarray(values, dtype).tobytes()


def matrix(data: bytes, side: int = 4) -> Array:
    return np.frombuffer(data, "<f8").reshape(side, side).copy()
