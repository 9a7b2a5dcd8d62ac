"""How much a robot may have on its way, and in how large pieces.

A radio loses packets without being congested, so the window yields to delay and only to heavy loss.
"""

import math

MAX_RUN = 16  # cells in one chunk
MIN_WINDOW, MAX_WINDOW = 8, 1024  # cells
_QUEUE = 0.15  # seconds that chunks may spend waiting in the network
_GROWTH, _RETREAT, _LOSS_RETREAT = 0.5, 0.3, 0.35  # cells of window for each cell
_LEAST_PATIENCE, _PATIENCE_IN_SILENCE = 0.5, 4.0  # seconds


class Pacing:
    def __init__(self) -> None:
        self.window = float(2 * MIN_WINDOW)
        self.timeout = 2 * _LEAST_PATIENCE  # after which a chunk without an answer counts as lost
        self._run, self._quickest = float(MAX_RUN), math.inf

    @property
    def run(self) -> int:
        """Cells for the next chunk. One lost packet costs a whole chunk, so loss shortens them."""
        return max(int(min(self._run, self.window / 4)), 1)

    def note_answer(self, cells: int, round_trip: float) -> None:
        # With the least window there is no queue of ours, so the way itself has changed.
        is_new_way = self.window == MIN_WINDOW
        self._quickest = round_trip if is_new_way else min(self._quickest, round_trip)
        self._resize(cells * (_GROWTH if round_trip < self._quickest + _QUEUE else -_RETREAT))
        self._run = min(self._run + 0.03 * self._run**0.5, MAX_RUN)
        self.note_delay(round_trip)

    def note_delay(self, round_trip: float) -> None:
        self.timeout = _LEAST_PATIENCE + 2 * round_trip

    def note_loss(self, cells: int) -> None:
        self._resize(-_LOSS_RETREAT * cells)
        self._run = max(0.7 * self._run, 1)

    def note_silence(self) -> None:
        self.timeout = max(min(2 * self.timeout, _PATIENCE_IN_SILENCE), self.timeout)

    def _resize(self, change: float) -> None:
        self.window = min(max(self.window + change, MIN_WINDOW), MAX_WINDOW)
