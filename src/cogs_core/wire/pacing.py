"""Congestion control: the send window, the chunk size and the retransmission timeout.

A radio loses packets without being congested, so only delay or heavy loss shrinks the window.
"""

import math

MAX_RUN = 16  # cells in one chunk
MIN_WINDOW, MAX_WINDOW = 8, 1024  # cells
_MAX_QUEUE_DELAY = 0.15  # seconds that chunks may spend waiting in the network
# Change of the window, in cells, for each cell that is on time, delayed or lost.
_GROWTH, _DELAY_BACKOFF, _LOSS_BACKOFF = 0.5, 0.3, 0.35
_MIN_TIMEOUT, _MAX_DOUBLED_TIMEOUT = 0.5, 4.0  # seconds


class Pacing:
    def __init__(self) -> None:
        self.window = float(2 * MIN_WINDOW)
        self.timeout = 2 * _MIN_TIMEOUT  # after which an unacknowledged chunk counts as lost
        self._run, self._base_rtt = float(MAX_RUN), math.inf

    @property
    def run(self) -> int:
        """Cells for the next chunk. One lost packet costs a whole chunk, so loss shortens them."""
        return max(int(min(self._run, self.window / 4)), 1)

    def note_ack(self, cells: int, round_trip: float) -> None:
        # The smallest window builds no queue, so this round trip is the route's own.
        is_unloaded = self.window == MIN_WINDOW
        self._base_rtt = round_trip if is_unloaded else min(self._base_rtt, round_trip)
        on_time = round_trip < self._base_rtt + _MAX_QUEUE_DELAY
        self._resize(cells * (_GROWTH if on_time else -_DELAY_BACKOFF))
        self._run = min(self._run + 0.03 * self._run**0.5, MAX_RUN)
        self.note_delay(round_trip)

    def note_delay(self, round_trip: float) -> None:
        self.timeout = _MIN_TIMEOUT + 2 * round_trip

    def note_loss(self, cells: int) -> None:
        self._resize(-_LOSS_BACKOFF * cells)
        self._run = max(0.7 * self._run, 1)

    def note_timeout(self) -> None:
        self.timeout = max(min(2 * self.timeout, _MAX_DOUBLED_TIMEOUT), self.timeout)

    def _resize(self, change: float) -> None:
        self.window = min(max(self.window + change, MIN_WINDOW), MAX_WINDOW)
