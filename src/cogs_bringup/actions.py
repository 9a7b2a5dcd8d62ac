"""Launch actions that several launch files share."""

from collections.abc import Callable, Mapping
from typing import Any

from ament_index_python import get_package_share_path
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable
from launch.utilities.type_utils import coerce_to_type
from launch_ros.actions import Node

from cogs_bringup import plans
from cogs_core.ros.names import dds_environment

# Seconds after Ctrl-C before launch kills a node, which by default is too soon to send and save.
_TIMEOUT = {"sigterm_timeout": "120", "sigkill_timeout": "30"}


def describe(
    start: Callable[..., list[Action]], arguments: Mapping[str, tuple[str | bool | None, str]]
) -> LaunchDescription:
    """Declare arguments by their default and description, and call `start` with their values."""

    def perform(context: LaunchContext) -> list[Action]:
        values: dict[str, Any] = {name: context.launch_configurations[name] for name in arguments}
        flags = [name for name, (default, _) in arguments.items() if isinstance(default, bool)]
        return start(**values | {name: coerce_to_type(values[name], bool) for name in flags})

    declarations = [
        DeclareLaunchArgument(name, default_value=_text(default), description=description)
        for name, (default, description) in arguments.items()
    ]
    profile = [SetEnvironmentVariable(*each) for each in dds_environment().items()]
    return LaunchDescription([*declarations, *profile, OpaqueFunction(function=perform)])


def config_file(name: str) -> str:
    return str(get_package_share_path("cogs_bringup") / "config" / name)


def agent(robot: str, config: str, outbox: str = "") -> Node:
    return _node("agent", plans.agent_parameters(robot, config, outbox), namespace=robot)


def server(out: str, config: str) -> Node:
    return _node("server", plans.server_parameters(out, config))


def rviz() -> Node:
    return Node(package="rviz2", executable="rviz2", arguments=["-d", config_file("cogs.rviz")])


def _node(role: str, parameters: list[plans.Parameters | str], **options: str) -> Node:
    options |= _TIMEOUT | {"package": f"cogs_{role}", "executable": role, "output": "screen"}
    return Node(parameters=parameters, **options)


def _text(default: str | bool | None) -> str | None:
    return str(default).lower() if isinstance(default, bool) else default
