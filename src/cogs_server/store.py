"""The SQLite file that is the map. `schema.sql` describes its tables."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from cogs_core import poses
from cogs_core.arrays import Array, Float32
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.gaussians import COLUMNS, Gaussians
from cogs_core.lens import Lens
from cogs_core.poses import Pose
from cogs_core.wire.codecs import decode_color, decode_depth, decode_gaussians
from cogs_core.wire.messages import (
    FramesMessage,
    Grounding,
    KeyframeMessage,
    Located,
    Message,
    SegmentId,
    SubmapMessage,
)
from cogs_server.model import Constraint, Keyframe, Placement

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"COGS")

Row = tuple[object, ...]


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


class Store:
    def __init__(self, path: Path, create: bool = False) -> None:
        self._writing = threading.Lock()
        new = create and not path.exists()
        try:
            uri = f"{path.absolute().as_uri()}?mode={'rwc' if new else 'rw'}"
            # From Python 3.12, threads that share a cached statement get each other's rows.
            self._db = sqlite3.connect(
                uri, uri=True, isolation_level=None, check_same_thread=False, cached_statements=0
            )
            if new:
                schema = files("cogs_server").joinpath("schema.sql").read_text()
                stamp = f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={FORMAT};"
                self._db.executescript(f"BEGIN; {stamp} {schema} COMMIT;")
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, version = self._db.execute(query).fetchone()
        except sqlite3.Error as error:
            raise InputError(f"Cannot open {path}: {error}. Name a result of `cogs run`.") from None
        if application != _APPLICATION_ID:
            raise InputError(f"{path} is not a Co-GS map. Name a result of `cogs run`.")
        if version != FORMAT:
            raise InputError(f"{path} has format {version}, and this is {FORMAT}. Upgrade Co-GS.")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Store all that is written inside, or none of it."""
        with self._writing, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def add(self, message: Message) -> None:
        """Keep a robot's message. One that is already here changes nothing."""
        with self.transaction():
            segment = self._segment_id(message.segment)
            match message:
                case KeyframeMessage():
                    self._insert("keyframes", [_keyframe_row(segment, message)])
                case SubmapMessage():
                    self._insert("gaussians", _submap_rows(segment, message))
                case FramesMessage():
                    self._insert("frames", _frame_rows(segment, message))

    def keyframes(self) -> dict[int, Keyframe]:
        rows = self._db.execute(
            "SELECT k.id, robot, session, segment, k.number, submap, frame, stamp, "
            "segment_from_camera, lens, grounding "
            "FROM keyframes k JOIN segments s ON s.id = segment ORDER BY k.id"
        ).fetchall()
        return {row[0]: _keyframe(row) for row in rows}

    def images(self, keyframe: int) -> Frame:
        query = "SELECT stamp, color, depth FROM keyframes WHERE id = ?"
        stamp, color, depth = self._db.execute(query, [keyframe]).fetchone()
        return Frame(stamp, decode_color(color), decode_depth(depth))

    def tracked_frames(self, segment: int) -> list[StoredFrame]:
        rows = self._db.execute(
            "SELECT number, stamp, keyframe, keyframe_from_camera FROM frames "
            "WHERE segment = ? AND keyframe IS NOT NULL ORDER BY number",
            [segment],
        )
        return [StoredFrame(*row[:3], _matrix(row[3])) for row in rows]  # type: ignore[call-arg]

    def frame_states(self) -> list[FrameState]:
        """Return every frame that an agent has reported, each robot's in order of time."""
        rows = self._db.execute(
            "SELECT robot, f.stamp, f.segment, f.keyframe IS NOT NULL, component "
            "FROM frames f JOIN segments s ON s.id = f.segment "
            "LEFT JOIN keyframes k ON (k.segment, k.number) = (f.segment, f.keyframe) "
            "LEFT JOIN placements p ON p.keyframe = k.id ORDER BY robot, f.stamp"
        )
        return [FrameState(*row) for row in rows]

    def frame_counts(self) -> list[tuple[str, int, int]]:
        """Return each robot with the number of frames that it took, and that it tracked."""
        return self._db.execute(
            "SELECT robot, sum(taken), sum(tracked) FROM ("
            "  SELECT robot, max(f.number) + 1 AS taken, count(keyframe) AS tracked"
            "  FROM frames f JOIN segments s ON s.id = segment GROUP BY robot, session"
            ") GROUP BY robot"
        ).fetchall()

    def fused_into(self) -> dict[int, int | None]:
        """For each keyframe whose Gaussians have come, the component that they were fitted into."""
        query = "SELECT id, fused_into FROM keyframes k JOIN gaussians g"
        return dict(self._db.execute(f"{query} ON (g.segment, keyframe) = (k.segment, number)"))

    def block(self, keyframe: Keyframe) -> Block:
        query = "SELECT gaussians, exposure FROM gaussians WHERE segment = ? AND keyframe = ?"
        row = self._db.execute(query, [keyframe.segment, keyframe.number]).fetchone()
        gaussians, exposure = (np.frombuffer(blob, "<f4").copy() for blob in row)
        return Block(gaussians.reshape(-1, COLUMNS), exposure)

    def set_block(self, keyframe: Keyframe, component: int, block: Block) -> None:
        blobs = _blob(block.exposure, "<f4"), _blob(block.gaussians, "<f4")
        row = keyframe.segment, keyframe.number, component, *blobs
        self._insert("gaussians", [row], "REPLACE")

    def descriptors(self, model: str) -> dict[int, Float32]:
        query = "SELECT keyframe, descriptor FROM descriptors WHERE model = ?"
        return {key: np.frombuffer(blob, "<f4") for key, blob in self._db.execute(query, [model])}

    def add_descriptors(self, model: str, descriptors: dict[int, Float32]) -> None:
        rows = [(key, model, _blob(each, "<f4")) for key, each in descriptors.items()]
        self._insert("descriptors", rows)

    def constraints(self, kind: str) -> list[Constraint]:
        rows = self._db.execute("SELECT * FROM constraints WHERE kind = ? ORDER BY rowid", [kind])
        return [Constraint(*row[:3], _matrix(row[3]), _matrix(row[4], 6)) for row in rows]  # type: ignore[call-arg]

    def add_constraints(self, constraints: Iterable[Constraint]) -> None:
        rows = [
            (c.kind, c.source, c.target, _blob(c.target_from_source), _blob(c.information))
            for c in constraints
        ]
        self._insert("constraints", rows, "REPLACE")

    def placements(self) -> dict[int, Placement]:
        rows = self._db.execute("SELECT * FROM placements")
        return {row[0]: Placement(row[1], _matrix(row[2]), _matrix(row[3])) for row in rows}

    def set_placements(self, placements: dict[int, Placement]) -> None:
        rows = [
            (key, p.component, _blob(p.solved), _blob(p.refined)) for key, p in placements.items()
        ]
        self._insert("placements", rows, "REPLACE")

    def _segment_id(self, segment: SegmentId) -> int:
        key = segment.robot, segment.session, segment.number
        self._insert("segments", [(None, *key)])
        query = "SELECT id FROM segments WHERE (robot, session, number) = (?, ?, ?)"
        return int(self._db.execute(query, key).fetchone()[0])

    def _insert(self, table: str, rows: Sequence[Row], on_conflict: str = "IGNORE") -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self._db.executemany(f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})", rows)


