"""The server."""

from cogs_bringup import actions

ARGUMENTS = {
    "out": ("", "The result folder; by default cogs-maps/<date and time>"),
    "config": (actions.config_file("server.yaml"), "The server's parameter file"),
    "rviz": (False, "Start RViz too"),
}


def start(out, config, rviz):
    return [actions.server(out, config)] + ([actions.rviz()] if rviz else [])


def generate_launch_description():
    return actions.describe(start, ARGUMENTS)
