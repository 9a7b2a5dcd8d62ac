"""Two agents and a server, as real processes over real DDS.

The plain robot has no options. The wheeled one has a mount, an IMU, wheel odometry, simulated time
and compressed images. The server starts late, and the tests look at what the mission left.
"""

import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from cogs_msgs.msg import GaussianMap
from cogs_msgs.srv import Refine, Render, Reset, Save
from nav_msgs import msg as navigation
from rosgraph_msgs.msg import Clock
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, Imu, PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from cogs_core.devices import CPU
from cogs_core.geometry import poses
from cogs_core.geometry.poses import BODY_FROM_OPTICAL
from cogs_core.optimisation.compute import back_end_for
from cogs_core.ros.conversions import from_pose, from_transform, to_pose, to_time, to_vector
from cogs_core.ros.images import color_of, depth_of, stamp_of
from cogs_core.ros.names import as_robot_name
from cogs_core.ros.qos import LATCHED
from cogs_tools.evaluation.trajectories import joint_error
from cogs_tools.recordings.tables import read_trajectory
from cogs_tools.ros.map_client import MapClient
from cogs_tools.simulator import route, write_recording
from ros_peers import FakeCamera, assert_follows, diagnostics, listen, tf_message
from simulated import CAMERA, FRAMES, frames, room

PLAIN = as_robot_name(socket.gethostname())
TRUTH = {PLAIN: route(0, FRAMES), "wheeled": route(1, FRAMES)}
STAMPS = 100 + np.arange(FRAMES) / 30
MOUNT = poses.from_twist(np.array([0, 0.3, 0, 0.2, 0, 0.4])) @ BODY_FROM_OPTICAL
ODOM_FROM_WORLD = poses.from_twist(np.array([0, 0, 1.0, 5, -3, 0]))
WHEELS = ODOM_FROM_WORLD @ TRUTH["wheeled"] @ poses.invert(MOUNT)
CLOUD_POINTS = 5000


class Robots:
    def __init__(self, fleet):
        self._fleet, node = fleet, fleet.node
        self.cameras = FakeCamera(node, "camera"), FakeCamera(node, "wheeled", compressed=True)
        self.odometry = {
            r: listen(fleet, navigation.Odometry, f"/cogs/{r}/odometry") for r in TRUTH
        }
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._imu = node.create_publisher(Imu, "/camera/wheeled/accel/sample", 10)
        self._clock = node.create_publisher(Clock, "/clock", 10)
        optical = self.cameras[1].frame
        mounts = tf_message(0, ("chassis", optical, MOUNT), ("chassis", "imu", np.eye(4)))
        node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(mounts)

    def drive(self, numbers):
        """Send each frame until both agents have answered it, so that no test hangs on speed."""
        for number in numbers:
            while waiting := self._behind(number):
                self._send(number, waiting)
                again = time.monotonic() + (2 if number else 0.3)
                self._fleet.wait_until(lambda: not self._behind(number) or time.monotonic() > again)  # noqa: B023

    def _behind(self, number):
        stamps = [stamp_of(heard[-1]) if heard else 0 for heard in self.odometry.values()]
        return [robot for robot, stamp in enumerate(stamps) if stamp < STAMPS[number] - 1e-3]

    def _send(self, number, robots):
        stamp = STAMPS[number]
        self._clock.publish(Clock(clock=to_time(stamp)))
        self._tf.publish(tf_message(stamp, ("wheels", "chassis", WHEELS[number])))
        imu = Imu(linear_acceleration=to_vector(9.81 * WHEELS[number, 2, :3]))
        imu.header.frame_id = "imu"
        for _ in range(5):
            self._imu.publish(imu)
        for robot in robots:
            self.cameras[robot].publish(frames(robot)[number], stamp)


@pytest.fixture(scope="module")
def mission(fleet, tmp_path_factory):
    out = tmp_path_factory.mktemp("live") / "result"
    robots, health, tf = Robots(fleet), diagnostics(fleet), listen(fleet, TFMessage, "/tf")
    client = MapClient(fleet.node)
    frames_of_wheels = {"odom_frame": "wheels", "base_frame": "chassis", "external_odometry": True}
    agents = fleet.agent(), fleet.agent(robot="wheeled", use_sim_time=True, **frames_of_wheels)
    robots.drive([0])  # one keyframe each is too little to join them
    fleet.wait_until(lambda: "No server" in health["cogs/agent/wheeled"].status[0].message)

    server = fleet.server(
        out=out, cloud_points=CLOUD_POINTS, publish_period=0.5, **{"refinement.steps": 10}
    )
    fleet.wait_until(lambda: sum(bool(robot.frame_id) for robot in fleet.status.robots) == 2)
    apart = fleet.status.robots
    robots.drive(range(1, FRAMES))
    fleet.wait_until(lambda: all(robot.joined for robot in fleet.status.robots))
    path = latest(fleet, navigation.Path, f"/cogs/{PLAIN}/path")
    fleet.finish(*agents)
    assert fleet.call(Refine, "/cogs/refine", steps=200).steps_taken == 200
    return SimpleNamespace(
        out=out,
        server=server,
        client=client,
        odometry=robots.odometry,
        health=health,
        tf=tf,
        apart=apart,
        path=path,
    )


