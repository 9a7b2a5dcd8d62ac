"""The SQLite file that is the map. The scripts beside this file describe its tables."""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cogs_core.arrays import Bytes, Float32
from cogs_core.frame import Frame
from cogs_core.gaussians import COLUMNS, Gaussians
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import EXPOSURE_SIZE
from cogs_core.wire.image_codecs import decode_color, decode_depth, encode_color, encode_depth
from cogs_core.wire.messages import (
    FramesMessage,
    KeyframeMessage,
    Message,
    RefutationMessage,
    SubmapMessage,
    digest_of,
)
from cogs_server.map.records import Constraint, Keyframe, PoseEstimate
from cogs_server.map.store import checksums, opening, rows
from cogs_server.map.store.checksums import DamagedRow, DamagedStoreError
from cogs_server.map.store.rows import Row, blob, matrix

_REFUTATIONS = "refutations"
_EXCLUDED = 0  # as `fused_into`: fusion failed. No component has this id.
_NO_GAUSSIANS = blob(np.zeros(EXPOSURE_SIZE), "<f4"), b""  # a neutral exposure, and no rows
# The index has the checksum, which in the table lies behind all of a block's pages.
_BLOCKS = (
    "keyframes k JOIN gaussians g INDEXED BY block_versions "
    "ON (g.segment, keyframe) = (k.segment, number) WHERE fused_into IS NOT ?"
)


class Block(NamedTuple):
    """One keyframe's part of the map."""

    gaussians: Gaussians
    exposure: Float32


class BlockHeader(NamedTuple):
    size: int  # Gaussians
    exposure: Float32


