"""Two agents on one host and a server on another, through faults. It prints the outcome as JSON.

Start it through `run_mission`, which gives it a closed network.
"""

import json
import random
import socket
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from nav_msgs.msg import Odometry

from cogs_core.geometry import poses
from cogs_core.ros.images import stamp_of
from cogs_core.wire.messages import KeyframeMessage, SubmapMessage, decode, digest_of
from cogs_server.loop_closure.place_recognition import load_model
from cogs_tools.api import Settings, load, refine
from cogs_tools.evaluation.trajectories import alignment, joint_error
from cogs_tools.ros.fleet import local_fleet
from cogs_tools.simulator import route
from faults.network import bad_link, run_isolated
from ros_peers import FakeCamera, listen
from simulated import CAMERA, room

ROBOTS = "west", "east"
FRAMES = 100  # along each robot's route, which it drives back and forth until the faults are over
KILL_WITHIN = 4.0  # seconds after a process has come back


@dataclass(frozen=True)
class Faults:
    loss: int = 0  # percent of the packets, each way
    delay: int = 0  # milliseconds, each way
    rate: float = 0  # Mbit/s for both robots together
    partition: float = 0  # seconds
    agent_kills: int = 0
    server_kills: int = 0
    period: float = 0.1  # seconds between frames
    visits: int = 40  # to each keyframe, in the last refinement


def run_mission(faults):
    load_model(Settings().loops.model)  # while there is a network to fetch it from
    return run_isolated("faults.mission", json.dumps(asdict(faults)))


class Mission:
    def __init__(self, fleet, link, faults, out):
        self._fleet, self._link, self._faults, self._out = fleet, link, faults, out
        self._cameras = [FakeCamera(fleet.node, robot) for robot in ROBOTS]
        self._odometry = [listen(fleet, Odometry, f"/cogs/{robot}/odometry") for robot in ROBOTS]
        self._agents, self._server = list(map(self._start_agent, ROBOTS)), self._start_server()
        self._steps, self._sent_at = [0] * len(ROBOTS), [0.0] * len(ROBOTS)
        self.dropped = 0

    def fly(self):
        """Drive, while each kind of fault unfolds beside the others."""
        troubles = [self._partition(), self._kill_agents(), self._kill_servers()]
        while troubles or min(self._steps) < FRAMES:
            troubles = [each for each in troubles if next(each, False) is None]
            for index in range(len(ROBOTS)):
                self._drive(index)
            until = time.monotonic() + 0.02
            self._fleet.wait_until(lambda: time.monotonic() > until)  # noqa: B023
        self._fleet.finish(*self._agents)
        self.dropped += self._link.dropped()
        self._fleet.finish(self._server)

    def _drive(self, index):
        """A robot moves on once its agent has answered, so no outcome hangs on the CPU's speed."""
        heard, waited = self._odometry[index], time.monotonic() - self._sent_at[index]
        answered = heard and stamp_of(heard[-1]) > stamp_at(self._steps[index]) - 1e-3
        if waited > (self._faults.period if answered else 1):
            self._steps[index] += bool(answered)
            step, self._sent_at[index] = self._steps[index], time.monotonic()
            self._cameras[index].publish(render_view(index, place_at(step)), stamp_at(step))

    def _start_agent(self, robot):
        return self._fleet.agent(robot=robot, **{"submaps.keyframes": 3})  # so that many are sent

    def _start_server(self):
        return self._fleet.server(*self._link.far, out=self._out, **{"refinement.steps": 50})

    def _partition(self):
        while self._faults.partition and not self._fleet.status.gaussians:
            yield
        if self._faults.partition:
            self.dropped += self._link.dropped()
            self._link.cut()
            yield from pause(self._faults.partition)
            self.dropped += self._link.dropped()
            self._link.mend()

    def _kill_agents(self):
        for kill in range(self._faults.agent_kills):
            index = kill % len(ROBOTS)
            step = self._steps[index]
            while self._steps[index] < step + 2:
                yield
            yield from pause(random.uniform(0, KILL_WITHIN))
            self._fleet.kill(self._agents[index])
            self._steps[index] += 3  # it rolls on, unseen
            self._agents[index] = self._start_agent(ROBOTS[index])
        steps = list(self._steps)
        while any(now < then + 2 for now, then in zip(self._steps, steps, strict=True)):
            yield

    def _kill_servers(self):
        log = self._out.with_name("server.log")
        for kill in range(self._faults.server_kills + 1):
            while log.read_text().count("Waiting for robots") <= kill:
                yield
            if kill < self._faults.server_kills:
                yield from pause(random.uniform(0, 2 * KILL_WITHIN))
                self._fleet.kill(self._server)
                self._server = self._start_server()


