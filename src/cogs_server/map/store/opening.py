"""Opening, copying and checking a store's file, whatever its format."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cogs_core.database import connect, format_of, is_corruption, open_database, tolerating_damage
from cogs_core.errors import InputError
from cogs_core.salvage import salvage
from cogs_server.map.store.checksums import FILE_STRUCTURE, DamagedStoreError, naming_corruption
from cogs_server.map.store.migrations import FORMAT, SCHEMA, migrate

_TIMEOUT = 600  # seconds; another process may be committing, or copying, a large map
_UNREADABLE = "Restore a backup, or have the robots send the map again (docs/faults.md)."


def open_to_read(path: Path) -> sqlite3.Connection:
    """A store of an earlier format is migrated in a temporary copy."""
    with _explaining(path), ExitStack() as on_failure:
        db = on_failure.enter_context(closing(_open(path)))
        with naming_corruption(path):
            if format_of(db) < FORMAT:
                if not has_sound_structure(path):
                    raise DamagedStoreError(path, FILE_STRUCTURE)
                with closing(db) as original:
                    db = on_failure.enter_context(closing(connect(None)))
                    original.backup(db)
                migrate(db, path.parent)
        on_failure.pop_all()
    return db


def open_to_write(path: Path) -> sqlite3.Connection:
    with _explaining(path, "Check the file and the disk."), ExitStack() as on_failure:
        db = on_failure.enter_context(closing(_open(path, create=True)))
        with naming_corruption(path):
            migrate(db, path.parent)
        on_failure.pop_all()
    return db


def require_store(path: Path) -> None:
    """Raise unless the file is a store, damaged or not."""
    with _explaining(path):
        _open(path).close()


def copy_store(path: Path, target: Path) -> None:
    """Copy a store as it is, in its own format and with any damage."""
    with (
        closing(_open(path)) as db,
        closing(connect(target, create=True)) as copy,
        tolerating_damage(db),
    ):
        db.backup(copy)


def has_sound_structure(path: Path) -> bool:
    """Tell whether SQLite's own pages and indexes are whole, which no row's checksum shows."""
    with _explaining(path), closing(_open(path, create=True)) as db:
        try:
            if path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0]:
                return False
            return db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        except sqlite3.DatabaseError as error:
            if is_corruption(error):
                return False
            raise


def salvage_store(path: Path) -> None:
    with _explaining(path, _UNREADABLE), closing(_open(path)) as db:
        salvage(db, SCHEMA)


def _open(path: Path, create: bool = False) -> sqlite3.Connection:
    """SQLite rolls back what a killed writer had begun."""
    return open_database(path, SCHEMA, create, _TIMEOUT)


@contextmanager
def _explaining(path: Path, remedy: str = "Name a result of `cogs run`.") -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:  # SQLite's message quoted a damaged schema
        raise InputError(f"Cannot open {path}: its schema is damaged. {_UNREADABLE}") from None
    except sqlite3.Error as error:
        remedy = _UNREADABLE if is_corruption(error) else remedy
        raise InputError(f"Cannot open {path}: {error}. {remedy}") from None
