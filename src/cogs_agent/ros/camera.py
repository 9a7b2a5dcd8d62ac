"""The camera's topics, turned into frames for tracking."""

import threading
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rclpy.node import Node
from std_msgs.msg import Header

from cogs_agent.ros.settings import AgentSettings
from cogs_agent.ros.streams import CALIBRATION, IMAGES, InputTopic
from cogs_core.errors import InputError
from cogs_core.frame import MAX_DEPTH_OFFSET, Frame
from cogs_core.geometry.lens import Lens
from cogs_core.ros import names
from cogs_core.ros.camera_info import CameraInfo
from cogs_core.ros.camera_topics import is_rectified
from cogs_core.ros.health import Problem, Recent
from cogs_core.ros.images import ALIGN, Message, decode_frame, size_of
from cogs_core.ros.pairing import Pairer
from cogs_core.ros.process import every

_QUEUED = 3  # frames that may wait for tracking; older ones are dropped
_UNPAIRED = 20  # images of each stream without a pair, before that is a problem


class CameraFrame(NamedTuple):
    number: int
    header: Header  # the colour image's
    frame: Frame
    lens: Lens


class CameraInput:
    """The executor's thread receives and pairs. The tracking thread takes and decodes."""

    def __init__(self, node: Node, settings: AgentSettings) -> None:
        self.received = self.dropped = 0
        self._settings = settings
        self._calibration: CameraInfo | None = None
        self._lens_of = lru_cache(maxsize=1)(self._build_lens)  # a new object means a new camera
        self._pairer, self._counts_at_last_pair = Pairer(), (0, 0)
        self._queue: deque[tuple[int, Message, Message]] = deque(maxlen=_QUEUED)
        self._arrival = threading.Condition()
        self._faults, self._overload = Recent(), Recent()
        self._color, self._depth, self._info = (
            InputTopic(node, name, settings.under_camera(getattr(settings, name)), kinds, take)
            for name, kinds, take in (
                ("color_topic", IMAGES, lambda image: self._pair(image, is_depth=False)),
                ("depth_topic", IMAGES, lambda image: self._pair(image, is_depth=True)),
                ("camera_info_topic", CALIBRATION, self._calibrate),
            )
        )
        every(node, 0.25, self._connect)

    def take(self, timeout: float) -> CameraFrame | None:
        """Return the oldest queued frame, or None after `timeout` seconds or a decoding error."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._queue and self._calibration, timeout):
                return None
            number, color, depth = self._queue.popleft()
        assert self._calibration
        try:
            lens = self._lens_of(self._calibration.for_images_of(size_of(color)))
            frame = decode_frame(color, depth, lens, self._settings.depth_is_aligned)
        except InputError as error:
            self._faults.note(str(error))
            return None
        return CameraFrame(number, color.header, frame, lens)

    def problems(self) -> Iterator[Problem]:
        color, depth = self._color, self._depth
        yield from color.problems()
        if color.publishers and not depth.publishers and self._has_only_unaligned_depth():
            yield Problem(f"Nothing publishes {depth.topic}, but unaligned depth is there. {ALIGN}")
        else:
            yield from depth.problems()
        if self._calibration is None:
            yield from self._info.problems()
        colors, depths = self._counts_at_last_pair
        if min(color.count - colors, depth.count - depths) > _UNPAIRED:
            yield Problem(
                f"No colour and depth stamps lie within {MAX_DEPTH_OFFSET} s of each other. "
                "Start realsense2_camera with enable_sync:=true."
            )
        yield from (*self._faults, *self._overload)

    def _has_only_unaligned_depth(self) -> bool:
        return (
            self._depth.topic.replace(names.DEPTH, "depth/image_rect_raw")
            in self._depth.likely_topics()
        )

    def _connect(self) -> None:
        for stream in self._color, self._depth, self._info:
            stream.connect()

    def _calibrate(self, info: Message) -> None:
        try:
            self._calibration = CameraInfo.of(info)
        except InputError as error:
            self._faults.note(str(error))

    def _build_lens(self, calibration: CameraInfo) -> Lens:
        depth = self._settings.depth_projection
        if depth == "auto":
            depth = calibration.depth_projection(self._depth.topic)
        return calibration.lens(is_rectified(self._color.topic), depth)

    def _pair(self, image: Message, is_depth: bool) -> None:
        for color, depth in self._pairer.add(image, is_depth):
            self._counts_at_last_pair = self._color.count, self._depth.count
            with self._arrival:
                if len(self._queue) == _QUEUED and self._calibration:
                    self.dropped += 1
                    text = "Tracking is dropping frames. Lower the camera's rate or resolution."
                    self._overload.note(text, stops_work=False)
                self._queue.append((self.received, color, depth))
                self.received += 1
                self._arrival.notify()
