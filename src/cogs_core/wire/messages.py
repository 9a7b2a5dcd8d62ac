"""The messages. Each stands alone, so they may come in any order, and more than once."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cogs_core.errors import InputError
from cogs_core.geometry.lens import Lens

MAGIC = b"COGS"
VERSION = 2
MAX_PARTS, MAX_FRAMES = 100, 1000  # in one message

Number = Annotated[int, Meta(ge=0, lt=2**31)]
Finite = Annotated[float, Meta(gt=-1e18, lt=1e18)]
TumPose = Annotated[list[Finite], Meta(min_length=7, max_length=7)]  # tx ty tz qx qy qz qw
# A robot's name becomes a file's, so it holds no separator and does not begin with a dot.
RobotName = Annotated[str, Meta(pattern=r"\A[^./\\\x00-\x1f][^/\\\x00-\x1f]*\Z", max_length=200)]


class SegmentId(Struct, frozen=True, array_like=True):
    """A period of uninterrupted tracking. Keyframes and submaps are numbered within it."""

    robot: RobotName
    session: Annotated[str, Meta(max_length=64)]  # random, new with each start of the agent
    number: Number


class OdometryPriors(Struct, frozen=True, array_like=True):
    """A keyframe's odometry and gravity priors."""

    odom_frame: Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]+\Z", max_length=256)]
    odom_from_camera: TumPose
    odom_is_external: bool  # such as wheel odometry, which stays valid while tracking is lost
    up: Annotated[list[Finite], Meta(min_length=3, max_length=3)]  # in the camera frame
    up_is_gravity: bool  # else it is the z axis of the robot's base


class KeyframeMessage(Struct, frozen=True, array_like=True, tag="keyframe"):
    segment: SegmentId
    number: Number
    submap: Number
    frame: Number  # among the session's frames
    stamp: Finite
    segment_from_camera: TumPose
    priors: OdometryPriors
    lens: Lens
    color: bytes  # undistorted, like depth; see `image_codecs`
    depth: bytes


class Anchored(Struct, frozen=True, array_like=True):
    keyframe: Number
    exposure: Annotated[list[Finite], Meta(min_length=6, max_length=6)]
    gaussians: bytes  # see `gaussian_codec`


class SubmapMessage(Struct, frozen=True, array_like=True, tag="submap"):
    segment: SegmentId
    number: Number
    parts: Annotated[list[Anchored], Meta(max_length=MAX_PARTS)]


class Located(Struct, frozen=True, array_like=True):
    keyframe: Number  # one at or before the frame
    keyframe_from_camera: TumPose


class FrameReport(Struct, frozen=True, array_like=True):
    number: Number
    stamp: Finite
    located: Located | None  # None if tracking was lost


class FramesMessage(Struct, frozen=True, array_like=True, tag="frames"):
    segment: SegmentId
    frames: Annotated[list[FrameReport], Meta(max_length=MAX_FRAMES)]


class RefutationMessage(Struct, frozen=True, array_like=True, tag="refutation"):
    """The images have refuted the calibration that a segment was made with."""

    segment: SegmentId
    reason: Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]*\Z", max_length=1000)]


Message = KeyframeMessage | SubmapMessage | FramesMessage | RefutationMessage

_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def encode(message: Message) -> bytes:
    return MAGIC + bytes([VERSION]) + msgspec.msgpack.encode(message)


def decode(data: bytes) -> Message:
    header = len(MAGIC) + 1
    if len(data) < header or not data.startswith(MAGIC):
        raise InputError("These bytes are not a Co-GS message. Check what is sending them.")
    if (version := data[header - 1]) != VERSION:
        raise InputError(
            f"A message has wire format {version}, and this is {VERSION}. "
            "Install the same release on robots and server."
        )
    try:
        return _DECODER.decode(memoryview(data)[header:])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"A message is damaged ({error!s:.200}). Check its sender.") from None


def digest_of(data: bytes) -> str:
    """Return the hash by which robot and server both identify a message."""
    return hashlib.sha256(data).hexdigest()[:32]


def check_robot_name(name: str) -> None:
    try:
        msgspec.convert(name, RobotName)
        msgspec.convert(name.encode(), Annotated[bytes, Meta(max_length=250)])
    except (msgspec.ValidationError, UnicodeError):
        raise InputError(
            f"{name!r} cannot name a robot. Use up to 200 characters and 250 bytes, no slash, and "
            "no leading dot."
        ) from None
