"""Getting messages across a poor link: in small chunks, acknowledged and resent.

A message is cut into cells that fit a datagram, and a chunk is a run of cells. The reliability of
DDS is not used, since its repairs swamp a slow link.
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
_SENDERS, _REMEMBERED = 1024, 256  # that the receiver knows, and past messages or chunks of each
_REORDERING = 0.05  # seconds by which a chunk may be overtaken without being lost


class Chunk(NamedTuple):
    serial: int  # counts all that a sender sends, repeats too
    message: int
    position: int  # of its first cell
    total: int  # cells in the message
    data: bytes


HEARTBEAT = Chunk(2**32 - 1, 2**32 - 1, 0, 0, b"")  # asks only for an answer


class _Flight(NamedTuple):
    message: int
    cells: range
    sent_at: float


class Sender:
    """Sends what `fetch` returns, and keeps each message until the other side has settled it."""

    def __init__(self, fetch: Callable[[], bytes | None]) -> None:
        self._fetch, self._pacing = fetch, Pacing()
        self._admitted = self._serial = 0
        self._unsettled: dict[int, bytes] = {}
        self._unconfirmed: dict[int, int] = {}  # cells, by message
        self._queue: deque[tuple[int, range]] = deque()
        self._flights: dict[int, _Flight] = {}  # by serial, oldest first
        self._recalled = LRUCache[int, float](_REMEMBERED)  # when those taken for lost were sent
        self._flying, self._answered_up_to = 0, 0.0  # cells, and a time of sending

    @property
    def is_idle(self) -> bool:
        return not self._unsettled

    def due(self, now: float) -> list[Chunk]:
        """Return the chunks to send at a time in seconds."""
        self._recall_lost(now)
        chunks = []
        while self._flying < self._pacing.window and (self._queue or self._admit()):
            message, cells = self._queue.popleft()
            if (data := self._unsettled.get(message)) is None:
                continue
            cells, rest = cells[: self._pacing.run], cells[self._pacing.run :]
            if rest:
                self._queue.appendleft((message, rest))
            self._serial = (self._serial + 1) % HEARTBEAT.serial
            self._flights[self._serial] = _Flight(message, cells, now)
            self._flying += len(cells)
            part = data[cells.start * CELL : cells.stop * CELL]
            chunks.append(Chunk(self._serial, message, cells.start, _cells_in(data), part))
        return chunks

    def acknowledge(self, serial: int, message: int, settled: bool, now: float) -> bytes | None:
        """Note an answer. Return the message if it has just been settled: stored or refused."""
        if flight := self._flights.pop(serial, None):
            self._flying -= len(flight.cells)
            self._answered_up_to = max(self._answered_up_to, flight.sent_at)
            self._pacing.note_answer(len(flight.cells), now - flight.sent_at)
        elif serial in self._recalled:
            self._pacing.note_delay(now - self._recalled.pop(serial))
        if message not in self._unsettled:
            return None
        if settled:
            del self._unconfirmed[message]
            return self._unsettled.pop(message)
        self._unconfirmed[message] -= len(flight.cells) if flight else 0
        if self._unconfirmed[message] <= 0:
            self._enqueue(message)  # the receiver restarted, and lost the first chunks
        return None

    def _recall_lost(self, now: float) -> None:
        """Queue again what later chunks have overtaken, and what has had no answer for too long."""
        overtaken, overdue = self._answered_up_to - _REORDERING, now - self._pacing.timeout
        lost = list(
            takewhile(lambda s: self._flights[s].sent_at < max(overtaken, overdue), self._flights)
        )
        if lost and self._answered_up_to < self._flights[lost[0]].sent_at:
            self._pacing.note_silence()
        for serial in reversed(lost):
            message, cells, self._recalled[serial] = self._flights.pop(serial)
            self._flying -= len(cells)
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
    """Puts chunks together, in bounded memory. What it has to forget is sent again."""

    def __init__(self) -> None:
        self._partial = LRUCache[tuple[Hashable, int, int], dict[int, bytes]](_HELD_CELLS, len)
        self._stored = LRUCache[Hashable, deque[int]](_SENDERS)

    def take(self, sender: Hashable, chunk: Chunk, store: Callable[[bytes], None]) -> bool:
        """Hand a whole message to `store`, and tell whether it is stored. If that raises, no."""
        _, message, position, total, data = chunk
        if not (0 < _cells_in(data) <= min(MAX_RUN, total - position) and total <= MAX_CELLS):
            raise InputError(
                "A message is malformed, or over 64 MiB. Lower the camera's resolution, and "
                "install the same release on robots and server."
            )
        stored, key = (
            self._stored.setdefault(sender, deque(maxlen=_REMEMBERED)),
            (sender, message, total),
        )
        if message in stored:
            return True
        cells = self._partial.pop(key, {})
        cells |= {position + i: data[i * CELL : (i + 1) * CELL] for i in range(_cells_in(data))}
        self._partial[key] = cells
        if len(cells) < total:
            return False
        store(b"".join(cells[index] for index in range(total)))
        stored.append(message)
        del self._partial[key]
        return True


def _cells_in(data: bytes) -> int:
    return -(-len(data) // CELL)
