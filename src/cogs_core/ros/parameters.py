"""The settings tree as ROS parameters, named like `tracking.max_depth`."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from cogs_core.settings import validate

_OF_ROS = "use_sim_time", "start_type_description_service", "qos_overrides"


def configured_node[Model: BaseModel](name: str, model: type[Model]) -> tuple[Node, Model]:
    """Create a node, and read its settings. A misspelt parameter is an error."""
    node = Node(name, automatically_declare_parameters_from_overrides=True)
    given: dict[str, Any] = {}
    for key, parameter in node.get_parameters_by_prefix("").items():
        if not key.startswith(_OF_ROS):
            section, _, field = key.rpartition(".")
            (given.setdefault(section, {}) if section else given)[field] = parameter.value
            node.undeclare_parameter(key)
    settings = validate(given, model, "the node's parameters", "See docs/ros-reference.md.")
    for key, value, description in _flatten(settings):
        descriptor = ParameterDescriptor(
            description=description, read_only=True, dynamic_typing=value is None
        )
        node.declare_parameter(key, value, descriptor, ignore_override=True)
    return node, settings


def _flatten(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, object, str]]:
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value, type(section).model_fields[name].description or ""
