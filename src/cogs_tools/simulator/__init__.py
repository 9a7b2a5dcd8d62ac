"""A procedural living room, routes through it, and RGB-D recordings with exact ground truth."""

from cogs_tools.simulator.recording import write_recording
from cogs_tools.simulator.room import Room, room_camera
from cogs_tools.simulator.routes import OVERVIEW, look_at, route
from cogs_tools.simulator.sensor import FRAME_RATE, Flaws, Sensor

__all__ = [
    "FRAME_RATE",
    "OVERVIEW",
    "Flaws",
    "Room",
    "Sensor",
    "look_at",
    "room_camera",
    "route",
    "write_recording",
]
