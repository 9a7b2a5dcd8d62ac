"""One robot: its RealSense, its agent and, if asked, a bag."""

import socket

from ament_index_python import get_package_share_path
from launch.actions import (
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    ResetLaunchConfigurations,
)
from launch.logging import get_logger

from cogs_bringup import actions, plans
from cogs_core.ros.names import as_robot_name

ARGUMENTS = {
    "robot": (as_robot_name(socket.gethostname()), "A name that no other robot has"),
    "config": (actions.config_file("agent.yaml"), "The agent's parameter file"),
    "profile": ("640x480x30", "Width, height and rate of colour and depth"),
    "serial_no": ("", "The camera to use, if there are several"),
    "imu": (True, "Take gravity from the camera's accelerometer, if this user may open it"),
    "record": ("", "A new folder to record a bag in"),
}


def start(robot, config, profile, serial_no, imu, record):
    if imu and (warning := plans.imu_warning()):
        get_logger("cogs").warning(warning)
        imu = False
    camera = IncludeLaunchDescription(
        str(get_package_share_path("realsense2_camera") / "launch" / "rs_launch.py"),
        launch_arguments=plans.camera_arguments(robot, profile, serial_no, imu).items(),
    )
    # The driver must not take our launch arguments for its own, but it needs our environment.
    started = [GroupAction([ResetLaunchConfigurations(), camera]), actions.agent(robot, config)]
    if record:
        started.append(ExecuteProcess(cmd=plans.record_command(robot, record), output="screen"))
    return started


def generate_launch_description():
    return actions.describe(start, ARGUMENTS)