def latest(fleet, kind, topic):
    heard = listen(fleet, kind, topic, LATCHED)
    fleet.wait_until(lambda: heard)
    return heard[-1]


def corrected(fleet, robot):
    """Return the numbers of a robot's frames, and its cameras in the map."""
    path = latest(fleet, navigation.Path, f"/cogs/{robot}/corrected_path")
    assert path.header.frame_id == "map"
    numbers = [round(30 * (stamp_of(each) - STAMPS[0])) for each in path.poses]
    return numbers, np.array([from_pose(each.pose) for each in path.poses])


def links(mission, child):
    return [t for message in mission.tf for t in message.transforms if t.child_frame_id == child]


def test_odometry_follows_rep_103_and_is_also_on_tf(mission):
    last, bodies = mission.odometry[PLAIN][-1], TRUTH[PLAIN] @ poses.invert(BODY_FROM_OPTICAL)
    assert (last.header.frame_id, last.child_frame_id) == (f"{PLAIN}/odom", f"{PLAIN}/base_link")
    moved = poses.invert(bodies[0]) @ bodies[-1]
    np.testing.assert_allclose(from_pose(last.pose.pose), moved, atol=0.01)
    np.testing.assert_allclose(
        from_transform(links(mission, last.child_frame_id)[-1].transform), moved, atol=0.01
    )
    assert np.linalg.eigvalsh(last.pose.covariance.reshape(6, 6)).min() > 0
    assert len(mission.path.poses) > 5


def test_an_agent_leaves_the_transform_of_wheel_odometry_alone(mission):
    for link in links(mission, "chassis"):
        number = round(30 * (stamp_of(link) - STAMPS[0]))
        np.testing.assert_allclose(from_transform(link.transform), WHEELS[number], atol=1e-9)
    np.testing.assert_allclose(
        from_pose(mission.odometry["wheeled"][-1].pose.pose), WHEELS[-1], atol=0.02
    )


def test_an_agent_honours_simulated_time(mission):
    assert STAMPS[0] - 1 < stamp_of(mission.health["cogs/agent/wheeled"]) < STAMPS[-1] + 1


def test_robots_are_in_frames_of_their_own_until_they_are_joined(mission):
    assert sorted((each.joined, each.frame_id[:8]) for each in mission.apart) == [
        (False, "unjoined"),
        (True, "map"),
    ]


def test_the_corrected_paths_are_whole_true_and_level(fleet, mission):
    paths = {robot: corrected(fleet, robot) for robot in TRUTH}
    assert all(set(numbers) == set(range(FRAMES)) for numbers, _ in paths.values())
    found = np.concatenate([cameras for _, cameras in paths.values()])
    truth = np.concatenate([TRUTH[robot][numbers] for robot, (numbers, _) in paths.items()])
    assert joint_error(found, truth).ate_cm < 0.3
    np.testing.assert_allclose(found[:, 2, :3], truth[:, 2, :3], atol=0.05)


def test_tf_puts_each_robot_where_its_path_ends(fleet, mission):
    cameras = {
        PLAIN: (
            f"{PLAIN}/odom",
            from_pose(mission.odometry[PLAIN][-1].pose.pose) @ BODY_FROM_OPTICAL,
        ),
        "wheeled": ("wheels", WHEELS[-1] @ MOUNT),
    }
    for robot, (odom, odom_from_camera) in cameras.items():
        expected, link = corrected(fleet, robot)[1][-1], links(mission, odom)[-1]
        assert link.header.frame_id == "map"
        np.testing.assert_allclose(
            from_transform(link.transform) @ odom_from_camera, expected, atol=0.02
        )


def test_the_cloud_is_bounded_and_has_the_rooms_colours(fleet, mission):
    cloud = latest(fleet, PointCloud2, "/cogs/cloud")
    points = np.frombuffer(cloud.data, [("xyz", "f4", 3), ("rgb", "u4")])
    assert (cloud.header.frame_id, len(points)) == ("map", CLOUD_POINTS)
    seen = poses.transform(poses.invert(corrected(fleet, PLAIN)[1][-1]), points["xyz"])
    inside = CAMERA.sees(seen)
    u, v = np.rint(CAMERA.project(seen[inside])).astype(int)
    colors = points["rgb"][inside, None] >> np.array([16, 8, 0]) & 255
    photo = frames(0)[-1].color[v, u]
    assert np.median(abs(colors - photo)) < min(20, np.median(abs(colors[:, ::-1] - photo)))


