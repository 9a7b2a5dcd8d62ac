"""Bringing a store of an earlier format up to date. Nothing else knows those formats."""

import io
import json
import logging
import sqlite3
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
from PIL import Image

from cogs_core.arrays import Array
from cogs_core.database import Schema, format_of, migrating
from cogs_core.errors import InputError
from cogs_core.gaussians import COLUMNS
from cogs_server.map.levelling import level_odom_from_world
from cogs_server.map.store import rows
from cogs_server.map.store.checksums import TABLES, checksum, insert

log = logging.getLogger(__name__)

FORMAT = 3
SCHEMA = Schema(
    "map",
    b"COGS",
    [files(__package__).joinpath(f"format-{n + 1}.sql").read_text() for n in range(FORMAT)],
)
_LARGEST = 1e6  # no number of a Gaussian, an exposure or a pose comes near it
_CUT_OFF = bytes(4 * COLUMNS)  # SQLite reads what is cut off the end of a file as zeros
_RIGID = 0.01  # how far a stored rotation may be from orthonormal


class _Format1Report(msgspec.Struct):
    frames: dict[str, int]
    bytes_sent: dict[str, int]
    bytes_by_kind: dict[str, dict[str, int]] = {}
    sources: dict[str, str] = {}
    selection: dict[str, Any] = {}
    holdout: int | None = None


def migrate(db: sqlite3.Connection, folder: Path) -> None:
    """Migrate in one transaction. `folder` is the result that the store belongs to."""
    if format_of(db) == FORMAT:
        return
    with migrating(db, SCHEMA):
        _add_checksums(db)
        _import_report(db, folder / "report.json")
        _replace_origin_note(db)


def _add_checksums(db: sqlite3.Connection) -> None:
    """Rows that are plainly damaged get none, so that they are found like any later damage."""
    for table in TABLES:
        query = f"UPDATE {table} SET checksum = ? WHERE rowid = ?"
        for (rowid,) in db.execute(f"SELECT rowid FROM {table}").fetchall():
            *values, _ = db.execute(f"SELECT * FROM {table} WHERE rowid = ?", [rowid]).fetchone()
            if _is_plausible(table, values):
                db.execute(query, [checksum(values), rowid])


def _is_plausible(table: str, row: Sequence[Any]) -> bool:
    try:
        match table:
            case "keyframes":
                return _is_rigid(rows.keyframe_of(row, "", "").segment_from_camera)
            case "images":
                Image.open(io.BytesIO(row[2])).verify()  # a PNG has checksums of its own
                color = np.frombuffer(row[1], np.uint8)
                return cv2.imdecode(color, cv2.IMREAD_REDUCED_GRAYSCALE_8) is not None
            case "gaussians":
                gaussians = np.frombuffer(row[4], "<f4").reshape(-1, COLUMNS)
                numbers = np.append(gaussians, np.frombuffer(row[3], "<f4"))
                return bool((abs(numbers) < _LARGEST).all()) and _CUT_OFF not in row[4]
            case "frames":
                return row[3] is None or _is_rigid(rows.matrix(row[4]))
            case "descriptors":
                return _CUT_OFF not in row[2]
            case "constraints":
                information = rows.matrix(row[4], 6)
                return _is_rigid(rows.matrix(row[3])) and bool(np.isfinite(information).all())
            case "placements":
                return _is_rigid(rows.matrix(row[2])) and _is_rigid(rows.matrix(row[3]))
            case "notes":
                json.loads(row[1])
    except (ValueError, TypeError, OSError, SyntaxError, InputError, cv2.error):
        return False
    return True


def _is_rigid(pose: Array) -> bool:
    return bool(
        (abs(pose) < _LARGEST).all()
        and abs(pose[3] - [0, 0, 0, 1]).max() < _RIGID
        and abs(pose[:3, :3].T @ pose[:3, :3] - np.eye(3)).max() < _RIGID
    )


def _import_report(db: sqlite3.Connection, path: Path) -> None:
    """Format 1 kept the bytes that were sent, and the recordings, in its report alone."""
    query = "SELECT EXISTS (SELECT 1 FROM keyframes) AND NOT EXISTS (SELECT 1 FROM receipts)"
    if not (db.execute(query).fetchone()[0] and path.exists()):
        return
    try:
        old = msgspec.json.decode(path.read_bytes(), type=_Format1Report)
    except msgspec.DecodeError:
        log.warning("%s is damaged, so the map no longer names its recordings.", path)
        return
    by_kind = {robot: {"all": size} for robot, size in old.bytes_sent.items()} | old.bytes_by_kind
    receipts = [(f"{r}/{k}", r, k, n) for r, kinds in by_kind.items() for k, n in kinds.items()]
    insert(db, "receipts", receipts, "IGNORE")
    shared = {"selection": old.selection, "holdout": old.holdout}
    recordings = {
        r: shared | {"source": s, "frames": old.frames[r]} for r, s in old.sources.items()
    }
    insert(db, "notes", [("recordings", json.dumps(recordings))], "IGNORE")


def _replace_origin_note(db: sqlite3.Connection) -> None:
    """Format 2 named the keyframe whose odometry frame was `map`. Store that frame's pose."""
    query = "SELECT subject, note FROM notes WHERE checksum IS NOT NULL"
    notes = {subject: json.loads(note) for subject, note in db.execute(query)}
    if "origin" not in notes:
        return
    db.execute("DELETE FROM notes WHERE subject = 'origin'")
    largest = db.execute(
        "SELECT component FROM placements p JOIN keyframes k ON k.id = p.keyframe "
        "LEFT JOIN frames f ON (f.segment, f.keyframe) = (k.segment, k.number) GROUP BY component "
        "ORDER BY count(DISTINCT k.id) DESC, count(f.number) DESC, min(k.id)"
    ).fetchone()
    placed = db.execute(
        "SELECT k.*, refined FROM keyframes k JOIN placements p ON p.keyframe = k.id "
        "WHERE component = ? AND k.checksum IS NOT NULL AND p.checksum IS NOT NULL",
        (notes.get("numbered origins") or largest or [0])[:1],
    ).fetchall()
    if any(row[0] == notes["origin"] for row in placed):
        keyframes = [rows.keyframe_of(row[:-2], "", "") for row in placed]
        refined = np.array([rows.matrix(row[-1]) for row in placed])
        pose = level_odom_from_world(keyframes, refined, notes["origin"])
        insert(db, "notes", [("map from world", json.dumps(pose.tolist()))], "IGNORE")
