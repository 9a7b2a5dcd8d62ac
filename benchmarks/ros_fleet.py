"""Map each set through the nodes, each robot in a network namespace, and beside it by `cogs run`.

Run it as root in a closed network: unshare --net python benchmarks/ros_fleet.py SET...
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from cogs_msgs.msg import Chunk, Status
from cogs_msgs.srv import Refine

from cogs_core.geometry import poses
from cogs_core.ros import names, qos
from cogs_core.settings import Loops, Settings
from cogs_core.wire import delivery
from cogs_core.wire.messages import KeyframeMessage, decode
from cogs_server.loop_closure.map_merging import merge_components, unmerged_segments
from cogs_server.loop_closure.two_view import compare
from cogs_server.loop_closure.verifier import MultiViewVerifier
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import among
from cogs_server.map.store import Store
from cogs_server.ros.receiver import from_ros_chunk
from cogs_tools.evaluation import evaluate
from cogs_tools.ros.fleet import local_fleet
from cogs_tools.run import run
from common import parser_of_sets, print_header, print_row, robots_of

OVERLAP = 0.3


def ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def namespace(number):
    """Yield the command prefix that runs a program on another host of the bridge."""
    name = f"cogs-{os.getpid()}-{number}"
    ip(f"netns add {name}")
    try:
        ip(
            f"link add host{number} type veth peer eth0 netns {name}",
            f"link set host{number} master bridge0 up",
            f"-n {name} address add 10.0.0.{number}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
        )
        yield "ip", "netns", "exec", name
    finally:
        ip(f"link delete host{number}", f"netns delete {name}")


def through_nodes(sources, out, rate):
    """Return when each keyframe arrived, and when the status first had all robots joined."""
    arrived, joined = {}, []

    def note_keyframe(data):
        if isinstance(message := decode(data), KeyframeMessage):
            arrived[message.segment.robot, message.frame] = time.monotonic()

    def overhear(chunk):
        if chunk.total:
            receiver.take(chunk.sender, from_ros_chunk(chunk), note_keyframe)

    def note_status(status):
        if sum(robot.joined for robot in status.robots) == len(sources):
            joined.append(time.monotonic())

    receiver = delivery.Reassembler()
    with ExitStack() as stack:
        hosts = {s: stack.enter_context(namespace(2 + i)) for i, s in enumerate(sources)}
        fleet = stack.enter_context(local_fleet(out.parent, discovery="SUBNET"))
        fleet.node.create_subscription(Chunk, names.CHUNKS, overhear, qos.DELIVERY)
        fleet.node.create_subscription(Status, "/cogs/status", note_status, qos.LATCHED)
        server = fleet.server(out=out)
        agents = [fleet.agent(*host, robot=source.name) for source, host in hosts.items()]
        fleet.wait_until(lambda: fleet.status.folder)
        options = "--rate", str(rate), "--recorded-stamps"
        players = [fleet.player(s, s.name, *options, prefix=host) for s, host in hosts.items()]
        fleet.finish(*players, interrupt=False)
        fleet.finish(*agents)
        fleet.call(Refine, "/cogs/refine")
        fleet.finish(server)
    return arrived, joined[0]


def deciding_keyframes(store):
    """Return the first that overlaps another robot's, and the first with which loops suffice."""
    keyframes, estimates, pyramids = store.keyframes(), store.estimates(), PyramidCache(store)

    def overlap(a, b):
        b_from_a = poses.invert(estimates[b.id].refined) @ estimates[a.id].refined
        counts = compare(pyramids.coarsest(a), pyramids.coarsest(b), b_from_a, 0.06)
        return counts.matched / counts.sampled

    def overlaps(new):
        others = (k for k in keyframes.values() if k.id < new.id and k.robot != new.robot)
        return any(min(overlap(new, old), overlap(old, new)) > OVERLAP for old in others)

    def joins(new):
        held = {key: each for key, each in keyframes.items() if key <= new.id}
        loops = among(store.constraints("loop"), held)
        pyramids.know(held)
        groups = merge_components(
            unmerged_segments(held.values()),
            held,
            loops,
            MultiViewVerifier(pyramids),
            Loops().loops_to_join,
        )
        robots = {each.robot for each in keyframes.values()}
        return any({held[key].robot for key in group} == robots for group in groups)

    return [next(filter(test, keyframes.values())) for test in (overlaps, joins)]


def measure(name, sources, folder, rate):
    arrived, joined = through_nodes(sources, folder / "live", rate)
    with closing(Store(folder / "live/map.sqlite")) as store:
        waits = [f"{joined - arrived[k.robot, k.frame]:.1f} s" for k in deciding_keyframes(store)]
    run(sources, folder / "run", Settings())
    for title, result, cells in ("nodes", "live", waits), ("`cogs run`", "run", ["", ""]):
        scores = evaluate(folder / result, torch.device("cpu"), sources)
        ate, psnr = f"{scores.trajectory.ate_cm:.2f} cm", f"{scores.keyframes.psnr:.2f} dB"
        print_row(f"{name}, {title}", f"{scores.tracked:.1%}", ate, psnr, *cells)


if __name__ == "__main__":
    parser = parser_of_sets(__doc__)
    parser.add_argument("--rate", type=float, default=0.4)
    arguments = parser.parse_args()
    if len(socket.if_nameindex()) > 1:
        sys.exit("This network is not closed. Run the benchmark under `unshare --net`.")
    ip("link set lo up", "link add bridge0 up type bridge mcast_snooping 0")
    ip("address add 10.0.0.1/24 dev bridge0")
    print_header(
        "Set", "Tracked", "Joint ATE", "Keyframe PSNR", "Joined after the first overlap",
        "After enough loops",
    )  # fmt: skip
    for each in arguments.sets:
        with TemporaryDirectory() as folder:
            measure(each.name, robots_of(each), Path(folder), arguments.rate)
