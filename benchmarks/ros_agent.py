"""Play each robot at its recorded rate to an agent node on one core, with mapping and TF on.

The player, the server and this program, which times the odometry, share a second core.
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nav_msgs.msg import Odometry

from cogs_core.ros.images import stamp_of
from cogs_tools.recordings import open_recording
from cogs_tools.ros.fleet import local_fleet
from common import parser_of_sets, print_header, print_row, robots_of


def cpu_seconds(child):
    user, system = Path(f"/proc/{child.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(source, agent_core, folder):
    stamps, latencies, usage = [], [], []

    def note(odometry):
        stamps.append(stamp_of(odometry))
        latencies.append(1000 * (time.time() - stamps[-1]))
        usage.append(cpu_seconds(agent))

    with local_fleet(folder) as fleet:
        fleet.node.create_subscription(Odometry, "/cogs/robot/odometry", note, 100)
        fleet.server("nice", "-n", "19", out=folder / "map", **{"refinement.mode": "none"})
        agent = fleet.agent(
            "taskset", "-c", str(agent_core), robot="robot", base_frame="robot_link"
        )
        fleet.wait_until(lambda: fleet.status.folder)
        fleet.finish(fleet.player(source, "robot"), interrupt=False)
        fleet.finish(agent)
    seconds = stamps[-1] - stamps[0]
    frames = len(open_recording(source))
    print_row(
        f"{source.parent.name}/{source.name}",
        f"{(frames - 1) / seconds:.1f} Hz",
        f"{frames - len(stamps)} of {frames}",
        *(f"{each:.1f} ms" for each in np.percentile(latencies, [50, 99])),
        f"{(usage[-1] - usage[0]) / seconds:.0%}",
    )


if __name__ == "__main__":
    sets = parser_of_sets(__doc__).parse_args().sets
    agent_core, other_core, *_ = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {other_core})
    print_header("Robot", "Rate", "Without odometry", "Median latency", "99th percentile", "Core")
    for source in (robot for each in sets for robot in robots_of(each)):
        with TemporaryDirectory() as folder:
            measure(source, agent_core, Path(folder))
