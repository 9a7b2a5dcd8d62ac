"""Opening the SQLite files that must outlast a crash: the server's store and a robot's outbox."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from cogs_core.errors import InputError


class Schema(NamedTuple):
    kind: str  # what users call the file
    tag: bytes  # four letters, its `application_id`
    formats: Sequence[str]  # the script that makes each format out of the one before


def connect(path: Path | None, create: bool = False, timeout: float = 0) -> sqlite3.Connection:
    """Connect to a file or, without one, to a temporary database that ends with the connection.

    It waits `timeout` seconds for another process that has locked the file.
    """
    uri = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}" if path else ""
    # From Python 3.12, threads that share a cached statement get each other's rows.
    db = sqlite3.connect(
        uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False,
        cached_statements=0,
    )  # fmt: skip
    db.text_factory = lambda text: text.decode(errors="replace")  # checksums find damaged text
    return db


def open_database(path: Path, schema: Schema, create: bool, timeout: float) -> sqlite3.Connection:
    """Open a file of any format up to the latest. One that is created is empty until migrated."""
    db = connect(path, create, timeout)
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        with tolerating_damage(db):
            db.execute("PRAGMA synchronous=EXTRA")  # a commit then survives a loss of power
            application, version, tables = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        if application != int.from_bytes(schema.tag) and (tables or not create):
            raise InputError(f"{path} is not a Co-GS {schema.kind}. Name another file or folder.")
        if version > (latest := len(schema.formats)):
            raise InputError(f"{path} has format {version}, and this is {latest}. Upgrade Co-GS.")
        on_failure.pop_all()
    return db


@contextmanager
def tolerating_damage(db: sqlite3.Connection) -> Iterator[None]:
    """Otherwise SQLite refuses the whole of a file that has lost its last pages."""
    db.execute("PRAGMA writable_schema=ON")
    try:
        yield
    finally:
        db.execute("PRAGMA writable_schema=RESET")


def is_corruption(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF == sqlite3.SQLITE_CORRUPT or code == sqlite3.SQLITE_IOERR_SHORT_READ


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def migrating(db: sqlite3.Connection, schema: Schema) -> Iterator[None]:
    """Bring the tables to the latest format, in one transaction with whatever the block does."""
    with db:
        if scripts := schema.formats[format_of(db) :]:
            db.executescript(
                f"BEGIN IMMEDIATE; {''.join(scripts)} PRAGMA user_version={len(schema.formats)};"
                f"PRAGMA application_id={int.from_bytes(schema.tag)};"
            )
        yield
