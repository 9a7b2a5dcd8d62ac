"""A server, and a player and an agent for each bag or data-set folder. Ctrl-C saves the map."""

from launch.actions import ExecuteProcess
from launch_ros.substitutions import ExecutableInPackage

from cogs_bringup import actions, plans

ARGUMENTS = {
    "sources": (None, "One recording for each robot, separated by commas"),
    "out": ("", "The result folder; by default cogs-maps/<date and time>"),
    "rate": ("1.0", "Speed, relative to the recordings'"),
    "recorded_stamps": (False, "Keep the recordings' stamps, as `cogs eval` needs"),
    "agent_config": (actions.config_file("agent.yaml"), "The agents' parameter file"),
    "server_config": (actions.config_file("server.yaml"), "The server's parameter file"),
    "rviz": (True, "Start RViz too"),
}


def start(sources, out, rate, recorded_stamps, agent_config, server_config, rviz):
    started = [actions.server(out, server_config)] + ([actions.rviz()] if rviz else [])
    for robot, arguments in plans.play_arguments(sources, rate, recorded_stamps).items():
        command = [ExecutableInPackage("cogs", "cogs_tools"), *arguments]
        started += [
            actions.agent(robot, agent_config, plans.scratch_outbox()),
            ExecuteProcess(cmd=command, output="screen"),
        ]
    return started


def generate_launch_description():
    return actions.describe(start, ARGUMENTS)
