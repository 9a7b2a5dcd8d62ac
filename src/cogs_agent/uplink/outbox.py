"""A robot's messages on its disk, until a server has stored them and for as long as room allows."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cogs_core.database import Schema, is_corruption, migrating, open_database
from cogs_core.errors import InputError
from cogs_core.salvage import salvage
from cogs_core.wire.messages import decode, digest_of

_FORMATS = [
    """
    CREATE TABLE maps (  -- the stores that took messages; the last is the present one
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        taken INTEGER NOT NULL DEFAULT 0,
        last_digest TEXT NOT NULL DEFAULT ''
    );
    INSERT INTO maps DEFAULT VALUES;
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        digest TEXT NOT NULL UNIQUE,
        bytes INTEGER NOT NULL,
        map INTEGER REFERENCES maps  -- NULL until a server has stored it
    );
    CREATE INDEX by_map ON messages (map, id);
    CREATE TABLE contents (
        message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
        data BLOB NOT NULL  -- as on the wire
    );
    """
]
_SCHEMA = Schema("outbox", b"COGO", _FORMATS)
# The lock keeps a second agent out.
_SET_UP = """
    PRAGMA foreign_keys=ON; PRAGMA secure_delete=OFF; PRAGMA journal_mode=PERSIST;
    PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT
