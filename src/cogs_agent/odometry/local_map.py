"""The local map that a frame is tracked against: a few of the segment's recent keyframes."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

from cogs_agent.odometry.degeneracy import degenerate_directions
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.dynamic_mask import CoarseDepth, find_dynamic_pixels, without_pixels
from cogs_core.registration.features import Features, detect_features
from cogs_core.registration.pyramid import ImagePair, Pyramid
from cogs_core.registration.solver import Target
from cogs_core.settings import Tracking

_MIN_OVERLAP = 0.4  # share of the newest keyframe that an older one must see to be used


@dataclass(frozen=True)
class PreprocessedFrame:
    """A frame prepared for tracking."""

    pyramid: Pyramid  # deskewed by `shutter`
    shutter: Shutter
    depth_lag: float

    @classmethod
    def of(cls, images: ImagePair, shutter: Shutter, depth_lag: float) -> "PreprocessedFrame":
        return cls(Pyramid.from_images(shutter.deskew_images(images)), shutter, depth_lag)

    @cached_property
    def features(self) -> Features:
        return detect_features(self.pyramid, rectify_planes=False)

    @cached_property
    def coarse_depth(self) -> CoarseDepth:
        return CoarseDepth.of(self.pyramid)

    @cached_property
    def degenerate(self) -> Float64:
        return degenerate_directions(self.pyramid)


@dataclass
class TrackedFrame:
    """A tracked frame, to which others can be aligned."""

    preprocessed: PreprocessedFrame
    target: Target
    velocity: Float64  # [6]: twist per second; refined once the next frame is tracked


class LocalMap:
    def __init__(self, settings: Tracking) -> None:
        self._size = settings.model_size
        self._window: deque[TrackedFrame] = deque(maxlen=settings.window)
        self.keyframes: list[TrackedFrame] = []  # the newest first

    def add(self, newest: TrackedFrame) -> None:
        """Add a keyframe without its dynamic pixels, and select the older ones to use with it."""
        pose = newest.target.world_from_camera
        neighbours = [
            (each.preprocessed.coarse_depth, poses.invert(each.target.world_from_camera) @ pose)
            for each in self._window
        ]
        static = without_pixels(
            newest.target.pyramid, find_dynamic_pixels(newest.preprocessed.coarse_depth, neighbours)
        )
        newest.target = newest.target._replace(pyramid=static)
        older = [
            each for each in self._window if share_seen(each.target, newest.target) > _MIN_OVERLAP
        ]
        # The oldest keyframes that still see the scene have drifted least.
        self.keyframes = [newest, *older[: self._size - 1]]
        self._window.append(newest)


def share_seen(by: Target, of: Target) -> float:
    """Return the share of one frame's points that lie in another's field of view."""
    by_from_of = poses.invert(by.world_from_camera) @ of.world_from_camera
    points = poses.transform(by_from_of, of.pyramid.sparse_points)
    return float(by.pyramid.levels[0].camera.sees(points).sum() / max(len(points), 1))
