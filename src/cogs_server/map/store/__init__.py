"""The SQLite file that is the map. The scripts beside this file describe its tables."""

import json
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.database import open_database
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.gaussians import COLUMNS, Gaussians
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import EXPOSURE_SIZE
from cogs_core.wire.image_codecs import decode_color, decode_depth
from cogs_core.wire.messages import (
    FramesMessage,
    KeyframeMessage,
    Message,
    RefutationMessage,
    SubmapMessage,
    digest_of,
)
from cogs_server.map.records import Constraint, Keyframe, PoseEstimate
from cogs_server.map.store import rows
from cogs_server.map.store.rows import Row, blob, matrix

FORMAT = 2
_REFUTATIONS = "refutations"
_TIMEOUT = 600  # seconds; another process may be committing, or copying, a large map
_FORMATS = [files(__package__).joinpath(f"format-{n + 1}.sql").read_text() for n in range(FORMAT)]


class Block(NamedTuple):
    """One keyframe's part of the map."""

    gaussians: Gaussians
    exposure: Float32


class StoredFrame(NamedTuple):
    number: int
    stamp: float
    keyframe: int  # its number in the segment
    keyframe_from_camera: Pose


class FrameState(NamedTuple):
    robot: str
    stamp: float
    segment: int
    is_tracked: bool
    component: int | None  # None if it is lost, or its keyframe has not been placed yet


class Receipt(NamedTuple):
    digest: str
    robot: str
    kind: str
    size: int  # bytes


