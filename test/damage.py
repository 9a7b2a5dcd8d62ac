"""Damaging SQLite files as a failing disk would."""

import sqlite3
from contextlib import closing


def flip_bit(path, table, column, where, byte=3):
    """Flip bit 6 of a byte of a blob. In the last byte of a float, it is the exponent's highest."""
    with closing(sqlite3.connect(path)) as db:
        (rowid,) = db.execute(f"SELECT rowid FROM {table} WHERE {where}").fetchone()
        with db.blobopen(table, column, rowid) as blob:
            blob[byte] ^= 0x40


def cut_blob(path, table, column, where):
    with closing(sqlite3.connect(path)) as db, db:
        shorter = f"substr({column}, 1, length({column}) - 100)"
        assert db.execute(f"UPDATE {table} SET {column} = {shorter} WHERE {where}").rowcount == 1


def cut_file(path, size):
    path.write_bytes(path.read_bytes()[:-size])


def erase_root_page(path, table_or_index):
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = db.execute(query, [table_or_index]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
