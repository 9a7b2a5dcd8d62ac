"""Writing rows with their checksums, and finding those that are damaged."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from cogs_core.database import is_corruption
from cogs_core.errors import InputError

_ITEMS = {
    "segments": "the name of a segment",
    "keyframes": "the record",
    "images": "the images",
    "gaussians": "the Gaussians",
    "frames": "the pose of a frame",
    "descriptors": "the place descriptor",
    "constraints": "a constraint",
    "placements": "the pose",
    "receipts": "the receipt of a message",
    "progress": "the refinement progress",
    "notes": "a note",
    "depths": "the median depth of a keyframe",
    "verdicts": "the verdict on a loop",
}
# The keys of rows that others imply, but that a salvaged file may lack.
_MISSING = {
    "images": "SELECT id FROM keyframes EXCEPT SELECT keyframe FROM images",
    "gaussians": "SELECT segment, number FROM keyframes JOIN progress ON keyframe = id "
    "EXCEPT SELECT segment, keyframe FROM gaussians",
    "placements": "SELECT keyframe FROM progress EXCEPT SELECT keyframe FROM placements",
}
TABLES = tuple(_ITEMS)
FILE_STRUCTURE = "the structure of the file"


class DamagedStoreError(InputError):
    def __init__(self, path: Path, item: str) -> None:
        super().__init__(
            f"{path} is damaged, in {item}. Check the disk. Then restore a backup, or repair the "
            f"map with `cogs refine {path.parent}` or by starting its server."
        )


class DamagedRow(NamedTuple):
    table: str
    rowid: int | None  # None if it is missing
    item: str  # its name for the user


def checksum(values: Sequence[object]) -> int:
    """SQLite turns 1.0 into 1 and -0.0 into 0 as it sees fit, so numbers are normalised."""
    normal = [float(each) + 0.0 if isinstance(each, int | float) else each for each in values]
    return zlib.crc32(msgspec.msgpack.encode(normal))


def is_intact(values: Sequence[object]) -> bool:
    return values[-1] == checksum(values[:-1])


def insert(
    db: sqlite3.Connection, table: str, added: Sequence[Sequence[object]], on_conflict: str
) -> None:
    if added:
        marks = ", ".join("?" * (len(added[0]) + 1))
        query = f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})"
        db.executemany(query, [(*row, checksum(row)) for row in added])


def damaged_rows(db: sqlite3.Connection) -> list[DamagedRow]:
    corrupt = [
        DamagedRow(table, rowid, describe(db, table, row))
        for table in TABLES
        for rowid, *row in db.execute(f"SELECT rowid, * FROM {table}")
        if not is_intact(row)
    ]
    return corrupt + [
        DamagedRow(table, None, describe(db, table, key))
        for table, query in _MISSING.items()
        for key in db.execute(query)
    ]


@contextmanager
def naming_corruption(path: Path) -> Iterator[None]:
    """Report damage to SQLite's own pages like damage to a row."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if is_corruption(error):
            raise DamagedStoreError(path, FILE_STRUCTURE) from None
        raise


def describe(db: sqlite3.Connection, table: str, values: Sequence[Any]) -> str:
    """Name a row for the user, as far as its key can still be read."""
    condition, key = "k.id = ?", values[:1]
    if table == "gaussians":
        condition, key = "(segment, k.number) = (?, ?)", values[:2]
    elif table not in ("keyframes", "images", "descriptors", "placements", "progress"):
        return _ITEMS[table]
    query = "SELECT robot, k.frame FROM keyframes k JOIN segments s ON s.id = segment WHERE "
    with suppress(sqlite3.DatabaseError):
        if found := db.execute(query + condition, key).fetchone():
            return f"{_ITEMS[table]} of {found[0]}'s keyframe at frame {found[1]}"
    return f"{_ITEMS[table]} of a keyframe"
