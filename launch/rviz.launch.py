"""RViz, with the map, the robots and their rendered views."""

from cogs_bringup import actions


def generate_launch_description():
    return actions.describe(lambda: [actions.rviz()], {})
