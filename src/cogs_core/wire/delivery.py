"""Getting messages across a poor link: in small chunks, acknowledged and resent."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from cogs_core.errors import InputError

CHUNK_BYTES = 16 << 10
MAX_CHUNKS = 1 << 14  # in a message, which makes 256 MiB
WINDOW = 16  # chunks on their way at a time
_LEAST_PATIENCE, _MOST_PATIENCE = 1.0, 8.0  # seconds before a chunk is sent again


class Chunk(NamedTuple):
    message: int
    position: int
    total: int  # chunks in the message
    data: bytes


class Sender:
    """Empties an outbox, and keeps each message until the other side has stored it."""

    def __init__(self, outbox: deque[bytes]) -> None:
        self._outbox, self._admitted = outbox, 0
        self._unstored: dict[int, bytes] = {}
        self._unconfirmed: dict[int, set[int]] = {}  # positions, by message
        self._queue: deque[tuple[int, int]] = deque()
        self._sent_at: dict[tuple[int, int], float] = {}
        self._patience = _LEAST_PATIENCE

    @property
    def backlog(self) -> int:
        """Bytes that are not yet stored."""
        return sum(map(len, [*self._outbox, *self._unstored.values()]))

    @property
    def is_idle(self) -> bool:
        return not (self._outbox or self._unstored)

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
                data, start = self._unstored[message], position * CHUNK_BYTES
                chunks.append(Chunk(*key, _chunks_in(data), data[start : start + CHUNK_BYTES]))
                self._sent_at[key] = now
        return chunks

    def acknowledge(self, message: int, position: int, stored: bool, now: float) -> None:
        if (sent := self._sent_at.pop((message, position), None)) is not None:
            self._patience = min(_LEAST_PATIENCE + 3 * (now - sent), _MOST_PATIENCE)
        if message not in self._unstored:
            return
        self._unconfirmed[message].discard(position)
        if stored:
            del self._unstored[message], self._unconfirmed[message]
            self._sent_at = {key: at for key, at in self._sent_at.items() if key[0] != message}
        elif not self._unconfirmed[message]:
            self._enqueue(message)  # the receiver restarted, and lost the first chunks

    def _admit(self) -> bool:
        if not self._outbox:
            return False
        # Never in neither place, as another thread may be asking for the backlog.
        self._unstored[self._admitted] = self._outbox[0]
        self._outbox.popleft()
        self._enqueue(self._admitted)
        self._admitted += 1
        return True

    def _enqueue(self, message: int) -> None:
        positions = range(_chunks_in(self._unstored[message]))
        self._unconfirmed[message] = set(positions)
        self._queue.extend((message, position) for position in positions)


class Receiver:
    """Puts chunks together, and hands each whole message to `store` once."""

    def __init__(self, store: Callable[[bytes], None]) -> None:
        self._store = store
        self._partial: defaultdict[tuple[str, int, int], dict[int, bytes]] = defaultdict(dict)
        self._stored: defaultdict[str, set[int]] = defaultdict(set)

    def take(self, sender: str, chunk: Chunk) -> bool:
        """Tell whether the chunk's message is now stored. If `store` raises, it is not."""
        if not chunk.position < chunk.total <= MAX_CHUNKS or len(chunk.data) > CHUNK_BYTES:
            raise InputError("A chunk is malformed. Install the same release on robots and server.")
        if chunk.message in self._stored[sender]:
            return True
        key = sender, chunk.message, chunk.total
        parts = self._partial[key]
        parts[chunk.position] = chunk.data
        if len(parts) < chunk.total:
            return False
        self._store(b"".join(parts[position] for position in range(chunk.total)))
        self._stored[sender].add(chunk.message)
        del self._partial[key]
        return True


def _chunks_in(data: bytes) -> int:
    return -(-len(data) // CHUNK_BYTES)
