"""Count the laptop's ROS processes that a robot finds where multicast is lost. It prints JSON.

Start it through `run_isolated`, with the number of processes.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import rclpy

from cogs_core.ros.names import dds_environment
from faults.network import bad_link

LAPTOP = "10.0.0.2"


def new_participant(name):
    """Each context is a DDS participant with ports of its own, as each process is."""
    context = rclpy.Context()
    context.init(args=[])
    return rclpy.create_node(
        name, context=context, enable_rosout=False, start_parameter_services=False
    )


def laptop(count):
    nodes = [new_participant(f"laptop_{number}") for number in range(count)]
    print(len(nodes), flush=True)
    sys.stdin.read()


def count_found(count, seconds):
    node, deadline = new_participant("robot"), time.monotonic() + seconds
    while True:
        found = sum(name.startswith("laptop") for name in node.get_node_names())
        if found == count or time.monotonic() > deadline:
            node.destroy_node()
            return found
        time.sleep(0.1)


def main(count):
    assert len(socket.if_nameindex()) == 1, "This network is not closed"
    for variable in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTRTPS_DEFAULT_PROFILES_FILE":
        os.environ.pop(variable, None)
    os.environ.update(dds_environment(), ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET")
    with TemporaryDirectory() as scratch, bad_link(Path(scratch)) as link:
        link.drop_multicast()
        command = [*link.far, sys.executable, "-m", "faults.static_peers", str(count), "laptop"]
        far = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        far.stdout.readline()
        outcome = {"without peers": count_found(count, 1)}
        os.environ["ROS_STATIC_PEERS"] = LAPTOP
        print(json.dumps(outcome | {"with peers": count_found(count, 30)}))
        far.kill()


if __name__ == "__main__":
    (laptop if "laptop" in sys.argv else main)(int(sys.argv[1]))
