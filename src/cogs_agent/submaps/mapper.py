"""The mapping worker: it builds submaps from keyframes, and sends them."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from cogs_agent.submaps.submap import Submap
from cogs_core.devices import CPU, CpuFallback
from cogs_core.frame import Frame
from cogs_core.gaussians import COLUMNS
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import EXPOSURE_SIZE
from cogs_core.optimisation.view import View
from cogs_core.settings import Settings
from cogs_core.wire.gaussian_codec import encode_gaussians
from cogs_core.wire.messages import Anchored, Message, SegmentId, SubmapMessage

_MAX_BACKLOG = 50  # keyframes, of 2 MB each at 640x480


class Task(NamedTuple):
    """A keyframe that has been sent, and still lacks its Gaussians."""

    segment: SegmentId
    submap: int
    keyframe: int
    frame: Frame  # undistorted and deskewed
    lens: Lens
    segment_from_camera: Pose


class Mapper:
    """One thread may `work` while another calls `add` and `close_submap`."""

    def __init__(
        self, settings: Settings, device: torch.device, send: Callable[[Message], None]
    ) -> None:
        self._waiting: deque[Task | None] = deque()  # None closes the submap
        self._settings, self._device, self._send = settings, device, send
        self._submap: Submap | None = None
        self._fallback = CpuFallback(self._move_to_cpu)

    def add(self, task: Task) -> None:
        """If `work` has fallen far behind, leave the keyframe to the server, which seeds it."""
        if sum(each is not None for each in self._waiting.copy()) < _MAX_BACKLOG:
            self._waiting.append(task)
            return
        nothing = encode_gaussians(np.empty((0, COLUMNS), np.float32))
        part = Anchored(task.keyframe, [0.0] * EXPOSURE_SIZE, nothing)
        self._send(SubmapMessage(task.segment, task.submap, [part]))

    def close_submap(self) -> None:
        """Have the open submap sent once the keyframes added so far are in it."""
        self._waiting.append(None)

    def work(self) -> bool:
        """Do one short unit of work, and tell whether there was any."""
        return self._fallback.run(self._work)

    def _move_to_cpu(self) -> None:
        # The open submap's keyframes are already sent, and the server seeds their Gaussians.
        self._submap, self._device = None, CPU

    def _work(self) -> bool:
        """Waiting keyframes go first, so a slow robot skips only optimisation steps."""
        submap = self._submap
        if submap and not any(self._waiting.copy()) and submap.optimise():
            return True
        if self._waiting:
            if task := self._waiting.popleft():
                self._add_keyframe(task)
            else:
                self._send_submap()
            return True
        if submap and len(submap) == self._settings.submaps.keyframes:
            self._send_submap()
        return False

    def _send_submap(self) -> None:
        if self._submap is not None:
            self._send(self._submap.message())
            self._submap = None

    def _add_keyframe(self, task: Task) -> None:
        if self._submap is None or (self._submap.segment, self._submap.number) != task[:2]:
            self._send_submap()
            self._submap = Submap(task.segment, task.submap, self._settings, self._device)
        view = View.of(task.frame, task.lens, self._device)
        self._submap.add_keyframe(task.keyframe, view, task.segment_from_camera)