def test_the_published_gaussians_show_the_room_to_another_program(fleet, mission):
    submaps = latest(fleet, GaussianMap, "/cogs/gaussians").submaps
    assert {submap.robot for submap in submaps} == set(TRUTH)
    keyframes, blocks = [each for submap in submaps for each in submap.keyframes], []
    for each in keyframes:
        rotations = Rotation.from_quat(np.reshape(each.rotations, (-1, 4))).as_quat(
            scalar_first=True
        )
        opacities = np.array(each.opacities)
        means, scales, colors = np.reshape([each.means, each.scales, each.colors], (3, -1, 3))
        logits = np.log(opacities / (1 - opacities))
        blocks.append(np.column_stack([means, np.log(scales), rotations, logits, colors]))
    anchors = np.repeat(np.arange(len(blocks), dtype=np.int32), list(map(len, blocks)))
    scene = (
        np.concatenate(blocks).astype("f4"),
        anchors,
        np.linalg.inv(corrected(fleet, PLAIN)[1][20]) @ [from_pose(k.pose) for k in keyframes],
    )
    tensors = map(torch.from_numpy, scene)
    image = back_end_for(CPU).render(*tensors, CAMERA)
    picture = (255 * image.color.permute(1, 2, 0)).clamp(0, 255).byte().contiguous().numpy()
    assert cv2.PSNR(picture, frames(0)[20].color) > 24


def test_clients_hold_what_the_store_does_whether_they_came_early_or_late(fleet, mission):
    for client in mission.client, MapClient(fleet.node):
        assert_follows(fleet, client, mission.out)
        (merged,), keyframes = client.map.components, client.map.keyframes.values()
        assert merged.frame == "map"
        assert any(each.loops for each in keyframes)
        first = next(each for each in keyframes if (each.robot, each.number) == (PLAIN, 0))
        np.testing.assert_allclose(
            merged.frame_from_world @ first.world_from_camera,
            corrected(fleet, PLAIN)[1][0],
            atol=1e-3,
        )
        cloud = np.frombuffer(latest(fleet, PointCloud2, "/cogs/cloud").data, "f4").reshape(-1, 4)
        assert KDTree(client.map.gaussians()[:, :3]).query(cloud[:, :3])[0].max() < 1e-3


def test_cogs_view_follows_the_live_server(fleet, mission, page):
    def shows_all():
        counts = f"{fleet.status.gaussians:,} Gaussians"
        return page.locator("textarea").first.input_value().startswith(counts)

    command = sys.executable, "-m", "cogs_tools", "view", "--live", "--port", "0", "--no-browser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            page.goto(next(line for line in viewer.stdout if line.startswith("Open")).split()[1])
            fleet.wait_until(shows_all, 120)
        finally:
            viewer.send_signal(signal.SIGINT)
    assert viewer.returncode == 0


def test_markers_and_views_tell_the_robots_apart(fleet, mission):
    markers = {each.ns: each for each in latest(fleet, MarkerArray, "/cogs/markers").markers}
    assert any(name.endswith("/loops") and each.points for name, each in markers.items())
    plain, wheeled = (markers[f"{robot}/keyframes"] for robot in TRUTH)
    assert plain.color != wheeled.color
    first = plain.points[0]
    np.testing.assert_allclose(
        [first.x, first.y, first.z], corrected(fleet, PLAIN)[1][0, :3, 3], atol=1e-6
    )
    for topic in "/cogs/view", "/cogs/wheeled/view":
        assert color_of(latest(fleet, Image, topic)).std() > 20


def test_any_pose_can_be_rendered_and_a_bad_request_gets_its_reason(fleet, mission):
    pose = to_pose(corrected(fleet, "wheeled")[1][25])
    answer, photo = fleet.call(Render, "/cogs/render", pose=pose), frames(1)[25]
    assert cv2.PSNR(color_of(answer.color), photo.color) > 24
    assert np.nanmedian(abs(depth_of(answer.depth) - photo.depth)) < 0.02
    answer = fleet.call(Render, "/cogs/render", pose=pose, camera=CameraInfo(width=99, height=99))
    assert (answer.success, "calibration" in answer.message) == (False, True)


def test_saving_resetting_and_ctrl_c_all_leave_the_result_of_cogs_run(fleet, mission):
    def assert_whole(folder, robots):
        assert json.loads((folder / "report.json").read_text())["components"] == [sorted(robots)]
        assert min((folder / name).stat().st_size for name in ("map.ply", "map.sqlite")) > 10**5
        for robot in robots:
            assert len(read_trajectory(folder / f"trajectories/{robot}.txt")[0]) > FRAMES / 2

    assert fleet.call(Save, "/cogs/save").folder == str(mission.out)
    assert_whole(mission.out, TRUTH)
    assert_whole(Path(fleet.call(Reset, "/cogs/reset").folder), TRUTH)
    assert latest(fleet, PointCloud2, "/cogs/cloud").width == 0
    assert_follows(fleet, mission.client, mission.out)
    assert "empty" in fleet.call(Save, "/cogs/save").message

    source = mission.out.with_name("recording")
    write_recording(source, room(0), CAMERA, TRUTH[PLAIN])
    agent = fleet.agent(robot="played")
    fleet.finish(fleet.player(source, "played", "--rate", "0.2"), interrupt=False)
    fleet.wait_until(lambda: {k.robot for k in mission.client.map.keyframes.values()} == {"played"})
    fleet.finish(agent, mission.server)
    assert_whole(mission.out, ["played"])
