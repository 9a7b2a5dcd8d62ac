"""The Python API. docs/python.md has examples."""

from pathlib import Path

from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.settings import Device, Settings
from cogs_tools.maps import Map
from cogs_tools.options import Selection
from cogs_tools.refine import refine
from cogs_tools.run import run
from cogs_tools.session import Session

__all__ = [
    "Camera",
    "Frame",
    "InputError",
    "Lens",
    "Map",
    "Selection",
    "Session",
    "Settings",
    "load",
    "refine",
    "run",
]


def load(result: Path | str, component: int = 0, device: Device = "auto") -> Map:
    """Read one component of a result folder; 0 is the one at its top."""
    return Map(Path(result), set_up_device(device), component)
