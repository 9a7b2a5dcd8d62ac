"""Rebuilding an SQLite file whose pages or indexes are damaged, from the rows that can be read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from cogs_core.database import (
    Schema,
    connect,
    format_of,
    is_corruption,
    migrating,
    tolerating_damage,
)

_MAX_SKIP = 1 << 32  # row ids


def salvage(db: sqlite3.Connection, schema: Schema) -> None:
    """Rebuild it in its own format, in one transaction. Rows are copied unchecked."""
    with tolerating_damage(db), closing(connect(None)) as rebuilt:
        with migrating(rebuilt, schema._replace(formats=schema.formats[: format_of(db)])):
            query = (
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            )
            for (table,) in rebuilt.execute(query).fetchall():
                for _, *row in _readable_rows(db, table):
                    marks = ", ".join("?" * len(row))
                    with suppress(sqlite3.IntegrityError):
                        rebuilt.execute(f"REPLACE INTO {table} VALUES ({marks})", row)
        rebuilt.backup(db)


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[Any]:
    """Scan up to the first damaged page, and from there seek each row by its id."""
    last, skip, clauses = 0, 0, ""
    while skip < _MAX_SKIP:
        try:
            found = None
            for found in db.execute(f"SELECT rowid, * FROM {table} {clauses}"):
                yield found
                # A damaged id may be out of order.
                last, skip = (found[0], 0) if found[0] > last else (last, skip + 1)
            if not (clauses and found):
                return
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            skip += bool(clauses) + skip // 100
        clauses = f"WHERE rowid > {last + skip} ORDER BY rowid LIMIT 1"
