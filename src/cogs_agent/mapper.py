"""The mapping worker: it sends keyframes, grows them into submaps, and sends those."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import torch

from cogs_agent.keyframes import Keyframe
from cogs_agent.submap import Submap
from cogs_core import poses
from cogs_core.lens import Lens
from cogs_core.mapping.view import View
from cogs_core.settings import Settings
from cogs_core.wire.codecs import encode_color, encode_depth
from cogs_core.wire.messages import KeyframeMessage, Message


class Mapper:
    """Tracking appends to `waiting`; another thread may call `work`."""

    def __init__(
        self, lens: Lens, settings: Settings, device: torch.device, send: Callable[[Message], None]
    ) -> None:
        self.waiting: deque[Keyframe] = deque()
        self._lens, self._settings, self._device, self._send = lens, settings, device, send
        self._submap: Submap | None = None
        self._closing = False

    def close_soon(self) -> None:
        """Have `work` close the open submap, full or not."""
        self._closing = True

    def work(self) -> bool:
        """Do the most urgent small job, and tell whether there was one.

        Optimisation comes last, so a slow robot skips it and loses nothing else.
        """
        if self.waiting:
            self._take(self.waiting.popleft())
            return True
        if self._submap and self._submap.optimise():
            return True
        if self._closing or (
            self._submap and len(self._submap) == self._settings.submaps.keyframes
        ):
            self._closing = False
            self._close_submap()
        return False

    def _close_submap(self) -> None:
        if self._submap is not None:
            self._send(self._submap.message())
            self._submap = None

    def _take(self, keyframe: Keyframe) -> None:
        segment, snapshot = keyframe.segment, keyframe.snapshot
        frame = snapshot.shutter.steady(snapshot.frame, self._lens.pinhole)
        pose = snapshot.segment_from_camera
        submap = keyframe.number // self._settings.submaps.keyframes
        self._send(
            KeyframeMessage(
                segment=segment,
                number=keyframe.number,
                submap=submap,
                frame=snapshot.frame_number,
                stamp=frame.stamp,
                segment_from_camera=poses.to_tum(pose).tolist(),
                grounding=snapshot.grounding,
                lens=replace(self._lens, readout=snapshot.shutter.readout),
                color=encode_color(frame.color),
                depth=encode_depth(frame.depth),
            )
        )
        if self._submap is None or (self._submap.segment, self._submap.number) != (segment, submap):
            self._close_submap()
            self._submap = Submap(segment, submap, self._settings, self._device)
        self._submap.add_keyframe(keyframe.number, View.of(frame, self._lens, self._device), pose)
