"""Frame-to-model tracking through one segment. The model is the recent keyframes."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from cogs_agent.motion import ConstantVelocity
from cogs_core import poses
from cogs_core.alignment.likeness import likeness
from cogs_core.alignment.residuals import Counts
from cogs_core.alignment.solver import Alignment, Target, align
from cogs_core.alignment.surface import Surface
from cogs_core.arrays import Float64
from cogs_core.poses import Pose
from cogs_core.settings import Tracking

_MIN_OVERLAP = 0.15  # share of a frame's points that must lie on the model
_MIN_AGREEMENT = 0.6  # the same, of those that land where the model has depth
_LEVEL, _MIN_LIKENESS = 1, 0.6
_PLAIN = 0.01  # contrast under which sensor noise may hide that two views are alike
_GAP = 0.05  # seconds since the last tracked frame
_MODEL_OVERLAP = 0.4  # an older keyframe that sees less of the newest stays out of the model


@dataclass(frozen=True)
class Tracked:
    segment_from_camera: Pose
    exposure: float
    overlap: float  # with the last keyframe
    information: Float64 | None = None  # [6, 6]; None for the frame that begins a segment


class Tracker:
    def __init__(self, settings: Tracking, stamp: float, odom_from_camera: Pose | None) -> None:
        """Begin a segment at the present frame, which must then be added as a keyframe."""
        self._settings = settings
        self._window: deque[Target] = deque(maxlen=settings.window)
        self._motion = ConstantVelocity(stamp, np.eye(4))
        self.latest = Tracked(np.eye(4), 1.0, 1.0)
        self._stamp, self._odom_from_latest = stamp, odom_from_camera
        self._model: list[Target] = []

    def track(
        self, stamp: float, surface: Surface, odom_from_camera: Pose | None
    ) -> Tracked | None:
        """Locate a frame, or return None if it does not fit the model.

        Wheel odometry's `odom_from_camera`, if there is one, gives the motion prior.
        """
        predicted, prior = self._motion.predict(stamp)
        if odom_from_camera is not None and self._odom_from_latest is not None:
            moved = poses.invert(self._odom_from_latest) @ odom_from_camera
            predicted = self.latest.segment_from_camera @ moved
        found = align(surface, self._model, predicted, self.latest.exposure, prior)
        if retried := not _fits(found.counts[0]):
            # The prior may be what is wrong, as after a bump or a gap in the stream.
            standing = self.latest.segment_from_camera
            found = align(surface, self._model, standing, self.latest.exposure)
            if not _fits(found.counts[0]):
                return None
        pose = poses.from_twist(poses.to_twist(found.world_from_source))  # sheds rounding
        overlap, after_gap = self._overlap(surface, found), not 0 <= stamp - self._stamp < _GAP
        in_doubt = retried or after_gap or overlap < self._settings.keyframe_overlap
        if in_doubt and self._looks_different(surface, pose):
            return None
        self._motion.update(stamp, pose)
        self._stamp, self._odom_from_latest = stamp, odom_from_camera
        self.latest = Tracked(pose, found.exposure, overlap, found.information + prior)
        return self.latest

    def add_keyframe(self, surface: Surface) -> None:
        """Make the frame last tracked a keyframe, and choose the model around it."""
        newest = Target(surface, self.latest.segment_from_camera, self.latest.exposure)
        older = [each for each in self._window if _share_seen(each, newest) > _MODEL_OVERLAP]
        # The oldest keyframes that still see the scene have drifted least.
        self._model = [newest, *older[: self._settings.model_size - 1]]
        self._window.append(newest)

    def _looks_different(self, surface: Surface, segment_from_camera: Pose) -> bool:
        keyframe = self._model[0]
        relative = poses.invert(keyframe.world_from_camera) @ segment_from_camera
        found = likeness(surface.levels[_LEVEL], keyframe.surface.levels[_LEVEL], relative)
        return found.contrast > _PLAIN and found.correlation < _MIN_LIKENESS

    def _overlap(self, surface: Surface, found: Alignment) -> float:
        """Look both ways, as a camera that drives forward sees nothing the keyframe did not."""
        counts, keyframe = found.counts[0], self._model[0]
        here = Target(surface, found.world_from_source)
        unoccluded = counts.matched / counts.compared
        return min(_share_seen(keyframe, here) * unoccluded, _share_seen(here, keyframe))


def _fits(counts: Counts) -> bool:
    return counts.matched > max(_MIN_OVERLAP * counts.sampled, _MIN_AGREEMENT * counts.compared)


def _share_seen(by: Target, of: Target) -> float:
    """Return the share of one frame's points that lie in another's field of view."""
    by_from_of = poses.invert(by.world_from_camera) @ of.world_from_camera
    points = poses.transform(by_from_of, of.surface.sparse_points)
    return float(by.surface.levels[0].camera.sees(points).sum() / max(len(points), 1))
