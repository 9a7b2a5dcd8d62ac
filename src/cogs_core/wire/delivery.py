"""Reliable delivery over a lossy link: small chunks, acknowledged and retransmitted.

A message is cut into cells that fit a datagram, and a chunk is a run of cells. The reliability of
DDS is not used, since its retransmissions saturate a slow link.
"""

from collections import deque
from collections.abc import Callable, Hashable
from itertools import takewhile
from typing import NamedTuple

from cachetools import LRUCache

from cogs_core.errors import InputError
from cogs_core.wire.pacing import MAX_RUN, Pacing

CELL = 1024  # bytes
MAX_CELLS = 1 << 16  # in a message, which makes 64 MiB
_HELD_CELLS = 8 * MAX_CELLS  # of unfinished messages, from all senders together
_SENDERS = 1024  # that the receiver keeps track of
_HISTORY = 256  # stored messages, or lost chunks, that are remembered for each sender
_REORDERING = 0.05  # seconds by which a chunk may be overtaken without being lost


class Chunk(NamedTuple):
    serial: int  # sequence number; a retransmission gets a new one
    message: int
    position: int  # of its first cell
    total: int  # cells in the message
    data: bytes


HEARTBEAT = Chunk(2**32 - 1, 2**32 - 1, 0, 0, b"")  # asks only for an acknowledgement


class _InFlight(NamedTuple):
    message: int
    cells: range
    sent_at: float


class Sender:
    """Sends what `fetch` returns, and keeps each message until it is settled: stored or refused."""

    def __init__(self, fetch: Callable[[], bytes | None]) -> None:
        self._fetch, self._pacing = fetch, Pacing()
        self._admitted = self._serial = 0
        self._unsettled: dict[int, bytes] = {}
        self._unconfirmed: dict[int, int] = {}  # cells, by message
        self._queue: deque[tuple[int, range]] = deque()
        self._in_flight: dict[int, _InFlight] = {}  # by serial, oldest first
        self._lost = LRUCache[int, float](_HISTORY)  # send times of presumed losses, by serial
        self._cells_in_flight = 0
        self._acked_up_to = 0.0  # send time of the newest acknowledged chunk

    @property
    def is_idle(self) -> bool:
        return not self._unsettled

    def due(self, now: float) -> list[Chunk]:
        """Return the chunks to send at a time in seconds."""
        self._requeue_lost(now)
        chunks = []
        while self._cells_in_flight < self._pacing.window and (self._queue or self._admit()):
            message, cells = self._queue.popleft()
            if (data := self._unsettled.get(message)) is None:
                continue
            cells, rest = cells[: self._pacing.run], cells[self._pacing.run :]
            if rest:
                self._queue.appendleft((message, rest))
            self._serial = (self._serial + 1) % HEARTBEAT.serial
            self._in_flight[self._serial] = _InFlight(message, cells, now)
            self._cells_in_flight += len(cells)
            part = data[cells.start * CELL : cells.stop * CELL]
            chunks.append(Chunk(self._serial, message, cells.start, _cells_in(data), part))
        return chunks

    def acknowledge(self, serial: int, message: int, settled: bool, now: float) -> bytes | None:
        """Process an acknowledgement. Return the message if it has just been settled."""
        if flight := self._in_flight.pop(serial, None):
            self._cells_in_flight -= len(flight.cells)
            self._acked_up_to = max(self._acked_up_to, flight.sent_at)
            self._pacing.note_ack(len(flight.cells), now - flight.sent_at)
        elif serial in self._lost:
            self._pacing.note_delay(now - self._lost.pop(serial))
        if message not in self._unsettled:
            return None
        if settled:
            del self._unconfirmed[message]
            return self._unsettled.pop(message)
        self._unconfirmed[message] -= len(flight.cells) if flight else 0
        if self._unconfirmed[message] <= 0:
            self._enqueue(message)  # the receiver restarted, and lost the first chunks
        return None

    def _requeue_lost(self, now: float) -> None:
        """Queue again the chunks that timed out, or that later acknowledged ones overtook."""
        overtaken, overdue = self._acked_up_to - _REORDERING, now - self._pacing.timeout
        lost = list(
            takewhile(
                lambda s: self._in_flight[s].sent_at < max(overtaken, overdue), self._in_flight
            )
        )
        if lost and self._acked_up_to < self._in_flight[lost[0]].sent_at:
            self._pacing.note_timeout()
        for serial in reversed(lost):
            message, cells, self._lost[serial] = self._in_flight.pop(serial)
            self._cells_in_flight -= len(cells)
            self._pacing.note_loss(len(cells))
            self._queue.appendleft((message, cells))

    def _admit(self) -> bool:
        if (data := self._fetch()) is None:
            return False
        self._unsettled[self._admitted] = data
        self._enqueue(self._admitted)
        self._admitted += 1
        return True

    def _enqueue(self, message: int) -> None:
        self._unconfirmed[message] = _cells_in(self._unsettled[message])
        self._queue.append((message, range(self._unconfirmed[message])))


class Reassembler:
    """Reassembles messages in bounded memory. The sender retransmits any that are evicted."""

    def __init__(self) -> None:
        self._partial = LRUCache[tuple[Hashable, int, int], dict[int, bytes]](_HELD_CELLS, len)
        self._stored = LRUCache[Hashable, deque[int]](_SENDERS)

    def take(self, sender: Hashable, chunk: Chunk, store: Callable[[bytes], None]) -> bool:
        """Add a chunk, and tell whether its message is stored.

        A complete message is passed to `store`. If that raises, it does not count as stored.
        """
        if not self.is_stored(sender, chunk):
            if (data := self.add(sender, chunk)) is None:
                return False
            store(data)
            self.mark_stored(sender, chunk)
        return True

    def is_stored(self, sender: Hashable, chunk: Chunk) -> bool:
        return chunk.message in self._stored.get(sender, ())

    def add(self, sender: Hashable, chunk: Chunk) -> bytes | None:
        """Return the chunk's message if it is complete. It is kept until `mark_stored`."""
        _, message, position, total, data = chunk
        if not (0 < _cells_in(data) <= min(MAX_RUN, total - position) and total <= MAX_CELLS):
            raise InputError(
                "A message is malformed, or over 64 MiB. Lower the camera's resolution, and "
                "install the same release on robots and server."
            )
        cells = self._partial.pop((sender, message, total), {})
        cells |= {position + i: data[i * CELL : (i + 1) * CELL] for i in range(_cells_in(data))}
        self._partial[sender, message, total] = cells
        return b"".join(cells[index] for index in range(total)) if len(cells) == total else None

    def mark_stored(self, sender: Hashable, chunk: Chunk) -> None:
        self._stored.setdefault(sender, deque(maxlen=_HISTORY)).append(chunk.message)
        self._partial.pop((sender, chunk.message, chunk.total), None)


def _cells_in(data: bytes) -> int:
    return -(-len(data) // CELL)
