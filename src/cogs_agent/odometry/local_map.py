"""What a frame is tracked against: a few of the segment's recent keyframes."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

from cogs_agent.odometry.degeneracy import slippery_directions
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.dynamic_mask import Relief, find_intruders, without
from cogs_core.registration.features import Features, detect_features
from cogs_core.registration.pyramid import Planes, Surface
from cogs_core.registration.solver import Target
from cogs_core.settings import Tracking

_MODEL_OVERLAP = 0.4  # an older keyframe that sees less of the newest stays out of the model


@dataclass(frozen=True)
class Glance:
    """A frame prepared for tracking."""

    surface: Surface  # steadied by `shutter`
    shutter: Shutter
    depth_lag: float

    @classmethod
    def of(cls, planes: Planes, shutter: Shutter, depth_lag: float) -> "Glance":
        return cls(Surface.from_planes(shutter.steady_planes(planes)), shutter, depth_lag)

    @cached_property
    def features(self) -> Features:
        return detect_features(self.surface, head_on=False)

    @cached_property
    def relief(self) -> Relief:
        return Relief.of(self.surface)

    @cached_property
    def slippery(self) -> Float64:
        return slippery_directions(self.surface)


@dataclass
class Reference:
    """A tracked frame, to which others can be aligned."""

    glance: Glance
    target: Target
    velocity: Float64  # [6]: twist per second, which the next frame tells more exactly


class Model:
    def __init__(self, settings: Tracking) -> None:
        self._size = settings.model_size
        self._window: deque[Reference] = deque(maxlen=settings.window)
        self.keyframes: list[Reference] = []  # the newest first

    def add(self, newest: Reference) -> None:
        """Add a keyframe, without what moves in it, and choose the model around it."""
        pose = newest.target.world_from_camera
        witnesses = [
            (each.glance.relief, poses.invert(each.target.world_from_camera) @ pose)
            for each in self._window
        ]
        still = without(newest.target.surface, find_intruders(newest.glance.relief, witnesses))
        newest.target = newest.target._replace(surface=still)
        older = [
            each for each in self._window if share_seen(each.target, newest.target) > _MODEL_OVERLAP
        ]
        # The oldest keyframes that still see the scene have drifted least.
        self.keyframes = [newest, *older[: self._size - 1]]
        self._window.append(newest)


def share_seen(by: Target, of: Target) -> float:
    """Return the share of one frame's points that lie in another's field of view."""
    by_from_of = poses.invert(by.world_from_camera) @ of.world_from_camera
    points = poses.transform(by_from_of, of.surface.sparse_points)
    return float(by.surface.levels[0].camera.sees(points).sum() / max(len(points), 1))
