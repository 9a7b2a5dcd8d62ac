"""Opening the SQLite files that must outlast a crash: the server's store and a robot's outbox."""

import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from cogs_core.errors import InputError


def open_database(
    path: Path, kind: str, tag: bytes, formats: Sequence[str], write: bool, timeout: float
) -> sqlite3.Connection:
    """Open a file of some `kind`, which its four-letter `tag` marks.

    `formats` holds the script that makes each format out of the one before. To `write` is to
    create the file or to bring it up to date, in one transaction. It waits `timeout` seconds
    for another process that has locked the file.
    """
    uri = f"{path.absolute().as_uri()}?mode={'rwc' if write else 'rw'}"
    # From Python 3.12, threads that share a cached statement get each other's rows.
    db = sqlite3.connect(
        uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False,
        cached_statements=0,
    )  # fmt: skip
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        db.execute("PRAGMA synchronous=EXTRA")  # a commit then survives a loss of power
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != int.from_bytes(tag) and (tables or not write):
            raise InputError(f"{path} is not a Co-GS {kind}. Name another file or folder.")
        if version > len(formats):
            raise InputError(
                f"{path} has format {version}, and this is {len(formats)}. Upgrade Co-GS."
            )
        if write and version < len(formats):
            db.executescript(
                f"BEGIN IMMEDIATE; {''.join(formats[version:])} PRAGMA user_version={len(formats)};"
                f"PRAGMA application_id={int.from_bytes(tag)}; COMMIT;"
            )
        on_failure.pop_all()
    return db
