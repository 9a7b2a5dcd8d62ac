"""The mapping worker: it sends keyframes, grows them into submaps, and sends those."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import torch

from cogs_agent.keyframes import Keyframe
from cogs_agent.submap import Submap
from cogs_core import poses
from cogs_core.devices import CPU, OUT_OF_MEMORY, is_gpu_full
from cogs_core.frame import Frame
from cogs_core.mapping.view import View
from cogs_core.settings import Settings
from cogs_core.wire.image_codecs import encode_color, encode_depth
from cogs_core.wire.messages import KeyframeMessage, Message

log = logging.getLogger(__name__)


class Mapper:
    """Tracking appends to `waiting`, where None closes the submap. Any one thread may `work`."""

    def __init__(
        self, settings: Settings, device: torch.device, send: Callable[[Message], None]
    ) -> None:
        self.waiting: deque[Keyframe | None] = deque()
        self._settings, self._device, self._send = settings, device, send
        self._submap: Submap | None = None

    def work(self) -> bool:
        """Do the most urgent small job, and tell whether there was one."""
        try:
            return self._work()
        except RuntimeError as error:
            if self._device == CPU or not is_gpu_full(error):
                raise
            # The keyframes are sent, and the server seeds those whose Gaussians never come.
            log.error(OUT_OF_MEMORY)
            self._submap, self._device = None, CPU
            return True

    def _work(self) -> bool:
        """Optimisation yields to keyframes, so a slow robot skips it and loses nothing else."""
        submap = self._submap
        if submap and not any(self.waiting.copy()) and submap.optimise():
            return True
        if self.waiting:
            if keyframe := self.waiting.popleft():
                self._take(keyframe)
            else:
                self._close_submap()
            return True
        if submap and len(submap) == self._settings.submaps.keyframes:
            self._close_submap()
        return False

    def _close_submap(self) -> None:
        if self._submap is not None:
            self._send(self._submap.message())
            self._submap = None

    def _take(self, keyframe: Keyframe) -> None:
        segment, snapshot = keyframe.segment, keyframe.snapshot
        frame = snapshot.shutter.steady(snapshot.frame, snapshot.lens.pinhole)
        submap = keyframe.number // self._settings.submaps.keyframes
        self._send(_message(keyframe, submap, frame))
        if self._submap is None or (self._submap.segment, self._submap.number) != (segment, submap):
            self._close_submap()
            self._submap = Submap(segment, submap, self._settings, self._device)
        view = View.of(frame, snapshot.lens, self._device)
        self._submap.add_keyframe(keyframe.number, view, snapshot.segment_from_camera)


def _message(keyframe: Keyframe, submap: int, steadied: Frame) -> KeyframeMessage:
    snapshot = keyframe.snapshot
    return KeyframeMessage(
        segment=keyframe.segment,
        number=keyframe.number,
        submap=submap,
        frame=snapshot.frame_number,
        stamp=steadied.stamp,
        segment_from_camera=poses.to_tum(snapshot.segment_from_camera).tolist(),
        grounding=snapshot.grounding,
        lens=replace(snapshot.lens, readout=snapshot.shutter.readout),
        color=encode_color(steadied.color),
        depth=encode_depth(steadied.depth),
    )
