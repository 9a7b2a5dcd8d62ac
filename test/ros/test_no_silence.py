"""Each common fault shows in the log and on /diagnostics, with its remedy."""

import time

import numpy as np
import pytest
from cogs_msgs.msg import Chunk
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage

from cogs_core.errors import InputError
from cogs_core.ros import names, qos
from ros_peers import FakeCamera, diagnostics, listen, tf_message
from simulated import frames, with_focal


@pytest.fixture(scope="module")
def health(fleet):
    return diagnostics(fleet)


@pytest.fixture(scope="module")
def expect(fleet, health, logs):
    """Return a function that feeds the agent until it complains in all of some words."""
    fleet.agent(robot="lonely", base_frame="chassis", use_sim_time=True)

    def expect(cameras, *words):
        def complains():
            for camera in cameras:
                camera.publish(frames(0)[0], time.monotonic())
            time.sleep(0.02)
            return all(word in health["cogs/agent/lonely"].status[0].message for word in words)

        fleet.wait_until(complains, 120)
        assert health["cogs/agent/lonely"].status[0].level == DiagnosticStatus.ERROR
        assert all(word in (logs / "agent-lonely.log").read_text() for word in words)

    return expect


@pytest.fixture
def camera(fleet):
    """Return a function that makes cameras for one test."""
    made = []
    yield (
        lambda *arguments, **options: (
            made.append(FakeCamera(fleet.node, *arguments, **options)) or made[-1]
        )
    )
    for each in made:
        each.close()


def test_no_camera_no_server_and_no_clock(expect):
    expect([], "Start the camera", "No server listens", "/clock is silent")


def test_a_wrong_topic_gets_the_likely_ones(expect, camera):
    expect(
        [camera("other")], "Set `camera` or `color_topic`", "type: /camera/other/color/image_raw"
    )


def test_missing_camera_info(expect, camera):
    mute = camera("lonely")
    mute.sends_info = False
    expect([mute], "camera_info has a publisher, but nothing arrives")


def test_a_driver_without_alignment(expect, camera):
    expect([camera("lonely", depth_topic="depth/image_rect_raw")], "unaligned depth is there")


def test_unaligned_depth_on_the_right_topic(expect, camera):
    unaligned = camera("lonely")
    unaligned.depth_frame = "lonely_depth_optical_frame"
    expect([unaligned], "Depth is not aligned", "align_depth.enable:=true")


def test_stamps_that_never_meet(expect, camera):
    late = camera("lonely")
    late.depth_delay = 1000
    expect([late], "enable_sync:=true")


def test_two_cameras_on_one_topic(expect, camera):
    expect([camera("lonely"), camera("lonely")], "2 cameras publish")


def test_a_missing_mount(expect, camera):
    expect(
        [camera("lonely", compressed=True)], "TF does not connect chassis to lonely_color_optical"
    )


def test_a_base_that_has_a_parent_is_left_to_it(fleet, health, camera):
    agent, lens = fleet.agent(robot="second", base_frame="base_link"), camera("second")
    odometry, tf = listen(fleet, Odometry, "/cogs/second/odometry"), listen(fleet, TFMessage, "/tf")
    dynamic = fleet.node.create_publisher(TFMessage, "/tf", 10)
    static = fleet.node.create_publisher(TFMessage, "/tf_static", qos.LATCHED)
    mount = "base_link", lens.frame, np.eye(4)
    static.publish(tf_message(0, mount))

    def status():
        return health["cogs/agent/second"].status[0].message

    def own():
        return sum(message.transforms[0].header.frame_id == "second/odom" for message in tf)

    def drive_until(condition, *links):
        def step():
            lens.publish(frames(0)[0], time.monotonic())
            if links:
                dynamic.publish(tf_message(time.monotonic(), *links))
            until = time.monotonic() + 0.1
            fleet.wait_until(lambda: time.monotonic() > until)
            return condition()

        fleet.wait_until(step, 120)

    def assert_yields(words, *links):
        drive_until(lambda: words in status(), *links)
        tracked = len(odometry)
        drive_until(lambda: len(odometry) > tracked + 2, *links)  # what was under way arrives
        before = own()
        drive_until(lambda: len(odometry) > tracked + 7, *links)
        assert own() == before

    drive_until(lambda: own() > 5 and status())
    assert "parent" not in status()  # its own transform is no conflict
    wheels = "wheels", "base_link", np.eye(4)
    assert_yields("`odom_frame: wheels` and `external_odometry: true`", wheels)
    before = own()
    drive_until(lambda: own() > before and "parent" not in status())
    static.publish(tf_message(0, mount, ("base_footprint", "base_link", np.eye(4))))
    assert_yields("root of the robot's frames, such as base_footprint")
    fleet.kill(agent)


def test_the_default_base_is_checked_too(fleet, health):
    agent, wheels = fleet.agent(robot="third"), ("third/odom", "third/base_link", np.eye(4))
    dynamic = fleet.node.create_publisher(TFMessage, "/tf", 10)
    timer = fleet.node.create_timer(0.1, lambda: dynamic.publish(tf_message(1, wheels)))
    cause = "third/base_link already has the parent third/odom"
    fleet.wait_until(lambda: cause in health["cogs/agent/third"].status[0].message, 120)
    timer.cancel()
    fleet.kill(agent)


def test_the_server_names_what_it_lacks_and_survives_what_it_refuses(fleet, health, tmp_path):
    server = fleet.server(out=tmp_path)
    fleet.wait_until(lambda: "No robot has sent" in health["cogs/server"].status[0].message)
    chunks = fleet.node.create_publisher(Chunk, names.CHUNKS, 10)

    def refuses(robot, cause):
        chunks.publish(Chunk(robot=robot, sender="s", total=1, data=b"COGS\x09"))
        return cause in health["cogs/server"].status[0].message

    fleet.wait_until(lambda: refuses("../up", "cannot name a robot"))
    fleet.wait_until(lambda: refuses("old", "wire format 9"))
    fleet.finish(server)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("role", "parameters", "cause"),
    [
        ("agent", {"tracking.max_dept": 3.0}, "tracking.max_dept"),
        ("agent", {"robot": "my-robot"}, "'my_robot'"),
        ("server", {}, "map.sqlite is lost"),
    ],
)
def test_a_bad_parameter_ends_the_node_with_one_line(
    fleet, logs, tmp_path, role, parameters, cause
):
    (tmp_path / "map.ply").touch()
    child = getattr(fleet, role)(**parameters or {"out": tmp_path})
    with pytest.raises(InputError, match="failed"):
        fleet.finish(child, interrupt=False)
    last_lines = [log.read_text().splitlines()[-1] for log in logs.glob(f"{role}*.log")]
    assert any(line.startswith(f"cogs-{role}: ") and cause in line for line in last_lines)


def test_a_wrong_focal_length(fleet, health, logs, camera):
    fleet.agent(robot="misled")
    lens, start = camera("misled"), time.monotonic()

    def complains():
        seconds = time.monotonic() - start
        lens.publish(frames(0)[abs(int(10 * seconds) % 98 - 49)], time.time(), with_focal(1.6))
        time.sleep(0.1)
        return "focal length is 229" in health["cogs/agent/misled"].status[0].message

    fleet.wait_until(complains, 120)
    assert health["cogs/agent/misled"].status[0].level == DiagnosticStatus.ERROR
    assert "Tracking and mapping have stopped" in (logs / "agent-misled.log").read_text()
