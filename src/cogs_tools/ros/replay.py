"""Mapping recordings through the ROS nodes."""

import logging
import os
from pathlib import Path

from cogs_msgs.srv import Refine

from cogs_server.export.folder import occupying, replacing
from cogs_tools.ros.fleet import local_fleet

log = logging.getLogger(__name__)


def replay(sources: dict[str, Path], out: Path, device: str, rate: float) -> None:
    """Play each robot's recording to an agent, and leave the server's refined result in `out`."""
    with occupying(out), replacing(out) as staging, local_fleet() as fleet:
        log.info("The nodes are in ROS domain %s", os.environ["ROS_DOMAIN_ID"])
        server = fleet.server(out=staging, device=device)
        agents = [fleet.agent(robot=robot, device=device) for robot in sources]
        fleet.wait_until(lambda: fleet.status.folder)
        options = "--rate", str(rate), "--recorded-stamps"
        players = [fleet.player(source, robot, *options) for robot, source in sources.items()]
        fleet.finish(*players, interrupt=False)
        fleet.finish(*agents)
        log.info("Refining")
        fleet.call(Refine, "/cogs/refine")
        fleet.finish(server)
