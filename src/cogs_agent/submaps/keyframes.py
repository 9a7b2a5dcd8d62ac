"""Keyframe selection within one segment."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cogs_agent.odometry.local_map import TrackedFrame
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.free_space import is_behind, surface_offset
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.pyramid import INVERSE_DEPTH, Level
from cogs_core.registration.solver import Target
from cogs_core.wire.image_codecs import encode_color, encode_depth
from cogs_core.wire.messages import KeyframeMessage, OdometryPriors, SegmentId

_CANDIDATES, _SAME_METRES, _SAME_RADIANS = 12, 0.05, np.radians(1.5)
_RECENT = 6  # keyframes that a candidate is compared with
_UNSEEN = 0.008  # share of a candidate's view that must be new for it to become a keyframe
_HIDDEN = 0.2  # relative depth behind a keyframe's surface, from which a point is occluded


@dataclass(frozen=True)
class KeyframeCandidate:
    """All that it takes to make a tracked frame a keyframe."""

    frame_number: int
    frame: Frame  # undistorted and cleaned
    lens: Lens
    tracked: TrackedFrame
    priors: OdometryPriors

    @property
    def segment_from_camera(self) -> Pose:
        return self.tracked.target.world_from_camera

    @property
    def shutter(self) -> Shutter:
        return replace(self.tracked.preprocessed.shutter, velocity=self.tracked.velocity)


@dataclass(frozen=True)
class SelectedKeyframe:
    segment: SegmentId
    number: int
    candidate: KeyframeCandidate

    def message(self, submap: int, deskewed: Frame) -> KeyframeMessage:
        candidate = self.candidate
        return KeyframeMessage(
            segment=self.segment,
            number=self.number,
            submap=submap,
            frame=candidate.frame_number,
            stamp=deskewed.stamp,
            segment_from_camera=poses.to_tum(candidate.segment_from_camera).tolist(),
            priors=candidate.priors,
            lens=replace(candidate.lens, readout=candidate.shutter.readout),
            color=encode_color(deskewed.color),
            depth=encode_depth(deskewed.depth),
        )


class KeyframeSelector:
    """Numbers and sends keyframes, and adds one where they leave part of the scene unseen.

    A camera that sways may see surfaces between two keyframes that neither shows. Some frames are
    therefore kept as candidates, and the one that shows the most unseen surface is added too.
    """

    def __init__(self, segment: SegmentId, send: Callable[[SelectedKeyframe], None]) -> None:
        self.last: SelectedKeyframe | None = None
        self._segment, self._send = segment, send
        self._recent: deque[Target] = deque(maxlen=_RECENT)
        self._candidates: deque[KeyframeCandidate] = deque(maxlen=_CANDIDATES)
        self._held: SelectedKeyframe | None = None

    def keep_candidate(self, candidate: KeyframeCandidate) -> None:
        if len(self._candidates) > 1 and _close(self._candidates[-2], self._candidates[-1]):
            self._candidates.pop()
        self._candidates.append(candidate)

    def add(self, candidate: KeyframeCandidate) -> None:
        """Send a keyframe. One that needs deskewing waits for the next frame's velocity."""
        self._recent.append(candidate.tracked.target)
        self._add_best_candidate()
        self._held = self._number(candidate)
        if not candidate.shutter.needs_deskew:
            self.release()

    def release(self) -> None:
        if self._held:
            self._send(self._held)
            self._held = None

    def flush(self) -> None:
        self.release()
        self._add_best_candidate()

    def _add_best_candidate(self) -> None:
        unseen = [_share_unseen(each.tracked.target, self._recent) for each in self._candidates]
        if unseen and max(unseen) > _UNSEEN:
            best = self._candidates[int(np.argmax(unseen))]
            self._recent.append(best.tracked.target)
            self._send(self._number(best))
        self._candidates.clear()

    def _number(self, candidate: KeyframeCandidate) -> SelectedKeyframe:
        self.last = SelectedKeyframe(
            self._segment, self.last.number + 1 if self.last else 0, candidate
        )
        return self.last


def _close(a: KeyframeCandidate, b: KeyframeCandidate) -> bool:
    metres, radians = poses.distance_and_angle(a.segment_from_camera, b.segment_from_camera)
    return bool(metres < _SAME_METRES and radians < _SAME_RADIANS)


def _share_unseen(view: Target, others: Sequence[Target]) -> float:
    """Return the share of a view that lies outside the others' or is occluded in them."""
    level = view.pyramid.levels[-1]
    inverse_depth = level.pixels[..., INVERSE_DEPTH]
    filled = Level(
        level.camera, np.nan_to_num(level.pixels, nan=float(np.nanmedian(inverse_depth)))
    )
    points = poses.transform(view.world_from_camera, filled.points().reshape(-1, 3))
    measured = inverse_depth.ravel() > 0
    for other in reversed(others):
        camera, pixels = other.pyramid.levels[-1]
        there = poses.transform(poses.invert(other.world_from_camera), points)
        unseen = ~camera.sees(there)
        inside = there[~unseen]
        offset = surface_offset(inside[:, 2], pixels[*camera.nearest_pixels(inside), INVERSE_DEPTH])
        unseen[~unseen] = is_behind(offset, _HIDDEN) & measured[~unseen]
        points, measured = points[unseen], measured[unseen]
    return len(points) / inverse_depth.size
