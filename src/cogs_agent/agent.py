"""One robot's agent: frames in, encoded messages out."""

import math
import secrets
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import torch

from cogs_agent.depth_cleaning import clean_depth
from cogs_agent.keyframe_quality import KeyframeQuality
from cogs_agent.mapper import Keyframe, Mapper
from cogs_agent.odometry import Bearings, Odometry
from cogs_agent.tracker import Tracked, Tracker
from cogs_core import poses
from cogs_core.alignment.surface import Surface
from cogs_core.frame import Frame
from cogs_core.lens import Lens
from cogs_core.poses import Pose
from cogs_core.settings import Settings
from cogs_core.wire import messages
from cogs_core.wire.messages import FrameReport, FramesMessage, Located, Message, SegmentId

_PATIENCE = 0.09  # seconds of lost frames after which the old model is given up
_PATIENCE_ON_WHEELS = 0.5  # wheel odometry keeps the model within reach for longer
_REST = 10.0  # seconds without a keyframe after which the open submap is sent
_REPORTS_PER_MESSAGE = 30
_NO_BEARINGS = Bearings()


class Agent:
    """Call `track` for each frame, `map` when there is time, and `finish` at the end.

    `map` may run in a thread of its own. Whoever carries messages empties `outbox` from the left.
    """

    def __init__(
        self,
        robot: str,
        lens: Lens,
        settings: Settings,
        device: torch.device,
        outbox: deque[bytes] | None = None,
        odom_frame: str = "odom",
    ) -> None:
        messages.check_robot_name(robot)
        self.outbox = deque() if outbox is None else outbox
        self.odometry = Odometry(odom_frame)
        self._settings = settings.tracking
        self._lens = lens.masked(Path(self._settings.mask)) if self._settings.mask else lens
        self._mapper = Mapper(self._lens, settings, device, self._send)
        self._segment = SegmentId(robot, secrets.token_hex(8), 0)
        self._tracker: Tracker | None = None
        self._quality = KeyframeQuality()
        self._keyframe: Keyframe | None = None  # the segment's last
        self._reports: list[FrameReport] = []
        self._lost_since: float | None = None

    def track(
        self,
        number: int,
        frame: Frame,
        may_be_keyframe: bool = True,
        bearings: Bearings = _NO_BEARINGS,
    ) -> Tracked | None:
        """Locate the camera's `number`th frame in the current segment; None if it is lost."""
        frame, stamp, wheels = self._prepare(frame), frame.stamp, bearings.odom_from_camera
        surface = Surface.of(frame, self._lens.pinhole)
        tracked = self._tracker.track(stamp, surface, wheels) if self._tracker else None
        usable = self._quality.suffices(stamp, surface) and may_be_keyframe
        if begins := usable and not tracked and self._gives_up(stamp, wheels):
            tracked = self._begin_segment(stamp, wheels)
        self.odometry.update(stamp, tracked, bearings)
        if self._tracker and tracked and usable and (begins or self._needs_keyframe(tracked)):
            self._tracker.add_keyframe(surface)
            self._add_keyframe(number, frame, tracked)
        elif self._keyframe and stamp - self._keyframe.frame.stamp > _REST:
            self._mapper.close_soon()
        self._report(number, stamp, tracked)
        return tracked

    def map(self, seconds: float = math.inf) -> None:
        """Work on keyframes and submaps until nothing is left or the time is up."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._mapper.work():
            pass

    def flush(self) -> None:
        """Have all that is unsent sent, the open submap by the next `map`. Tracking may go on."""
        self._mapper.close_soon()
        self._send_reports()

    def finish(self) -> None:
        self.flush()
        self.map()

    def _prepare(self, frame: Frame) -> Frame:
        depth = clean_depth(frame.depth, self._settings.min_depth, self._settings.max_depth)
        frame = self._lens.undistort(replace(frame, depth=depth))
        return replace(frame, depth=frame.depth * self._lens.visible) if self._lens.mask else frame

    def _needs_keyframe(self, tracked: Tracked) -> bool:
        return (
            tracked.overlap < self._settings.keyframe_overlap or self.odometry.wheels_have_slipped()
        )

    def _gives_up(self, stamp: float, wheels: Pose | None) -> bool:
        if self._tracker is None:
            return True
        patience = _PATIENCE if wheels is None else _PATIENCE_ON_WHEELS
        return self._lost_since is not None and not 0 < stamp - self._lost_since < patience

    def _begin_segment(self, stamp: float, wheels: Pose | None) -> Tracked:
        if self._tracker is not None:
            self._send_reports()
            last = self._segment
            self._segment = SegmentId(last.robot, last.session, last.number + 1)
        self._tracker, self._keyframe = Tracker(self._settings, stamp, wheels), None
        return self._tracker.latest

    def _add_keyframe(self, frame_number: int, frame: Frame, tracked: Tracked) -> None:
        number = self._keyframe.number + 1 if self._keyframe else 0
        pose, grounding = tracked.segment_from_camera, self.odometry.ground_keyframe()
        self._keyframe = Keyframe(self._segment, number, frame_number, frame, pose, grounding)
        self._mapper.waiting.append(self._keyframe)

    def _report(self, number: int, stamp: float, tracked: Tracked | None) -> None:
        located = None
        if tracked and self._keyframe:
            relative = (
                poses.invert(self._keyframe.segment_from_camera) @ tracked.segment_from_camera
            )
            located = Located(self._keyframe.number, poses.to_tum(relative).tolist())
            self._lost_since = None
        elif self._lost_since is None:
            self._lost_since = stamp
        self._reports.append(FrameReport(number, stamp, located))
        if len(self._reports) == _REPORTS_PER_MESSAGE:
            self._send_reports()

    def _send_reports(self) -> None:
        if self._reports:
            self._send(FramesMessage(self._segment, self._reports))
            self._reports = []

    def _send(self, message: Message) -> None:
        self.outbox.append(messages.encode(message))