def pause(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield


def stamp_at(step):
    return 100 + step / 30


def place_at(step):
    return FRAMES - 1 - abs(FRAMES - 1 - step % (2 * FRAMES - 2))


def true_pose(index, place):
    return route(index, FRAMES)[place]


@cache
def render_view(index, place):
    return room(0).render_frame(CAMERA, true_pose(index, place))


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def compare_holdings(outboxes, store):
    """Return what the agents committed, and whether the store holds exactly that."""
    sent = [
        d for path in outboxes.glob("*.sqlite") for (d,) in rows(path, "SELECT data FROM contents")
    ]
    messages = list(map(decode, sent))
    keyframes = {
        (each.segment.session, each.segment.number, each.number, each.color, each.depth)
        for each in messages
        if isinstance(each, KeyframeMessage)
    }
    query = "SELECT session, s.number, k.number, color, depth FROM keyframes k, segments s"
    query += " JOIN images ON keyframe = k.id"
    same_keyframes = keyframes == set(rows(store, f"{query} WHERE s.id = segment"))
    digests = {digest for (digest,) in rows(store, "SELECT digest FROM receipts")}
    return {
        "keyframes": len(keyframes),
        "submaps": sum(isinstance(each, SubmapMessage) for each in messages),
        "exact": same_keyframes
        and digests == set(map(digest_of, sent))
        and rows(store, "PRAGMA integrity_check") == [("ok",)],
    }


def score(out, steps):
    """Refine as a user would, and compare the map with the room at every tenth place."""
    report, found, true = refine(out, Settings(refinement={"steps": steps})), [], []
    result = load(out)
    for robot in result.robots:
        stamps, path = result.trajectory(robot)
        places = [place_at(round(30 * (stamp - stamp_at(0)))) for stamp in stamps]
        found.append(path)
        true.append(true_pose(ROBOTS.index(robot), places))
    found, true = np.concatenate(found), np.concatenate(true)
    map_from_room = poses.invert(alignment(found, true))
    psnrs = [
        cv2.PSNR(result.render(map_from_room @ true_pose(i, at))[0], render_view(i, at).color)
        for i in range(len(ROBOTS))
        for at in range(5, FRAMES, 10)
    ]
    return {
        "segments": report.segments,
        "components": len(report.components),
        "ate_cm": joint_error(found, true).ate_cm,
        "psnr": np.mean(psnrs),
    }


def main(faults):
    assert len(socket.if_nameindex()) == 1, "This network is not closed"
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        try:
            with (
                bad_link(scratch, faults.loss, faults.delay, faults.rate) as link,
                local_fleet(scratch, discovery="SUBNET") as fleet,
            ):
                mission = Mission(fleet, link, faults, scratch / "map")
                mission.fly()
                outcome = compare_holdings(fleet.outboxes, scratch / "map/map.sqlite")
        finally:
            for log in scratch.glob("*.log"):
                print(log.name, log.read_text()[-3000:], sep="\n", file=sys.stderr)
        outcome |= {"dropped": mission.dropped}
        print(json.dumps(outcome | score(scratch / "map", faults.visits * outcome["keyframes"])))


if __name__ == "__main__":
    main(Faults(**json.loads(sys.argv[1])))
