"""A procedural living room, routes through it, and RGB-D recordings with exact ground truth."""

from cogs_tools.simulator.recording import FRAME_RATE, write_recording
from cogs_tools.simulator.room import Room, room_camera
from cogs_tools.simulator.routes import OVERVIEW, look_at, route

__all__ = ["FRAME_RATE", "OVERVIEW", "Room", "look_at", "room_camera", "route", "write_recording"]
