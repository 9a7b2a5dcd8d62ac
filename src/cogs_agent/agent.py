"""One robot's agent: frames in, encoded messages out."""

import math
import secrets
import time
from collections import deque

import numpy as np
import torch

from cogs_agent.odometry.local_map import PreprocessedFrame
from cogs_agent.odometry.odom_frame import AuxiliaryReadings, Odometry
from cogs_agent.odometry.temporal_calibration import TemporalCalibration
from cogs_agent.odometry.tracker import Tracker, TrackingResult
from cogs_agent.preprocessing.clock import MonotonicClock
from cogs_agent.preprocessing.images import apply_mask, preprocess
from cogs_agent.submaps.keyframe_quality import KeyframeQuality
from cogs_agent.submaps.keyframes import KeyframeCandidate, KeyframeSelector, SelectedKeyframe
from cogs_agent.submaps.mapper import Mapper, Task
from cogs_agent.submaps.standstill import Standstill
from cogs_core.calibration.check import CalibrationCheck
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.registration.deskew import Shutter
from cogs_core.registration.pyramid import ImagePair
from cogs_core.settings import Settings
from cogs_core.wire import messages
from cogs_core.wire.messages import FrameReport, FramesMessage, Located, Message, SegmentId

_TIMEOUT = 0.12  # seconds without a tracked frame after which a new segment may begin
_TIMEOUT_ON_WHEELS = 0.5  # wheel odometry predicts the pose well enough for longer
_REPORTS_PER_MESSAGE = 30
_NO_READINGS = AuxiliaryReadings()


