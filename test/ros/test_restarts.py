"""What a server's default folder, a lost store, a full disk and a changed camera lead to."""

import json
import resource
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from cogs_msgs.msg import Chunk, GaussianMap, MapUpdate, Status
from cogs_msgs.srv import Resend
from nav_msgs.msg import Odometry
from tf2_msgs.msg import TFMessage

from cogs_core.ros import names, qos
from cogs_core.ros.images import stamp_of
from cogs_tools.ros.map_client import MapClient
from cogs_tools.simulator import room_camera, route
from ros_peers import FakeCamera, assert_follows, diagnostics, listen
from simulated import CAMERA, FRAMES, frames, room


@pytest.fixture
def drive(fleet):
    camera, heard = FakeCamera(fleet.node, "rover"), listen(fleet, Odometry, "/cogs/rover/odometry")

    def drive(numbers, lens=CAMERA):
        for number in numbers:
            frame, stamp = room(0).render_frame(lens, route(0, FRAMES)[number]), 100 + number / 30
            while not (heard and stamp_of(heard[-1]) > stamp - 1e-3):
                camera.publish(frame, stamp, lens)
                before, again = len(heard), time.monotonic() + 1
                fleet.wait_until(lambda: len(heard) > before or time.monotonic() > again)  # noqa: B023

    return drive


def test_a_mission_through_a_crash_a_full_disk_and_a_lost_store(
    fleet, logs, drive, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    health, client = diagnostics(fleet), MapClient(fleet.node)

    def wait_for(node, words):
        fleet.wait_until(lambda: words in health[f"cogs/{node}"].status[0].message, 120)

    def keyframes():
        return sum(robot.keyframes for robot in fleet.status.robots if robot.joined)

    server, agent = fleet.server(), fleet.agent(robot="rover")
    drive(range(20))
    fleet.wait_until(lambda: keyframes() > 3 and client.map.keyframes)
    folder = Path(fleet.status.folder)
    fleet.kill(server)

    # Without `out`, it finds the map that was left open.
    server = fleet.server(publish_period=0.5, **{"refinement.steps": 5})
    fleet.wait_until(lambda: (logs / "server.log").read_text().count("rover has appeared") == 2)
    fleet.status.robots.clear()
    fleet.wait_until(keyframes)
    before = keyframes()
    assert (Path(fleet.status.folder), before > 3) == (folder, True)

    unlimited = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (100_000, unlimited[1]))
    drive(range(20, 35))
    wait_for("server", "Free some disk space")
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, unlimited)
    drive(range(35, FRAMES), room_camera(320, 200))
    fleet.wait_until(lambda: keyframes() > before + 5)

    chunks = fleet.node.create_publisher(Chunk, names.CHUNKS, 10)
    twin = fleet.node.create_timer(0.2, lambda: chunks.publish(Chunk(robot="rover", sender="twin")))
    wait_for("server", "Two agents are called rover")
    twin.cancel()
    fleet.finish(agent)
    assert_follows(fleet, client, folder)
    fleet.finish(server)
    whole = json.loads((folder / "report.json").read_text())
    assert (whole["components"], whole["segments"]) == ([["rover"]], 2)

    shutil.rmtree(folder)
    server, agent = fleet.server(out=folder), fleet.agent(robot="rover")
    wait_for("agent/rover", "has lost its store")
    assert "still on this robot" in fleet.call(Resend, "/cogs/rover/resend").message
    fleet.finish(agent)
    fleet.finish(server)
    again = json.loads((folder / "report.json").read_text())
    assert all(again[key] == whole[key] for key in ("keyframes", "tracked", "bytes_sent"))


def test_a_parked_robot_makes_the_server_publish_nothing_and_tf_waits_for_no_disk(fleet, tmp_path):
    camera, maps = FakeCamera(fleet.node, "parked"), listen(fleet, GaussianMap, "/cogs/gaussians")
    updates, tf = listen(fleet, MapUpdate, names.MAP_UPDATES), listen(fleet, TFMessage, "/tf")
    server = fleet.server(out=tmp_path / "map", publish_period=0.1, **{"refinement.steps": 5})
    agent, stamps = fleet.agent(robot="parked"), count(100, 0.5)

    def stand_until(condition):
        def step():
            camera.publish(frames(0)[0], next(stamps))
            time.sleep(0.02)
            return condition()

        fleet.wait_until(step, 120)

    def stand_for_reports(number):
        sizes = set()
        stand_until(lambda: sizes.add(fleet.status.robots[0].bytes_received) or len(sizes) > number)

    fleet.status = Status()
    stand_until(lambda: fleet.status.gaussians and not fleet.status.steps_left)
    stand_for_reports(2)
    published = len(maps), len(updates)
    stand_for_reports(3)
    assert (len(maps), len(updates)) == published
    assert min(published) > 0

    def corrections():
        return sum(each.transforms[0].header.frame_id == "map" for each in tf)

    with closing(sqlite3.connect(tmp_path / "map/map.sqlite", timeout=60)) as database:
        database.execute("BEGIN EXCLUSIVE")
        chunks = listen(fleet, Chunk, names.CHUNKS, qos.DELIVERY)
        stand_until(lambda: any(each.total for each in chunks))
        before = corrections()
        stand_until(lambda: corrections() > before + 15)
    stand_for_reports(1)
    fleet.finish(agent, server)
