"""`cogs doctor`: what this machine has of all that Co-GS can use, and how to get the rest."""

import os
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from cogs_core.devices import cuda_obstacle
from cogs_core.errors import InputError
from cogs_core.ros import imu_access
from cogs_core.settings import Settings
from cogs_server.loop_closure.place_recognition import load_model

_SOCKET_LIMITS, _SOCKET_BYTES = Path("/proc/sys/net/core"), 4194304  # as fastdds.xml asks
_EXTRAS = {"view": "viser", "mesh": "open3d", "video": "av", "lpips": "lpips"}


class Finding(NamedTuple):
    """`absent` parts are optional; one that is `broken` keeps Co-GS from mapping."""

    subject: str
    state: Literal["ok", "absent", "broken"]
    detail: str  # with the fix, unless all is well

    def __str__(self) -> str:
        return f"{self.subject:<16}{self.state:<8}{self.detail}"


def examine(settings: Settings, agent_only: bool = False) -> Iterator[Finding]:
    yield _gpu()
    yield _gsplat()
    if not agent_only:
        yield _model(settings.loops.model)
    yield _ros()
    yield _socket_buffers()
    yield _imu()
    for extra, module in _EXTRAS.items():
        fix = f"Install the `{extra}` extra (docs/install.md)."
        yield Finding(f"Extra {extra}", *(("ok", module) if find_spec(module) else ("absent", fix)))


def _gpu() -> Finding:
    if torch.cuda.is_available():
        return Finding("GPU", "ok", torch.cuda.get_device_name())
    if torch.version.cuda is None:
        fix = "This torch is a CPU build. For a GPU, install a CUDA build from pytorch.org."
    else:
        fix = "torch sees none. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    return Finding("GPU", "absent", f"The CPU is used. {fix}")


def _gsplat() -> Finding:
    if not find_spec("gsplat"):
        return Finding("gsplat", "absent", "Only a GPU needs it. Install the `cuda` extra.")
    if not torch.cuda.is_available():
        return Finding("gsplat", "absent", "It is installed, but has no GPU to run on.")
    if obstacle := cuda_obstacle():
        return Finding("gsplat", "absent", f"The CPU is used: {obstacle}.")
    return Finding("gsplat", "ok", "A test step gives the CPU's results.")


def _model(name: str) -> Finding:
    try:
        load_model(name)
    except InputError as error:
        return Finding("Model", "broken", str(error))
    return Finding("Model", "ok", name)


def _ros() -> Finding:
    for module, fix in (
        ("rclpy", "Source ROS 2 Jazzy's setup.bash"),
        ("tf2_ros", "Install ros-jazzy-tf2-ros-py"),
        ("cogs_msgs.msg", "Build the workspace with colcon and source it"),
    ):
        try:
            import_module(module)
        except ImportError:
            return Finding(
                "ROS 2", "absent", f"Only live robots need it. No {module}: {fix} (docs/ros.md)."
            )
    return Finding("ROS 2", "ok", f"Domain {os.environ.get('ROS_DOMAIN_ID') or 0}")


def _imu() -> Finding:
    if obstacle := imu_access.imu_obstacle():
        return Finding("RealSense IMU", "absent", f"{obstacle} {imu_access.REMEDY}")
    if not imu_access.imu_devices():
        return Finding("RealSense IMU", "absent", "None is connected. Mapping works without one.")
    return Finding("RealSense IMU", "ok", "This user may open it.")


def _socket_buffers() -> Finding:
    names = "rmem_max", "wmem_max"
    fix = "sudo sysctl -w " + " ".join(f"net.core.{name}={_SOCKET_BYTES}" for name in names)
    try:
        least = min(int((_SOCKET_LIMITS / name).read_text()) for name in names)
    except OSError:
        return Finding(
            "Socket buffers", "absent", f"Their limit cannot be read. On the host: {fix}"
        )
    if least < _SOCKET_BYTES:
        return Finding("Socket buffers", "absent", f"{least} bytes may drop ROS images. Run: {fix}")
    return Finding("Socket buffers", "ok", f"{least} bytes")