def _keyframe_row(segment: int, message: KeyframeMessage) -> Row:
    pose = _blob(poses.from_tum(np.array(message.segment_from_camera)))
    texts = (msgspec.json.encode(each).decode() for each in (message.lens, message.grounding))
    numbers = message.number, message.submap, message.frame
    return None, segment, *numbers, message.stamp, pose, *texts, message.color, message.depth


def _keyframe(row: Any) -> Keyframe:
    *fields, pose, lens, grounding = row
    fields += _matrix(pose), _lens(lens), msgspec.json.decode(grounding, type=Grounding)
    return Keyframe(*fields)


@lru_cache
def _lens(text: str) -> Lens:
    """Keyframes share their lens, and so its tables."""
    return msgspec.json.decode(text, type=Lens)


def _submap_rows(segment: int, message: SubmapMessage) -> list[Row]:
    return [
        (
            segment,
            part.keyframe,
            None,
            _blob(part.exposure, "<f4"),
            _blob(decode_gaussians(part.gaussians), "<f4"),
        )
        for part in message.parts
    ]


def _frame_rows(segment: int, message: FramesMessage) -> list[Row]:
    def place(located: Located | None) -> Row:
        if located is None:
            return None, None
        return located.keyframe, _blob(poses.from_tum(np.array(located.keyframe_from_camera)))

    return [(segment, frame.number, frame.stamp, *place(frame.located)) for frame in message.frames]


def _blob(values: ArrayLike, dtype: str = "<f8") -> bytes:
    return np.asarray(values, dtype).tobytes()


def _matrix(blob: bytes, side: int = 4) -> Array:
    return np.frombuffer(blob, "<f8").reshape(side, side).copy()
