"""Names of topics, frames and files that several programs must agree on."""

import os
import re
from importlib.resources import files

from cogs_core.errors import InputError

CHUNKS = "/cogs/chunks"
MAP_UPDATES = "/cogs/map_updates"
GET_MAP_UPDATE = "/cogs/get_map_update"

# Under a RealSense camera's prefix
COLOR = "color/image_raw"
CAMERA_INFO = "color/camera_info"
DEPTH = "aligned_depth_to_color/image_raw"
ACCELEROMETER = "accel/sample"

_LONGEST = 64  # characters of a robot's name


def dds_environment() -> dict[str, str]:
    """Return the variable that selects our Fast DDS profile, unless the user has chosen one."""
    variable = "FASTRTPS_DEFAULT_PROFILES_FILE"
    return {variable: os.environ.get(variable, str(files("cogs_core.ros") / "fastdds.xml"))}


def robot_topic(robot: str, name: str) -> str:
    return f"/cogs/{robot}/{name}"


def camera_prefix(camera_name: str) -> str:
    """Return where realsense2_camera publishes a camera of this name."""
    return f"/camera/{camera_name}"


def check_topic_name(name: str) -> None:
    if name != as_robot_name(name):
        raise InputError(
            f"{name!r} cannot name a robot in ROS. Use up to {_LONGEST} letters, digits and single "
            f"underscores, and begin with a letter, as in {as_robot_name(name)!r}."
        )


def as_robot_name(text: str) -> str:
    """Return the nearest thing to a host's or a folder's name that ROS accepts."""
    words = "_".join(re.findall("[A-Za-z0-9]+", text))
    return (words if words[:1].isalpha() else f"robot_{words}")[:_LONGEST].rstrip("_")
