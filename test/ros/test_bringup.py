import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from cogs_agent.ros.settings import AgentSettings
from cogs_bringup import plans
from cogs_core.errors import InputError
from cogs_server.ros.settings import ServerSettings

ROOT = Path(__file__).parents[2]


def test_colcon_builds_every_package_and_the_installed_programs_start(tmp_path):
    pytest.importorskip("rclpy", reason="Needs ROS")
    bases = "--build-base", tmp_path / "build", "--install-base", tmp_path / "install"
    packages = {path.parent for path in ROOT.glob("src/*/package.xml")}
    packages.remove(ROOT / "src/cogs_msgs")  # `make test` has just built it the same way
    command = ROOT / "test/ros/setup/colcon-build", *bases, "--base-paths", *packages
    subprocess.run(command, cwd=ROOT, check=True)
    install = tmp_path / "install"
    built = {path.name for path in install.iterdir() if path.is_dir()}
    assert built == {each.name for each in packages}
    for file in "launch/robot.launch.py", "config/cogs.rviz":
        assert (install / "cogs_bringup/share/cogs_bringup" / file).exists()

    def run(command):
        script = f'. ./setup.sh && PATH="$1:$PATH" && {command}'
        shell = ["sh", "-c", script, "sh", ROOT / ".venv/bin"]
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}
        done = subprocess.run(shell, cwd=install, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert str(install) in run("python -c 'import cogs_server; print(cogs_server.__file__)'")
    assert "convert" in run("cogs_tools/lib/cogs_tools/cogs --help")
    for role in "agent", "server":
        assert "typo: Extra" in run(f"cogs_{role}/lib/cogs_{role}/{role} --ros-args -p typo:=1")


@pytest.mark.parametrize(("role", "model"), [("agent", AgentSettings), ("server", ServerSettings)])
def test_the_shipped_parameter_files_hold_the_defaults(role, model):
    values = yaml.safe_load((ROOT / f"config/{role}.yaml").read_text())["/**"]["ros__parameters"]
    assert model(**values) == model()


def test_the_launched_agent_listens_where_the_launched_camera_publishes_and_the_bag_records():
    camera = plans.camera_arguments("scout", "640x480x30", "0123", imu=True)
    assert (camera["align_depth.enable"], camera["enable_sync"]) == ("true", "true")
    assert yaml.safe_load(camera["serial_no"]) == "_0123"
    agent = AgentSettings(**plans.agent_parameters("scout", "file.yaml")[-1])
    for topic in agent.color_topic, agent.depth_topic, agent.camera_info_topic, agent.imu_topic:
        assert agent.under_camera(topic) == f"/camera/{camera['camera_name']}/{topic}"
        assert agent.under_camera(topic) in plans.record_command("scout", "bag")


def test_each_replayed_source_gets_a_name_of_its_own(tmp_path):
    sources = [tmp_path / "a/run-1", tmp_path / "b/run-1", tmp_path / "2024 é"]
    for source in sources:
        source.mkdir(parents=True)
    plan = plans.play_arguments(", ".join(map(str, sources)), "0.5", recorded_stamps=False)
    assert list(plan) == ["run_1", "run_1_2", "robot_2024"]
    assert plan["run_1_2"] == ["play", str(sources[1]), "--robot", "run_1_2", "--rate", "0.5"]
    with pytest.raises(InputError, match="typo"):
        plans.play_arguments("typo", "1", recorded_stamps=False)


def test_rviz_shows_topics_that_the_server_publishes():
    publishers = yaml.safe_load((ROOT / "config/cogs.rviz").read_text())["Visualization Manager"]
    shown = {each["Topic"]["Value"] for each in publishers["Displays"] if "Topic" in each}
    source = (ROOT / "src/cogs_server/ros/publishers.py").read_text()
    assert len(shown) == 3
    assert shown <= set(re.findall(r'"(/cogs/\w+)"', source))
