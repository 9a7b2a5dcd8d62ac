"""robot.launch.py, the camera driver's environment, and access to the IMU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cogs_bringup import plans
from cogs_core.ros import imu_access
from command import cogs

ROOT = Path(__file__).parents[2]
DRIVER = """
from launch import LaunchDescription
from launch.actions import ExecuteProcess, OpaqueFunction

def start(context):
    given = [f"{name}:={value}" for name, value in context.launch_configurations.items()]
    return [ExecuteProcess(cmd=cmd, output="screen") for cmd in (["env"], ["echo", *given])]

def generate_launch_description():
    return LaunchDescription([OpaqueFunction(function=start)])
"""
LAUNCH = """
import os, pathlib, sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription, SetEnvironmentVariable
from cogs_core.ros import imu_access

imu_access._ROOT, os.geteuid = pathlib.Path(sys.argv[2]), lambda: 1000
service, robot = LaunchService(), IncludeLaunchDescription(sys.argv[1])
service.include_launch_description(LaunchDescription([SetEnvironmentVariable("MINE", "1"), robot]))
sys.exit(service.run())
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def install_rules(root):
    write(root / "etc/udev/rules.d/99-realsense-libusb.rules")


def plug_in(root, vendor="8086"):
    """Lay out an accelerometer as Linux does, and return the files that the driver opens."""
    usb = root / "sys/devices/pci0000:00/usb2/2-2"
    device = usb / f"2-2:1.5/0003:{vendor}:0B5C.0014/HID-SENSOR-200073.2.auto/iio:device0"
    write(usb.parent / "idVendor", "1d6b\n")
    write(usb / "idVendor", f"{vendor}\n")
    (root / "sys/bus/iio/devices").mkdir(parents=True)
    (root / "sys/bus/iio/devices/iio:device0").symlink_to(device)
    return write(root / "dev/iio:device0"), write(device / "scan_elements/in_accel_x_en")


@pytest.fixture
def denied(tmp_path, monkeypatch):
    """Make this a user's machine under `tmp_path`, and return the paths that it may not open."""
    paths, access = set(), os.access
    monkeypatch.setattr(imu_access, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(os, "access", lambda path, mode: path not in paths and access(path, mode))
    return paths


@pytest.mark.parametrize("closed", [0, 1], ids=["device", "channel"])
def test_an_imu_that_is_closed_to_the_user_is_left_off(tmp_path, denied, closed, capsys):
    path = plug_in(tmp_path)[closed]
    assert plans.imu_warning() is None
    denied.add(path)
    install_rules(tmp_path)  # they take effect only when the camera is plugged in again
    assert cogs("doctor", "--agent") is None
    for text in plans.imu_warning(), capsys.readouterr().out:
        assert str(path) in text
        assert "99-realsense-libusb.rules" in text


def test_without_a_camera_the_udev_rules_decide(tmp_path, denied, monkeypatch):
    denied.update(plug_in(tmp_path, vendor="0483"))  # another maker's
    assert "rules are not installed" in plans.imu_warning()
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: 0)
        assert plans.imu_warning() is None
    install_rules(tmp_path)
    assert plans.imu_warning() is None


def test_no_launch_file_resets_the_environment():
    for path in *ROOT.glob("launch/*.py"), *ROOT.glob("src/cogs_bringup/*.py"):
        assert "forwarding=False" not in path.read_text()


@pytest.mark.parametrize("has_rules", [True, False])
def test_the_driver_gets_our_environment_and_only_its_own_arguments(tmp_path, has_rules):
    pytest.importorskip("launch_ros", reason="Needs launch_ros, which has no wheel")
    for package in "realsense2_camera", "cogs_agent", "cogs_bringup":
        write(tmp_path / "share/ament_index/resource_index/packages" / package)
    write(tmp_path / "share/realsense2_camera/launch/rs_launch.py", DRIVER)
    write(tmp_path / "lib/cogs_agent/agent", "#!/bin/sh\n").chmod(0o755)
    if has_rules:
        install_rules(tmp_path)
    environment = os.environ | {"AMENT_PREFIX_PATH": str(tmp_path), "ROS_LOG_DIR": str(tmp_path)}
    environment.pop("FASTRTPS_DEFAULT_PROFILES_FILE", None)
    command = [sys.executable, "-c", LAUNCH, ROOT / "launch/robot.launch.py", tmp_path]
    output = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    words = output.split()
    assert f"FASTRTPS_DEFAULT_PROFILES_FILE={ROOT}/src/cogs_core/ros/fastdds.xml" in words
    assert "MINE=1" in words
    assert f"enable_accel:={str(has_rules).lower()}" in words
    assert ("starts without its IMU" in output) != has_rules
    assert not [word for word in words if word.startswith(("profile:=", "record:="))]
