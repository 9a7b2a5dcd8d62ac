"""The server node's parameters."""

from pydantic import Field

from cogs_core.settings import Settings


class ServerSettings(Settings):
    out: str = ""
    """The result folder; a map in it is carried on. By default cogs-maps/<date and time>."""
    map_frame: str = Field(default="map", min_length=1)
    """The merged map's frame."""
    cloud_points: int = Field(default=200_000, ge=1)
    """The most points in a published cloud."""
    publish_period: float = Field(default=5.0, gt=0)
    """Seconds between publications of a changing map; more if it is large."""
