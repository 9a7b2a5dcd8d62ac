"""Start the real server node on a stored map, and time it as a new robot's messages arrive.

The robot's messages are recorded beforehand, from the start of a recording of the same place.
"""

import argparse
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cogs_msgs.msg import MapUpdate, Status
from rclpy.serialization import serialize_message
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from cogs_agent.agent import Agent
from cogs_agent.ros.uplink import Uplink
from cogs_agent.uplink.outbox import Outbox
from cogs_core.devices import set_up_device
from cogs_core.ros import names, qos
from cogs_core.settings import Settings
from cogs_core.wire.messages import KeyframeMessage, SubmapMessage, decode
from cogs_server.export.folder import STORE
from cogs_tools.recordings import open_recordings
from cogs_tools.ros.fleet import local_fleet
from common import print_header, print_row

ROBOT = "newcomer"
AT_ONCE = 3  # keyframes that wait for the server's start, since a join takes three loops
PARKED = 15.0  # seconds


def record(source, frames, session):
    """Return a robot's keyframe messages, and its first submap's."""
    (recording,) = open_recordings([source]).values()
    agent = Agent(ROBOT, recording.lens, Settings(), set_up_device("cpu"), session=session)
    for number, frame in islice(recording.frames(), frames):
        agent.track(number, frame)
        agent.send_keyframes()
        agent.map()
    agent.finish()
    keyframes, submaps = (
        [data for data in agent.outbox if isinstance(decode(data), kind)]
        for kind in (KeyframeMessage, SubmapMessage)
    )
    return keyframes, submaps[0]


class Listener:
    """Notes when the robot's transforms come, and the bytes of all that the server publishes."""

    def __init__(self, node):
        self.transforms, self.bytes, self.updates = [], 0, []
        node.create_subscription(TFMessage, "/tf", self._note_transform, 100)
        node.create_subscription(MapUpdate, names.MAP_UPDATES, self._note_update, qos.MAP_UPDATES)
        latched = {"/cogs/cloud": PointCloud2, "/cogs/markers": MarkerArray, "/cogs/status": Status}
        for topic, kind in latched.items():
            node.create_subscription(kind, topic, self._count, qos.LATCHED, raw=True)

    def _count(self, data):
        self.bytes += len(data)

    def _note_transform(self, message):
        self._count(serialize_message(message))
        self.transforms.append((time.monotonic(), message.transforms[0].header.frame_id))

    def _note_update(self, message):
        self._count(data := serialize_message(message))
        self.updates.append((len(data), len(message.blocks)))


def count_placed(folder):
    with closing(sqlite3.connect(folder / STORE, timeout=60)) as db:
        return db.execute("SELECT count(*) FROM placements").fetchone()[0]


def peak_gigabytes(server):
    """Of the node, plus what its solver process does not share with it."""

    def kilobytes(pid, file, *fields):
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith(fields))

    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    own = sum(kilobytes(child, "smaps_rollup", "Private_") for child in children)
    return (kilobytes(server.pid, "status", "VmHWM") + own) * 1024 / 1e9


def measure(fleet, uplink, folder, keyframes, submap):
    def pause(seconds):
        end = time.monotonic() + seconds
        fleet.wait_until(lambda: time.monotonic() > end)

    def place(data):
        wanted, start = count_placed(folder) + 1, time.monotonic()
        uplink.fresh.append(data)
        fleet.wait_until(lambda: count_placed(folder) >= wanted)
        seconds = time.monotonic() - start
        pause(0.3)
        return seconds

    heard, start = Listener(fleet.node), time.monotonic()
    yield "Stored keyframes", count_placed(folder)
    uplink.fresh.extend(keyframes[:AT_ONCE])
    server, waiting = fleet.server(out=folder, device="cpu"), keyframes[AT_ONCE:]
    fleet.wait_until(lambda: heard.transforms)
    while not any(frame == "map" for _, frame in heard.transforms):
        place(waiting.pop(0))
    joined = next(at for at, frame in heard.transforms if frame == "map")
    yield "From its start to the robot's first `map` -> `odom`", f"{joined - start:.1f} s"
    seconds = list(map(place, waiting))
    yield "From sending a keyframe to its stored pose: median", f"{np.median(seconds):.2f} s"
    yield "The same: longest", f"{max(seconds):.2f} s"

    fleet.wait_until(lambda: not (fleet.status.steps_left or fleet.status.merging))
    pause(PARKED)
    before = heard.bytes
    pause(PARKED)
    yield "Published while parked", f"{(heard.bytes - before) / PARKED / 1000:.1f} kB/s"

    heard.updates.clear()
    uplink.fresh.append(submap)
    fleet.wait_until(lambda: any(blocks for _, blocks in heard.updates))
    pause(1)
    size, blocks = np.sum(heard.updates, axis=0)
    yield "The first update after a submap", f"{size / 1e6:.1f} MB, {blocks} blocks"
    fleet.wait_until(lambda: not fleet.status.steps_left)
    yield "Gaussians", f"{fleet.status.gaussians / 1e6:.2f} million"
    yield "Longest gap in TF", f"{np.diff([at for at, _ in heard.transforms]).max():.2f} s"
    yield "Peak memory", f"{peak_gigabytes(server):.1f} GB"
    fleet.kill(server)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path, help="a result folder, which is copied")
    parser.add_argument("source", type=Path, help="a recording that starts in that map")
    parser.add_argument("--frames", type=int, default=150)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, local_fleet() as fleet:
        folder = shutil.copytree(options.result, Path(scratch) / "map")
        uplink = Uplink(fleet.node, ROBOT, Outbox(Path(scratch) / "outbox.sqlite", 10**9))
        messages, done = record(options.source, options.frames, uplink.session), threading.Event()

        def send():
            while not done.is_set():
                uplink.work()

        (sender := threading.Thread(target=send)).start()
        try:
            print_header("What", "Measured")
            for row in measure(fleet, uplink, folder, *messages):
                print_row(*row)
        finally:
            done.set()
            sender.join()


if __name__ == "__main__":
    main()