class Store:
    """Threads may share one. Opened to `write`, it is created, or migrated, if need be."""

    def __init__(self, path: Path, write: bool = False) -> None:
        self._lock = threading.RLock()
        self._keyframes: dict[int, Keyframe] = {}  # they never change, so each is read once
        try:
            self._db = open_database(path, "map", b"COGS", _FORMATS, write, _TIMEOUT)
        except sqlite3.Error as error:
            remedy = "Check the file and the disk." if write else "Name a result of `cogs run`."
            raise InputError(f"Cannot open {path}: {error}. {remedy}") from None

    def close(self) -> None:
        self._db.close()

    def copy_to(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Store all that is written inside, or none of it."""
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def add(self, message: Message, data: bytes) -> bool:
        """Keep a robot's message, which came as `data`, and tell whether it was new."""
        kind = str(message.__struct_config__.tag)
        receipt = Receipt(digest_of(data), message.segment.robot, kind, len(data))
        with self.transaction():
            if self.holds(receipt.digest):
                return False
            key = message.segment.robot, message.segment.session, message.segment.number
            self._insert("segments", [(None, *key)])
            query = "SELECT id FROM segments WHERE (robot, session, number) = (?, ?, ?)"
            ((segment,),) = self._select(query, *key)
            match message:
                case KeyframeMessage():
                    self._insert("keyframes", [rows.keyframe_row(segment, message)])
                    self._insert("frames", rows.frame_rows(segment, [rows.own_frame(message)]))
                case SubmapMessage():
                    self._insert("gaussians", rows.submap_rows(segment, message))
                case FramesMessage():
                    self._insert("frames", rows.frame_rows(segment, message.frames))
                case RefutationMessage():
                    known = self.note(_REFUTATIONS) or []
                    self.set_note(_REFUTATIONS, [*known, (segment, key[0], message.reason)])
            self.add_receipts([receipt])
        return True

    def forget(self, robot: str) -> None:
        """Remove all that a robot sent. None of it may have been merged."""
        with self.transaction():
            for table in "keyframes", "gaussians", "frames":
                own = "segment IN (SELECT id FROM segments WHERE robot = ?)"
                self._db.execute(f"DELETE FROM {table} WHERE {own}", [robot])
            for table in "segments", "receipts":
                self._db.execute(f"DELETE FROM {table} WHERE robot = ?", [robot])
            self._keyframes = {}

    def refutations(self) -> dict[int, tuple[str, str]]:
        """Return the robot and its reason for each segment whose calibration it has refuted."""
        return {segment: (robot, why) for segment, robot, why in self.note(_REFUTATIONS) or []}

    def holds(self, digest: str) -> bool:
        return bool(self._select("SELECT 1 FROM receipts WHERE digest = ?", digest))

    def add_receipts(self, receipts: Sequence[Receipt]) -> None:
        self._insert("receipts", receipts)

    def traffic(self) -> dict[str, Counter[str]]:
        """Return the bytes that each robot sent, by kind of message."""
        sent = defaultdict[str, Counter[str]](Counter)
        query = "SELECT robot, kind, sum(bytes) FROM receipts GROUP BY robot, kind"
        for robot, kind, size in self._select(query):
            sent[robot][kind] = size
        return dict(sent)

    def keyframes(self) -> dict[int, Keyframe]:
        with self._lock:
            found = self._select(
                "SELECT k.id, robot, session, segment, k.number, submap, frame, stamp, "
                "segment_from_camera, lens, grounding "
                "FROM keyframes k JOIN segments s ON s.id = segment WHERE k.id > ? ORDER BY k.id",
                next(reversed(self._keyframes), 0),
            )
            self._keyframes |= {row[0]: rows.keyframe_of(row) for row in found}
            return self._keyframes.copy()

    def images(self, keyframe: int) -> Frame:
        query = "SELECT stamp, color, depth FROM keyframes WHERE id = ?"
        ((stamp, color, depth),) = self._select(query, keyframe)
        return Frame(stamp, decode_color(color), decode_depth(depth))

    def tracked_frames(self, segment: int) -> list[StoredFrame]:
        found = self._select(
            "SELECT number, stamp, keyframe, keyframe_from_camera FROM frames "
            "WHERE segment = ? AND keyframe IS NOT NULL ORDER BY number",
            segment,
        )
        return [StoredFrame(number, stamp, key, matrix(pose)) for number, stamp, key, pose in found]

    def frame_states(self) -> list[FrameState]:
        """Return every frame that an agent has reported, each robot's in the order taken."""
        found = self._select(
            "SELECT robot, f.stamp, f.segment, f.keyframe IS NOT NULL, component "
            "FROM frames f JOIN (SELECT *, min(id) OVER (PARTITION BY session) AS start "
            "  FROM segments) s ON s.id = f.segment "
            "LEFT JOIN keyframes k ON (k.segment, k.number) = (f.segment, f.keyframe) "
            "LEFT JOIN placements p ON p.keyframe = k.id ORDER BY robot, start, f.number"
        )
        return [FrameState(*row) for row in found]

    def frame_counts(self) -> list[tuple[str, int, int]]:
        """Return each robot with the number of frames that it took, and that it tracked."""
        return self._select(
            "SELECT robot, sum(taken), sum(tracked) FROM ("
            "  SELECT robot, max(f.number) + 1 AS taken, count(keyframe) AS tracked"
            "  FROM frames f JOIN segments s ON s.id = segment GROUP BY robot, session"
            ") GROUP BY robot"
        )

    def fused_into(self) -> dict[int, int | None]:
        """For each keyframe whose Gaussians have come, the component that they were fitted into."""
        query = "SELECT id, fused_into FROM keyframes k JOIN gaussians g"
        return dict(self._select(f"{query} ON (g.segment, keyframe) = (k.segment, number)"))

    def block(self, keyframe: Keyframe) -> Block:
        query = "SELECT gaussians, exposure FROM gaussians WHERE segment = ? AND keyframe = ?"
        (row,) = self._select(query, keyframe.segment, keyframe.number)
        gaussians, exposure = (np.frombuffer(each, "<f4").copy() for each in row)
        return Block(gaussians.reshape(-1, COLUMNS), exposure)

    def add_empty_blocks(self, keyframes: Iterable[Keyframe]) -> None:
        neutral = blob(np.zeros(EXPOSURE_SIZE), "<f4")
        self._insert("gaussians", [(k.segment, k.number, None, neutral, b"") for k in keyframes])

    def set_block(self, keyframe: Keyframe, component: int | None, block: Block) -> None:
        blobs = blob(block.exposure, "<f4"), blob(block.gaussians, "<f4")
        self._db.execute(
            "UPDATE gaussians SET (fused_into, exposure, gaussians) = (?, ?, ?) "
            "WHERE (segment, keyframe) = (?, ?)",
            [component, *blobs, keyframe.segment, keyframe.number],
        )

    def descriptors(self, model: str) -> dict[int, Float32]:
        query = "SELECT keyframe, descriptor FROM descriptors WHERE model = ?"
        return {key: np.frombuffer(each, "<f4") for key, each in self._select(query, model)}

    def add_descriptors(self, model: str, descriptors: dict[int, Float32]) -> None:
        self._insert("descriptors", [(k, model, blob(d, "<f4")) for k, d in descriptors.items()])

    def constraints(self, kind: str) -> list[Constraint]:
        found = self._select("SELECT * FROM constraints WHERE kind = ? ORDER BY rowid", kind)
        return [Constraint(*row[:3], matrix(row[3]), matrix(row[4], 6)) for row in found]  # type: ignore[call-arg]

    def add_constraints(self, constraints: Iterable[Constraint]) -> None:
        added = [
            (c.kind, c.source, c.target, blob(c.target_from_source), blob(c.information))
            for c in constraints
        ]
        self._insert("constraints", added, "REPLACE")

    def estimates(self) -> dict[int, PoseEstimate]:
        found = self._select("SELECT * FROM placements")
        return {row[0]: PoseEstimate(row[1], matrix(row[2]), matrix(row[3])) for row in found}

    def set_estimates(self, estimates: dict[int, PoseEstimate]) -> None:
        placed = [(k, p.component, blob(p.solved), blob(p.refined)) for k, p in estimates.items()]
        self._insert("placements", placed, "REPLACE")

    def progress(self) -> dict[int, float]:
        """For each keyframe in the map, the share of its refinement that is done."""
        return dict(self._select("SELECT * FROM progress"))

    def set_progress(self, progress: dict[int, float]) -> None:
        self._insert("progress", list(progress.items()), "REPLACE")

    def note(self, subject: str) -> Any:
        if self._select("PRAGMA user_version") == [(1,)]:  # opened to read, and has no notes
            return None
        found = self._select("SELECT note FROM notes WHERE subject = ?", subject)
        return json.loads(found[0][0]) if found else None

    def set_note(self, subject: str, note: object) -> None:
        if note != self.note(subject):  # each write waits for the disk
            self._insert("notes", [(subject, json.dumps(note))], "REPLACE")

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._lock:  # or it would see what another thread may yet roll back
            return self._db.execute(query, values).fetchall()

    def _insert(self, table: str, added: Sequence[Row], on_conflict: str = "IGNORE") -> None:
        if added:
            marks = ", ".join("?" * len(added[0]))
            with self._lock:
                self._db.executemany(
                    f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})", added
                )
