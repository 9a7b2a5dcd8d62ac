"""Pairing colour and depth messages by their stamps."""

from collections import deque
from collections.abc import Iterator

from cogs_core.frame import MAX_DEPTH_OFFSET
from cogs_core.ros.images import Message, stamp_of

_SIMULTANEOUS = 0.002  # seconds
_SKEW = 1.0  # seconds by which one stream may run ahead of the other
_KEPT = 30  # messages of one stream that wait for the other


class Pairer:
    """Gives each colour image the nearest depth image, as soon as no nearer one can come."""

    def __init__(self, tolerance: float = MAX_DEPTH_OFFSET) -> None:
        self._tolerance = tolerance
        self.unpaired = 0  # colour images that were dropped for lack of depth
        self._colors: deque[Message] = deque(maxlen=_KEPT)
        self._depths: deque[Message] = deque(maxlen=_KEPT)
        self._last = [0.0, 0.0]  # stamps of colour and depth
        self._used: Message | None = None  # the depth image of the last pair

    def add(self, message: Message, is_depth: bool) -> list[tuple[Message, Message]]:
        """Return the (colour, depth) pairs that a message completes."""
        stream, other = (self._depths, self._colors) if is_depth else (self._colors, self._depths)
        before, self._last[is_depth] = self._last[is_depth], stamp_of(message)
        if stamp_of(message) < before:  # a clock was reset
            stream.clear()
            while other and stamp_of(other[0]) > stamp_of(message) + _SKEW:
                other.popleft()
        elif stamp_of(message) == before and self._depths and self._depths[0] is self._used:
            self._depths.popleft()  # with repeated stamps, pair in order of arrival
        stream.append(message)
        return list(self._pairs())

    def finish(self) -> list[tuple[Message, Message]]:
        """Return the pairs that were waiting for a nearer depth image."""
        return list(self._pairs(more_may_come=False))

    def _pairs(self, more_may_come: bool = True) -> Iterator[tuple[Message, Message]]:
        while self._colors and self._depths:
            stamp = stamp_of(self._colors[0])
            if more_may_come and stamp_of(self._depths[-1]) < stamp - _SIMULTANEOUS:
                return
            color = self._colors.popleft()
            offsets = [abs(stamp_of(depth) - stamp) for depth in self._depths]
            if min(offsets) <= self._tolerance:
                for _ in range(offsets.index(min(offsets))):
                    self._depths.popleft()
                self._used = self._depths[0]
                yield color, self._used
            else:
                self.unpaired += 1
