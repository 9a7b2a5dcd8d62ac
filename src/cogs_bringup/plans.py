"""From launch arguments to parameters and command lines."""

import atexit
import shutil
import tempfile
from itertools import chain, count
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.ros import imu_access, names

Parameters = dict[str, str]


def camera_arguments(robot: str, profile: str, serial_no: str, imu: bool) -> dict[str, str]:
    """Return the arguments of realsense2_camera's rs_launch.py."""
    names.check_topic_name(robot)
    return {
        "camera_name": robot,  # a namespace would not change the frame ids
        "serial_no": f"_{serial_no}" if serial_no else "''",  # the underscore keeps it a string
        "rgb_camera.color_profile": profile,
        "depth_module.depth_profile": profile,
        "align_depth.enable": "true",
        "enable_sync": "true",
        "enable_accel": str(imu).lower(),
    }


def imu_warning() -> str | None:
    """Return why the camera must start without its IMU, if it must."""
    if obstacle := imu_access.imu_obstacle():
        return f"The camera starts without its IMU. {obstacle} {imu_access.REMEDY}"
    return None


def agent_parameters(robot: str, config: str, outbox: str = "") -> list[Parameters | str]:
    return [config, {"robot": robot} | ({"outbox": outbox} if outbox else {})]


def scratch_outbox() -> str:
    """Return a folder that goes with this process, so that no replay inherits a backlog."""
    folder = tempfile.mkdtemp(prefix="cogs-outbox-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def server_parameters(out: str, config: str) -> list[Parameters | str]:
    return [config, {"out": out}] if out else [config]


def record_command(robot: str, bag: str) -> list[str]:
    streams = names.COLOR, names.CAMERA_INFO, names.DEPTH, names.ACCELEROMETER
    topics = [f"{names.camera_prefix(robot)}/{stream}" for stream in streams]
    return ["ros2", "bag", "record", "--output", _absolute(bag), *topics, "/tf", "/tf_static"]


def play_arguments(sources: str, rate: str, recorded_stamps: bool) -> dict[str, list[str]]:
    """Return each robot with the arguments of `cogs`, for a comma-separated list of recordings."""
    options = ["--rate", rate] + ["--recorded-stamps"] * recorded_stamps
    paths = [Path(_absolute(each.strip())) for each in sources.split(",") if each.strip()]
    missing = [str(path) for path in paths if not path.exists()]
    if missing or not paths:
        raise InputError(f"Cannot find {', '.join(missing) or 'a source'}. Pass sources:=A,B,...")
    robots: dict[str, list[str]] = {}
    for path in paths:
        name = names.as_robot_name(path.name if path.is_dir() else path.stem)
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        robot = next(each for each in candidates if each not in robots)
        robots[robot] = ["play", str(path), "--robot", robot, *options]
    return robots


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