"""
_JOURNAL = 1 << 20  # bytes
_IN_MEMORY = 64_000_000  # bytes that may wait there while the disk takes none
_RESUME_BELOW = 0.9  # of the limit


class LostMessages(NamedTuple):
    """What a store took from this robot, and how much of that the robot still has."""

    taken: int  # messages
    kept: int

    def __str__(self) -> str:
        gone = f"; the oldest {self.taken - self.kept} are gone" if self.kept < self.taken else ""
        return f"{self.kept} of the {self.taken} messages are still on this robot{gone}"


class Outbox:
    """An unsent message is dropped only if it is damaged. Writers must stop while it `is_full`."""

    def __init__(self, path: Path, limit: int) -> None:
        self.path, self.limit = path, limit  # bytes
        self.is_full, self.disk_fault = False, ""
        self.damaged: list[str] = []  # names of what was found damaged, for the user
        self._unwritten: dict[str, bytes] = {}
        self._handed_out: set[str] = set()  # of the unwritten ones
        self._cursor, self.last_stored = 0, ""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds camera images
        try:
            self._db = open_database(path, _SCHEMA, create=True, timeout=1)
            self._salvaging(self._set_up)
        except sqlite3.Error as error:
            remedy = "Check the disk, or move the file away."
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                remedy = "An agent of this name is running. Give each its own `robot`."
            raise InputError(f"Cannot use {path}: {error}. {remedy}") from None

    def close(self) -> None:
        self._db.close()

    @property
    def backlog(self) -> int:
        """Bytes that no server has stored."""
        return self._unsent + self.unwritten

    @property
    def unwritten(self) -> int:
        """Those of them that are not on the disk either."""
        return sum(map(len, list(self._unwritten.values())))

    def put(self, data: bytes) -> None:
        query, digest = "SELECT 1 FROM messages WHERE digest = ?", digest_of(data)
        if not self._db.execute(query, [digest]).fetchone():
            self._unwritten[digest] = data

    def write(self) -> None:
        """Commit what was put. While the disk refuses it, it is sent from memory."""
        if self._unwritten:
            try:
                self._salvaging(self._write_all)
                self.disk_fault = ""
            except sqlite3.Error as error:
                self.disk_fault = str(error)
                with suppress(sqlite3.Error):  # make room for the next attempt
                    self._evict(self.unwritten)
        fill = max(self.backlog / self.limit, self.unwritten / _IN_MEMORY)
        self.is_full = fill >= (_RESUME_BELOW if self.is_full else 1)

    def fetch(self) -> bytes | None:
        """Return the oldest unsent message that has not been fetched since the start."""
        if (written := self._salvaging(self._fetch_written)) is not None:
            return written
        for digest, data in self._unwritten.items():
            if digest not in self._handed_out:
                self._handed_out.add(digest)
                return data
        return None

    def confirm(self, data: bytes) -> None:
        """Note that the server has stored a message."""
        self.last_stored = digest = digest_of(data)
        self._handed_out.discard(digest)
        query = "SELECT 1 FROM messages WHERE digest = ? AND map IS NULL"
        if self._db.execute(query, [digest]).fetchone():
            self._unsent -= len(data)
        elif self._unwritten.pop(digest, None) is None:
            return
        # If the disk refuses the note, the message is merely sent once more after a restart.
        with suppress(sqlite3.Error), self._db:
            self._db.execute("BEGIN")
            present = "(SELECT max(id) FROM maps)"
            self._db.execute(f"UPDATE messages SET map = {present} WHERE digest = ?", [digest])
            self._db.execute(
                f"UPDATE maps SET taken = taken + 1, last_digest = ? WHERE id = {present}", [digest]
            )

    def note_loss(self) -> LostMessages:
        """Note that the server lacks what was confirmed, and tell what can be recovered."""
        query = "SELECT id, taken FROM maps ORDER BY id DESC"
        loss, self.last_stored = self._loss(*self._db.execute(query).fetchone()), ""
        with suppress(sqlite3.Error):
            self._db.execute("INSERT INTO maps DEFAULT VALUES")
        return loss

    def resend(self) -> LostMessages | None:
        """Make what is left of the latest lost store's messages unsent again, if there is any."""
        found = self._db.execute(
            "SELECT id, taken FROM maps WHERE id < (SELECT max(id) FROM maps) "
            "AND EXISTS (SELECT 1 FROM messages WHERE map = maps.id) ORDER BY id DESC"
        ).fetchone()
        if not found:
            return None
        loss = self._loss(*found)
        self._db.execute("UPDATE messages SET map = NULL WHERE map = ?", found[:1])
        self._cursor = 0
        self._measure()
        return loss

    def _set_up(self) -> None:
        with migrating(self._db, _SCHEMA):
            pass  # its scripts are all that an outbox needs
        self._db.executescript(_SET_UP)
        # Even deleting needs a journal, so its room is taken before the disk can fill up.
        with suppress(OSError), Path(f"{self.path}-journal").open("ab") as journal:
            journal.write(bytes(max(_JOURNAL - journal.tell(), 0)))
        # The contents are too large to check here. Each is checked when it is fetched.
        if self._db.execute("PRAGMA integrity_check(messages)").fetchall() != [("ok",)]:
            self._salvage()
        self._measure()
        query = "SELECT last_digest FROM maps ORDER BY id DESC"
        (self.last_stored,) = self._db.execute(query).fetchone()

    def _salvaging[T](self, work: Callable[[], T]) -> T:
        """If the work meets a damaged page, rebuild the file and repeat it."""
        try:
            return work()
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
        self._salvage()
        return work()

    def _salvage(self) -> None:
        salvage(self._db, _SCHEMA)
        self._db.execute("DELETE FROM contents WHERE message NOT IN (SELECT id FROM messages)")
        self.damaged.append("the structure of the file")
        self._measure()

    def _fetch_written(self) -> bytes | None:
        query = (
            "SELECT id, digest, ifnull(CAST(data AS BLOB), x'') FROM messages "
            "LEFT JOIN contents ON message = id WHERE map IS NULL AND id > ? ORDER BY id LIMIT 1"
        )
        while found := self._db.execute(query, [self._cursor]).fetchone():
            self._cursor, digest, data = found
            if digest_of(data) == digest:
                return bytes(data)
            self._drop_damaged(self._cursor, data)
        return None

    def _drop_damaged(self, key: int, data: bytes) -> None:
        """The server would refuse it for ever or, worse, map it."""
        try:
            self.damaged.append(f"{decode(data).__struct_config__.tag} message {key}")
        except InputError:
            self.damaged.append(f"message {key}")
        with suppress(sqlite3.Error):  # then it is found again at the next start
            self._db.execute("DELETE FROM messages WHERE id = ?", [key])
            self._measure()

    def _loss(self, map_id: int, taken: int) -> LostMessages:
        query = "SELECT count(*) FROM messages WHERE map = ?"
        return LostMessages(taken, self._db.execute(query, [map_id]).fetchone()[0])

    def _measure(self) -> None:
        query = "SELECT total(bytes), total(bytes) FILTER (WHERE map IS NULL) FROM messages"
        self._held, self._unsent = map(int, self._db.execute(query).fetchone())

    def _write_all(self) -> None:
        size = self.unwritten
        self._evict(self._held + size - self.limit)
        with self._db:
            self._db.execute("BEGIN")
            for digest, data in self._unwritten.items():
                query = "INSERT INTO messages (digest, bytes) VALUES (?, ?)"
                key = self._db.execute(query, [digest, len(data)]).lastrowid
                self._db.execute("INSERT INTO contents VALUES (?, ?)", [key, data])
        self._held, self._unsent = self._held + size, self._unsent + size
        self._unwritten, self._handed_out = {}, set()

    def _evict(self, size: int) -> None:
        """Free this many bytes, if it can, of the oldest messages that a server has stored."""
        query = "SELECT id, bytes FROM messages WHERE map IS NOT NULL ORDER BY map, id LIMIT 1"
        while size > 0 and (oldest := self._db.execute(query).fetchone()):
            self._db.execute("DELETE FROM messages WHERE id = ?", oldest[:1])
            size, self._held = size - oldest[1], self._held - oldest[1]