class Verdict(NamedTuple):
    views: int  # keyframes that the loop's two windows had
    is_rejected: bool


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
    """Threads may share one. Rows are checked as they are read, and `map.repair` mends them.

    Opened to read, the file is left unchanged. Opened to `write`, it is created or migrated.
    """

    def __init__(self, path: Path, write: bool = False) -> None:
        self._path, self._lock = path, threading.RLock()
        self._db = opening.open_to_write(path) if write else opening.open_to_read(path)
        self._keyframes: dict[int, Keyframe] = {}  # they never change, so each is read once
        self.repairs: list[str] = []  # since it was opened, as sentences for the user

    def close(self) -> None:
        self._db.close()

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
            self._insert("segments", [(self._next_id("segments"), *key)])
            query = "SELECT id FROM segments WHERE (robot, session, number) = (?, ?, ?)"
            ((segment,),) = self._select(query, *key)
            match message:
                case KeyframeMessage():
                    new = self._next_id("keyframes")
                    self._insert("keyframes", [rows.keyframe_row(new, segment, message)])
                    if self._next_id("keyframes") > new:  # else it had that keyframe already
                        self._insert("images", [(new, message.color, message.depth)])
                    self._insert("frames", rows.frame_rows(segment, [rows.own_frame(message)]))
                case SubmapMessage():
                    self._insert("gaussians", rows.submap_rows(segment, message))
                case FramesMessage():
                    self._insert("frames", rows.frame_rows(segment, message.frames))
                case RefutationMessage():
                    known = self.note(_REFUTATIONS) or []
                    self.set_note(_REFUTATIONS, [*known, (segment, key[0], message.reason)])
            self._insert("receipts", [receipt])
        return True

    def refutations(self) -> dict[int, tuple[str, str]]:
        """Return the robot and its reason for each segment whose calibration it has refuted."""
        return {segment: (robot, why) for segment, robot, why in self.note(_REFUTATIONS) or []}

    def holds(self, digest: str) -> bool:
        return bool(self._select("SELECT 1 FROM receipts WHERE digest = ?", digest))

    def traffic(self) -> dict[str, Counter[str]]:
        """Return the bytes that each robot sent, by kind of message."""
        sent = defaultdict[str, Counter[str]](Counter)
        query = "SELECT robot, kind, sum(bytes) FROM receipts GROUP BY robot, kind"
        for robot, kind, size in self._select(query):
            sent[robot][kind] = size
        return dict(sent)

    def keyframes(self) -> dict[int, Keyframe]:
        with self._lock:
            last = next(reversed(self._keyframes), 0)
            for row in self._verified("keyframes", "WHERE id > ? ORDER BY id", last):
                _, robot, session, _ = self._row("segments", "id = ?", row[1])
                self._keyframes[row[0]] = rows.keyframe_of(row, robot, session)
            return self._keyframes.copy()

    def images(self, keyframe: int) -> Frame:
        stamp = self._row("keyframes", "id = ?", keyframe)[5]
        _, color, depth = self._row("images", "keyframe = ?", keyframe)
        return Frame(stamp, decode_color(color), decode_depth(depth))

    def add_images(self, keyframe: Keyframe, color: Bytes, depth: Float32) -> None:
        """Give RGB [H, W, 3] and metres [H, W] to a keyframe that has lost its own."""
        self._insert("images", [(keyframe.id, encode_color(color), encode_depth(depth))])

    def tracked_frames(self, segment: int) -> list[StoredFrame]:
        found = self._verified("frames", "WHERE segment = ? ORDER BY number", segment)
        return [
            StoredFrame(number, stamp, key, matrix(pose))
            for _, number, stamp, key, pose in found
            if key is not None
        ]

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
        return dict(self._select(f"SELECT id, fused_into FROM {_BLOCKS}", _EXCLUDED))

    def block_versions(self) -> dict[int, int]:
        """For the same keyframes, a number that changes with the block or its component."""
        return dict(self._select(f"SELECT id, g.checksum FROM {_BLOCKS}", _EXCLUDED))

    def block_headers(self) -> dict[int, BlockHeader]:
        """For the same keyframes, what is known of a block without reading its Gaussians."""
        found = self._select(f"SELECT id, length(g.gaussians), exposure FROM {_BLOCKS}", _EXCLUDED)
        return {k: BlockHeader(n // (4 * COLUMNS), np.frombuffer(e, "<f4")) for k, n, e in found}

    def block(self, keyframe: Keyframe) -> Block:
        key = keyframe.segment, keyframe.number
        row = self._row("gaussians", "(segment, keyframe) = (?, ?)", *key)
        exposure, gaussians = (np.frombuffer(each, "<f4").copy() for each in row[3:])
        return Block(gaussians.reshape(-1, COLUMNS), exposure)

    def add_empty_blocks(self, keyframes: Iterable[Keyframe]) -> None:
        self._insert("gaussians", [(k.segment, k.number, None, *_NO_GAUSSIANS) for k in keyframes])

    def set_block(self, keyframe: Keyframe, component: int | None, block: Block) -> None:
        blobs = blob(block.exposure, "<f4"), blob(block.gaussians, "<f4")
        row = keyframe.segment, keyframe.number, component, *blobs
        self._insert("gaussians", [row], "REPLACE")

    def clear_block(self, keyframe: Keyframe) -> None:
        """Drop a keyframe's Gaussians, so that fusion seeds it from its images."""
        row = keyframe.segment, keyframe.number, None, *_NO_GAUSSIANS
        self._insert("gaussians", [row], "REPLACE")

    def exclude_from_fusion(self, keyframe: Keyframe, block: Block) -> None:
        """Keep a block in the file, but out of the map."""
        self.set_block(keyframe, _EXCLUDED, block)

    def descriptors(self, model: str) -> dict[int, Float32]:
        found = self._verified("descriptors", "WHERE model = ?", model)
        return {key: np.frombuffer(each, "<f4") for key, _, each in found}

    def add_descriptors(self, model: str, descriptors: dict[int, Float32]) -> None:
        self._insert("descriptors", [(k, model, blob(d, "<f4")) for k, d in descriptors.items()])

    def constraints(self, kind: str) -> list[Constraint]:
        found = self._verified("constraints", "WHERE kind = ? ORDER BY rowid", kind)
        return [Constraint(*row[:3], matrix(row[3]), matrix(row[4], 6)) for row in found]  # type: ignore[call-arg]

    def add_constraints(self, constraints: Iterable[Constraint]) -> None:
        added = [
            (c.kind, c.source, c.target, blob(c.target_from_source), blob(c.information))
            for c in constraints
        ]
        self._insert("constraints", added, "REPLACE")

    def verdicts(self) -> dict[tuple[int, int], Verdict]:
        """By a loop's source and target."""
        return {(a, b): Verdict(n, bool(no)) for a, b, n, no in self._verified("verdicts")}

    def set_verdicts(self, verdicts: dict[tuple[int, int], Verdict]) -> None:
        self._insert("verdicts", [(*ends, *each) for ends, each in verdicts.items()], "REPLACE")

    def median_depths(self) -> dict[int, float]:
        return dict(self._verified("depths"))

    def add_median_depths(self, metres: dict[int, float]) -> None:
        self._insert("depths", list(metres.items()))

    def estimates(self) -> dict[int, PoseEstimate]:
        found = self._verified("placements")
        return {row[0]: PoseEstimate(row[1], matrix(row[2]), matrix(row[3])) for row in found}

    def set_estimates(self, estimates: dict[int, PoseEstimate]) -> None:
        placed = [(k, p.component, blob(p.solved), blob(p.refined)) for k, p in estimates.items()]
        self._insert("placements", placed, "REPLACE")

    def progress(self) -> dict[int, float]:
        """For each keyframe in the map, the share of its refinement that is done."""
        return dict(self._verified("progress"))

    def set_progress(self, progress: dict[int, float]) -> None:
        self._insert("progress", list(progress.items()), "REPLACE")

    def note(self, subject: str) -> Any:
        found = self._verified("notes", "WHERE subject = ?", subject)
        return json.loads(found[0][1]) if found else None

    def set_note(self, subject: str, note: object) -> None:
        if note != self.note(subject):  # each write waits for the disk
            self._insert("notes", [(subject, json.dumps(note))], "REPLACE")

    def damaged_rows(self) -> list[DamagedRow]:
        """Check every row, which reads the whole file."""
        with self._lock:
            return checksums.damaged_rows(self._db)

    def remove_rows(self, damaged: Iterable[DamagedRow]) -> None:
        for row in damaged:
            self._db.execute(f"DELETE FROM {row.table} WHERE rowid = ?", [row.rowid])

    def name_lost_segments(self) -> None:
        """Make up a robot and a session for keyframes whose segment's row is gone."""
        lost = self._select("SELECT segment FROM keyframes EXCEPT SELECT id FROM segments")
        self._insert("segments", [(key, f"unknown_{key}", f"unknown_{key}", 0) for (key,) in lost])

    def lost_keyframes(self) -> set[int]:
        """Return the ids that other rows refer to, but whose own rows are gone."""
        tables = "images", "descriptors", "placements", "progress"
        uses = [f"SELECT keyframe FROM {table}" for table in tables]
        uses += [f"SELECT {end} FROM constraints" for end in ("source", "target")]
        uses += ["SELECT component FROM placements"]
        query = f"{' UNION '.join(uses)} EXCEPT SELECT id FROM keyframes"
        return {key for (key,) in self._select(query)}

    def keyframes_without_images(self) -> set[int]:
        query = "SELECT id FROM keyframes EXCEPT SELECT keyframe FROM images"
        return {key for (key,) in self._select(query)}

    def remove_keyframes(self, keys: Iterable[int]) -> None:
        for key in keys:
            for table in "images", "descriptors", "placements", "progress", "depths":
                self._db.execute(f"DELETE FROM {table} WHERE keyframe = ?", [key])
            for table in "constraints", "verdicts":
                self._db.execute(f"DELETE FROM {table} WHERE ? IN (source, target)", [key])
            self._db.execute("DELETE FROM keyframes WHERE id = ?", [key])
        self._keyframes = {}

    def _next_id(self, table: str) -> int:
        """The checksum covers a row's id, so SQLite cannot be left to choose it."""
        return int(self._select(f"SELECT ifnull(max(id), 0) + 1 FROM {table}")[0][0])

    def _row(self, table: str, condition: str, *values: object) -> Any:
        if found := self._verified(table, f"WHERE {condition}", *values):
            return found[0]
        raise DamagedStoreError(self._path, checksums.describe(self._db, table, values))

    def _verified(self, table: str, clauses: str = "", *values: object) -> list[Any]:
        """Return whole rows without their checksums, or raise: damage is never used."""
        found = self._select(f"SELECT * FROM {table} {clauses}", *values)
        for row in found:
            if not checksums.is_intact(row):
                raise DamagedStoreError(self._path, checksums.describe(self._db, table, row))
        return [row[:-1] for row in found]

    def _select(self, query: str, *values: object) -> list[Any]:
        # Without the lock it would see what another thread may yet roll back.
        with self._lock, checksums.naming_corruption(self._path):
            return self._db.execute(query, values).fetchall()

    def _insert(self, table: str, added: Sequence[Row], on_conflict: str = "IGNORE") -> None:
        with self._lock:
            checksums.insert(self._db, table, added, on_conflict)
