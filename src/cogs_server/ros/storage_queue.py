"""Storing the robots' messages in a thread of its own, so that reception waits for no disk."""

import sqlite3
import threading
from collections.abc import Callable
from typing import NamedTuple

from cogs_core.errors import InputError
from cogs_core.wire.delivery import Chunk, Reassembler
from cogs_server.ros.map_session import MapSession

MAX_WAITING, MAX_WAITING_BYTES = 1024, 64 << 20  # beyond either, robots must send again
_IDLE = 0.2  # seconds after which `work` returns with nothing done


class Outcome(NamedTuple):
    """The fields of an acknowledgement."""

    stored: bool = False
    refusal: str = ""
    lacks: str = ""


class Arrival(NamedTuple):
    robot: str
    session: str
    last_stored: str  # digest of the last message that a server took from the robot
    chunk: Chunk
    acknowledge: Callable[[Outcome], None]  # called from either thread

    @property
    def sender(self) -> tuple[str, str]:
        return self.robot, self.session


class StorageQueue:
    """A chunk that completes a message is acknowledged once that is stored, and others at once."""

    def __init__(
        self, map_session: MapSession, note_disk_fault: Callable[[Exception], None]
    ) -> None:
        self._map_session, self._note_disk_fault = map_session, note_disk_fault
        self._reassembler, self._changed = Reassembler(), threading.Condition()
        # By sender and message, oldest first: the last chunk, and the data if it is to be stored.
        self._waiting: dict[tuple[tuple[str, str], int], tuple[Arrival, bytes]] = {}

    def take(self, arrival: Arrival) -> None:
        try:
            with self._changed:
                is_partial = self._add(arrival)
        except InputError as error:
            arrival.acknowledge(Outcome(refusal=str(error)))
        else:
            if is_partial:
                arrival.acknowledge(Outcome())

    def work(self) -> None:
        """Store and acknowledge the oldest message. After a disk fault its robot sends it again."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, _IDLE):
                return
            key, (arrival, data) = next(iter(self._waiting.items()))
        outcome = self._store(arrival, data)
        with self._changed:
            latest, _ = self._waiting.pop(key)
            if data and outcome and outcome.stored:
                self._reassembler.mark_stored(arrival.sender, arrival.chunk)
        if outcome:
            latest.acknowledge(outcome)

    def _add(self, arrival: Arrival) -> bool:
        """Tell whether the chunk's message still lacks others."""
        sender, chunk = arrival.sender, arrival.chunk
        if (key := (sender, chunk.message)) in self._waiting:
            self._waiting[key] = arrival, self._waiting[key][1]
            return False
        # Heartbeats and repeats are queued too, since only the store knows `lacks`.
        is_new = chunk.total and not self._reassembler.is_stored(sender, chunk)
        if (data := self._reassembler.add(sender, chunk) if is_new else b"") is None:
            return True
        size = sum(len(each) for _, each in self._waiting.values())
        if len(self._waiting) < MAX_WAITING and size + len(data) <= MAX_WAITING_BYTES:
            self._waiting[key] = arrival, data
            self._changed.notify()
        return False

    def _store(self, arrival: Arrival, data: bytes) -> Outcome | None:
        lacks = ""
        try:
            if arrival.last_stored and not self._map_session.holds(arrival.last_stored):
                lacks = arrival.last_stored
            if data:
                self._map_session.receive(data, arrival.robot)
        except InputError as error:
            return Outcome(refusal=str(error), lacks=lacks)
        except sqlite3.Error as error:
            self._note_disk_fault(error)
            return None
        return Outcome(stored=arrival.chunk.total > 0, lacks=lacks)