class Agent:
    """For each frame, call `track`, use its pose, and call `send_keyframes`. Call `map` when there
    is time, and `finish` at the end.

    `map` may run in a thread of its own. The transport empties `outbox` from the left,
    and clears `may_map` while there is no room for more.
    """

    def __init__(
        self,
        robot: str,
        lens: Lens,
        settings: Settings,
        device: torch.device,
        outbox: deque[bytes] | None = None,
        odom_frame: str = "odom",
        session: str = "",
    ) -> None:
        messages.check_robot_name(robot)
        self.outbox, self.may_map = deque() if outbox is None else outbox, True
        self.clock, self.odometry = MonotonicClock(), Odometry(odom_frame)
        self._settings, self._mapper = settings.tracking, Mapper(settings, device, self._send)
        self._submap_size = settings.submaps.keyframes
        self._segment = SegmentId(robot, session or secrets.token_hex(8), 0)
        self._unsent: deque[SelectedKeyframe] = deque()
        self._keyframes = KeyframeSelector(self._segment, self._unsent.append)
        self._standstill = Standstill(0.0)
        self._reports: list[FrameReport] = []
        self.change_lens(lens)

    def change_lens(self, lens: Lens) -> None:
        """Take the next frames as those of another camera, in a new segment."""
        self._lens = apply_mask(lens, self._settings)
        self._tracker: Tracker | None = None
        self._temporal_calibration, self._quality = TemporalCalibration(), KeyframeQuality()
        self._calibration = CalibrationCheck(lens.raw) if self._settings.check_calibration else None
        self._segments_of_lens: list[SegmentId] = []

    @property
    def calibration_fault(self) -> str | None:
        """Why the calibration check fails, if it does. Meanwhile nothing is tracked or mapped."""
        return self._calibration.fault if self._calibration else None

    def track(
        self,
        number: int,
        frame: Frame,
        may_be_keyframe: bool = True,
        readings: AuxiliaryReadings = _NO_READINGS,
    ) -> TrackingResult | None:
        """Locate the camera's `number`th frame in the current segment; None if it is lost."""
        now, wheels = self.clock.tick(frame.stamp), readings.odom_from_camera
        frame = preprocess(frame, self._lens, self._settings)
        images = ImagePair.of(frame, self._lens.pinhole)
        if self._calibration and self._calibration.wants(now):
            self._calibration.offer(now, images)
        if fault := self.calibration_fault:
            self._retract(fault)
            self._tracker, may_be_keyframe = None, False
        preprocessed = PreprocessedFrame.of(images, self._shutter(frame), frame.depth_lag)
        tracked = self._tracker.track(now, images, preprocessed, wheels) if self._tracker else None
        self._keyframes.release()
        usable = (
            self._quality.accepts(now, preprocessed.pyramid, frame.depth_lag) and may_be_keyframe
        )
        if usable and not tracked and self._should_begin_segment(now, preprocessed, wheels):
            self._end_segment()
            self._tracker = Tracker(
                self._settings, self._temporal_calibration, now, preprocessed, wheels
            )
            tracked = self._tracker.latest
        self.odometry.update(now, tracked, readings)
        if not self.may_map:
            self._end_segment()
        if self._standstill.begins(now, tracked.overlap if tracked else None):
            self._close_submap()
        if self._tracker and tracked and usable:
            self._consider_as_keyframe(number, frame, self._tracker)
        if self.may_map:
            self._report(number, frame.stamp, tracked)
        return tracked

    def send_keyframes(self) -> None:
        """Send the keyframes that tracking has selected, without waiting for `map`."""
        while self._unsent:
            keyframe = self._unsent.popleft()
            candidate, submap = keyframe.candidate, keyframe.number // self._submap_size
            frame = candidate.shutter.deskew(candidate.frame, candidate.lens.pinhole)
            self._send(keyframe.message(submap, frame))
            self._mapper.add(
                Task(
                    keyframe.segment,
                    submap,
                    keyframe.number,
                    frame,
                    candidate.lens,
                    candidate.segment_from_camera,
                )
            )

    def map(self, seconds: float = math.inf) -> None:
        """Check the calibration and build submaps, until nothing is left or the time is up."""
        if self._calibration:
            self._calibration.test_offered()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._mapper.work():
            pass

    def flush(self) -> None:
        """Send what is pending, and close the open submap for `map` to send. Tracking may go on."""
        self._close_submap()
        self._send_reports()

    def finish(self) -> None:
        self.flush()
        self.map()

    def _shutter(self, frame: Frame) -> Shutter:
        velocity = self._tracker.motion.velocity if self._tracker else np.zeros(6)
        return self._temporal_calibration.shutter(velocity, frame.depth_lag)

    def _should_begin_segment(
        self, now: float, preprocessed: PreprocessedFrame, wheels: Pose | None
    ) -> bool:
        """Tell whether a frame that was not tracked should begin a new segment."""
        if wheels is None and len(preprocessed.degenerate):
            return False
        timeout = _TIMEOUT if wheels is None else _TIMEOUT_ON_WHEELS
        return self._tracker is None or now - self._tracker.stamp >= timeout

    def _retract(self, fault: str) -> None:
        """Tell the server to keep what was mapped with a refuted calibration out of the map."""
        self._end_segment()
        while self._segments_of_lens:
            self._send(messages.RefutationMessage(self._segments_of_lens.pop(), fault))

    def _end_segment(self) -> None:
        """Send the rest of the segment, if it has begun. The next keyframe begins another."""
        if self._keyframes.last:
            self.flush()
            last = self._segment
            self._segment = SegmentId(last.robot, last.session, last.number + 1)
            self._keyframes = KeyframeSelector(self._segment, self._unsent.append)

    def _consider_as_keyframe(self, number: int, frame: Frame, tracker: Tracker) -> None:
        candidate = KeyframeCandidate(
            number, frame, self._lens, tracker.last_frame, self.odometry.priors()
        )
        is_first = tracker.latest.information is None or (self.may_map and not self._keyframes.last)
        moved_on = tracker.latest.overlap < self._settings.keyframe_overlap
        if is_first or moved_on or self.odometry.wheels_have_slipped():
            tracker.add_keyframe()
            self.odometry.note_keyframe()
            self._standstill = Standstill(tracker.stamp)
            if self.may_map:
                if not self._keyframes.last:
                    self._segments_of_lens.append(self._segment)
                self._keyframes.add(candidate)
        elif self.may_map:
            self._keyframes.keep_candidate(candidate)

    def _close_submap(self) -> None:
        self._keyframes.flush()
        self.send_keyframes()
        self._mapper.close_submap()

    def _report(self, number: int, stamp: float, tracked: TrackingResult | None) -> None:
        located = None
        if tracked and (keyframe := self._keyframes.last):
            keyframe_from_segment = poses.invert(keyframe.candidate.segment_from_camera)
            relative = keyframe_from_segment @ tracked.segment_from_camera
            located = Located(keyframe.number, poses.to_tum(relative).tolist())
        self._reports.append(FrameReport(number, stamp, located))
        if len(self._reports) == _REPORTS_PER_MESSAGE:
            self._send_reports()

    def _send_reports(self) -> None:
        if self._reports:
            self._send(FramesMessage(self._segment, self._reports))
            self._reports = []

    def _send(self, message: Message) -> None:
        self.outbox.append(messages.encode(message))
