"""What the commands can be asked for. It is apart from their work, so that help is quick."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cogs_core.settings import Section

Format = Literal["ply", "splat", "points", "mesh", "occupancy", "colmap", "video"]
Protocol = Literal["cogs", "magic-slam"]


class Overrides(Section):
    """What is given in place of what a source says or implies."""

    calibration: Path | dict[str, Any] | None = None
    """A calibration file, or the keys of one."""
    mask: Path | None = None
    """An image whose black pixels are ignored, in place of `tracking.mask`."""
    depth_scale: float | None = Field(default=None, gt=0)
    """Depth units to a metre."""


class Selection(Overrides):
    """Which part of a source is read, and how."""

    start: int = Field(default=0, ge=0)
    """The first frame, counted from 0 over the colour images that have depth."""
    end: int | None = Field(default=None, ge=1)
    """The frame after the last."""
    stride: int = Field(default=1, ge=1)
    downscale: float = Field(default=1, ge=1, le=64)
    """The factor by which width and height shrink."""
    color_topic: str | None = None
    depth_topic: str | None = None
    robots: dict[str, Overrides] = Field(default={}, exclude=True)
    """What differs for some robots, by their names."""

    def of(self, robot: str) -> "Selection":
        return self.overridden(**dict(self.robots.get(robot, Overrides())), robots={})

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


class ExportOptions(Section):
    resolution: float | None = Field(default=None, ge=0.002, le=1)
    """Metres between points, or across a voxel or a cell."""
    min_height: float = 0.1
    """Metres above the floor between which things are obstacles."""
    max_height: float = 1.5
    seconds: float = Field(default=10, gt=0, le=600)
    """The video's length."""

    @model_validator(mode="after")
    def _has_a_band(self) -> Self:
        if self.min_height >= self.max_height:
            raise ValueError("min_height must be less than max_height")
        return self
