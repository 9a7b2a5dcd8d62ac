"""One segment's keyframes, and the frames in between that may yet become one."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cogs_agent.odometry.local_map import Reference
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.pyramid import INVERSE_DEPTH, Level
from cogs_core.registration.solver import Target
from cogs_core.wire.image_codecs import encode_color, encode_depth
from cogs_core.wire.messages import Grounding, KeyframeMessage, SegmentId

_SPARES, _SPARE_METRES, _SPARE_RADIANS = 12, 0.05, np.radians(1.5)
_RECENT = 6  # keyframes that a spare's view is compared with
_UNSEEN = 0.008  # share of a spare's view that is worth a keyframe
_HIDDEN = 1.2  # times as far as the surface that a keyframe saw there


@dataclass(frozen=True)
class Snapshot:
    """All that it takes to make a tracked frame a keyframe."""

    frame_number: int
    frame: Frame  # undistorted and cleaned
    lens: Lens
    reference: Reference
    grounding: Grounding

    @property
    def segment_from_camera(self) -> Pose:
        return self.reference.target.world_from_camera

    @property
    def shutter(self) -> Shutter:
        return replace(self.reference.glance.shutter, velocity=self.reference.velocity)


@dataclass(frozen=True)
class Keyframe:
    segment: SegmentId
    number: int
    snapshot: Snapshot

    def message(self, submap: int, steadied: Frame) -> KeyframeMessage:
        snapshot = self.snapshot
        return KeyframeMessage(
            segment=self.segment,
            number=self.number,
            submap=submap,
            frame=snapshot.frame_number,
            stamp=steadied.stamp,
            segment_from_camera=poses.to_tum(snapshot.segment_from_camera).tolist(),
            grounding=snapshot.grounding,
            lens=replace(snapshot.lens, readout=snapshot.shutter.readout),
            color=encode_color(steadied.color),
            depth=encode_depth(steadied.depth),
        )


class Keyframes:
    """A camera that sways or stops sees things between its keyframes that none of them shows.

    A few spare frames are therefore kept, and the one that shows most of that is added.
    """

    def __init__(self, segment: SegmentId, send: Callable[[Keyframe], None]) -> None:
        self.last: Keyframe | None = None
        self._segment, self._send = segment, send
        self._recent: deque[Target] = deque(maxlen=_RECENT)
        self._spares: deque[Snapshot] = deque(maxlen=_SPARES)
        self._held: Keyframe | None = None

    def keep_spare(self, snapshot: Snapshot) -> None:
        if len(self._spares) > 1 and _close(self._spares[-2], self._spares[-1]):
            self._spares.pop()
        self._spares.append(snapshot)

    def add(self, snapshot: Snapshot) -> None:
        """Send a keyframe. One that must be steadied is held until its velocity has settled."""
        self._recent.append(snapshot.reference.target)
        self._add_best_spare()
        self._held = self._number(snapshot)
        if not snapshot.shutter.takes_time:
            self.release()

    def release(self) -> None:
        if self._held:
            self._send(self._held)
            self._held = None

    def flush(self) -> None:
        self.release()
        self._add_best_spare()

    def _add_best_spare(self) -> None:
        unseen = [_share_unseen(each.reference.target, self._recent) for each in self._spares]
        if unseen and max(unseen) > _UNSEEN:
            best = self._spares[int(np.argmax(unseen))]
            self._recent.append(best.reference.target)
            self._send(self._number(best))
        self._spares.clear()

    def _number(self, snapshot: Snapshot) -> Keyframe:
        self.last = Keyframe(self._segment, self.last.number + 1 if self.last else 0, snapshot)
        return self.last


def _close(a: Snapshot, b: Snapshot) -> bool:
    metres, radians = poses.distance_and_angle(a.segment_from_camera, b.segment_from_camera)
    return bool(metres < _SPARE_METRES and radians < _SPARE_RADIANS)


def _share_unseen(view: Target, others: Sequence[Target]) -> float:
    """Return the share of a view that lies outside the others' or is hidden from them."""
    level = view.surface.levels[-1]
    inverse_depth = level.pixels[..., INVERSE_DEPTH]
    guessed = Level(
        level.camera, np.nan_to_num(level.pixels, nan=float(np.nanmedian(inverse_depth)))
    )
    points = poses.transform(view.world_from_camera, guessed.points().reshape(-1, 3))
    measured = inverse_depth.ravel() > 0
    for other in reversed(others):
        lens, planes = other.surface.levels[-1]
        there = poses.transform(poses.invert(other.world_from_camera), points)
        unseen = ~lens.sees(there)
        column, row = (np.rint(x).astype(int) for x in lens.project(there[~unseen]))
        behind = there[~unseen, 2] * planes[row, column, INVERSE_DEPTH] > _HIDDEN
        unseen[~unseen] = behind & measured[~unseen]
        points, measured = points[unseen], measured[unseen]
    return len(points) / inverse_depth.size
