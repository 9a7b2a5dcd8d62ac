"""Getting messages across a poor link: in small chunks, acknowledged and resent."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from cachetools import LRUCache

from cogs_core.errors import InputError

CHUNK_BYTES = 16 << 10
MAX_CHUNKS = 1 << 12  # in a message, which makes 64 MiB
WINDOW = 16  # chunks on their way at a time
_SENDERS = 1024  # that the receiver remembers
_HELD_CHUNKS = 8 * MAX_CHUNKS  # of unfinished messages, from all senders together
_LEAST_PATIENCE, _MOST_PATIENCE = 1.0, 8.0  # seconds before a chunk is sent again


class Chunk(NamedTuple):
    message: int
    position: int
    total: int  # chunks in the message
    data: bytes


GREETING = Chunk(2**32 - 1, 0, 0, b"")  # asks only for an answer


class Sender:
    """Sends what `fetch` returns, and keeps each message until the other side has settled it."""

    def __init__(self, fetch: Callable[[], bytes | None]) -> None:
        self._fetch, self._admitted = fetch, 0
        self._unsettled: dict[int, bytes] = {}
        self._unconfirmed: dict[int, set[int]] = {}  # positions, by message
        self._queue: deque[tuple[int, int]] = deque()
        self._sent_at: dict[tuple[int, int], float] = {}
        self._patience = _LEAST_PATIENCE

    @property
    def is_idle(self) -> bool:
        return not self._unsettled

    def due(self, now: float) -> list[Chunk]:
        """Return the chunks to send at a time in seconds."""
        late = [key for key, sent in self._sent_at.items() if now - sent > self._patience]
        if late:
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
        for key in reversed(late):
            del self._sent_at[key]
            self._queue.appendleft(key)
        chunks = []
        while len(self._sent_at) < WINDOW and (self._queue or self._admit()):
            message, position = key = self._queue.popleft()
            if position in self._unconfirmed.get(message, ()):
                data, start = self._unsettled[message], position * CHUNK_BYTES
                chunks.append(Chunk(*key, _chunks_in(data), data[start : start + CHUNK_BYTES]))
                self._sent_at[key] = now
        return chunks

    def acknowledge(self, message: int, position: int, settled: bool, now: float) -> bytes | None:
        """Note an answer. Return the message if it has just been settled: stored or refused."""
        if (sent := self._sent_at.pop((message, position), None)) is not None:
            self._patience = min(_LEAST_PATIENCE + 3 * (now - sent), _MOST_PATIENCE)
        if message not in self._unsettled:
            return None
        self._unconfirmed[message].discard(position)
        if settled:
            del self._unconfirmed[message]
            self._sent_at = {key: at for key, at in self._sent_at.items() if key[0] != message}
            return self._unsettled.pop(message)
        if not self._unconfirmed[message]:
            self._enqueue(message)  # the receiver restarted, and lost the first chunks
        return None

    def _admit(self) -> bool:
        if (data := self._fetch()) is None:
            return False
        self._unsettled[self._admitted] = data
        self._enqueue(self._admitted)
        self._admitted += 1
        return True

    def _enqueue(self, message: int) -> None:
        positions = range(_chunks_in(self._unsettled[message]))
        self._unconfirmed[message] = set(positions)
        self._queue.extend((message, position) for position in positions)


class Receiver:
    """Puts chunks together, in bounded memory. What it has to forget is sent again."""

    def __init__(self) -> None:
        self._partial = LRUCache[tuple[Hashable, int, int], dict[int, bytes]](_HELD_CHUNKS, len)
        self._stored = LRUCache[Hashable, deque[int]](_SENDERS)

    def take(self, sender: Hashable, chunk: Chunk, store: Callable[[bytes], None]) -> bool:
        """Hand a whole message to `store`, and tell whether it is stored. If that raises, no."""
        if not chunk.position < chunk.total <= MAX_CHUNKS or len(chunk.data) > CHUNK_BYTES:
            raise InputError(
                "A message is malformed, or over 64 MiB. Lower the camera's resolution, and "
                "install the same release on robots and server."
            )
        stored = self._stored.setdefault(sender, deque(maxlen=16 * WINDOW))
        if chunk.message in stored:
            return True
        key = sender, chunk.message, chunk.total
        parts = self._partial.pop(key, {})
        parts[chunk.position] = chunk.data
        if len(parts) < chunk.total:
            self._partial[key] = parts
            return False
        store(b"".join(parts[position] for position in range(chunk.total)))
        stored.append(chunk.message)
        return True


def _chunks_in(data: bytes) -> int:
    return -(-len(data) // CHUNK_BYTES)
