"""The agent node's parameters."""

import socket
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from cogs_core.ros import names
from cogs_core.ros.camera_info import DepthProjection
from cogs_core.settings import Settings


class AgentSettings(Settings):
    robot: str = ""
    """A name that no other robot has; by default the host's."""
    camera: str = ""
    """The camera topics' prefix: /camera/<robot> if `robot` is set, and else /camera/camera."""
    color_topic: str = names.COLOR
    """Raw or compressed. Like the next three, it lies under `camera` unless it begins with /."""
    depth_topic: str = names.DEPTH
    """Raw or compressedDepth, aligned to colour."""
    camera_info_topic: str = names.CAMERA_INFO
    """The colour camera's calibration."""
    imu_topic: str = names.ACCELEROMETER
    """Gives gravity, if it is there."""
    depth_is_aligned: bool = False
    """Trust that depth is aligned to colour, although their frame ids differ."""
    depth_projection: Literal["auto"] | DepthProjection = "auto"
    """Whether depth is `distorted` like colour, `pinhole` in K or `rectified` in P."""
    odom_frame: str = ""
    """By default <robot>/odom."""
    base_frame: str = ""
    """A frame that TF connects to the camera's. Without one, the camera is <robot>/base_link."""
    external_odometry: bool = False
    """Another node owns odom_frame -> base_frame, which is then used as the motion prior."""
    linger: float = Field(default=30.0, ge=0)
    """Seconds that a stopping agent waits for a silent server to store its backlog."""
    outbox: str = "~/.ros/cogs"
    """The folder in which <robot>.sqlite keeps messages until a server has stored them."""
    outbox_limit: float = Field(default=4000.0, gt=0)
    """Megabytes of messages that the outbox holds."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.robot:
            names.check_topic_name(self.robot)
        if self.external_odometry and not self.base_frame:
            raise ValueError("external_odometry needs base_frame")
        return self

    @property
    def name(self) -> str:
        return self.robot or names.as_robot_name(socket.gethostname())

    @property
    def odom(self) -> str:
        return self.odom_frame or f"{self.name}/odom"

    @property
    def base(self) -> str:
        return self.base_frame or f"{self.name}/base_link"

    @property
    def outbox_file(self) -> Path:
        return Path(self.outbox).expanduser().absolute() / f"{self.name}.sqlite"

    def under_camera(self, topic: str) -> str:
        prefix = self.camera or names.camera_prefix(self.robot or "camera")
        return topic if topic.startswith("/") else f"{prefix.rstrip('/')}/{topic}"
