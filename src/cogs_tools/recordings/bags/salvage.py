"""Reading a bag file that was cut short, and so has no index, from its start to where it breaks.

Each function yields a message's topic, type and serialised bytes.
"""

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import BinaryIO

from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader
from rosbags.rosbag1.reader import (
    Header,
    RecordType,
    decompressors,
    read_bytes,
    read_uint32,
)
from rosbags.typesys.msg import normalize_msgtype

Raw = tuple[str, str, bytes]
# Each storage and each compression library has errors of its own, with no other base in common.
DAMAGE = Exception


def scan_rosbag1(path: Path) -> Iterator[Raw]:
    connections: dict[int, tuple[str, str]] = {}

    def records(stream: BinaryIO) -> Iterator[Raw]:
        while stream.read(1):
            stream.seek(-1, os.SEEK_CUR)
            header, size = Header.read(stream), read_uint32(stream)
            kind = header.get_uint8("op")
            if kind == RecordType.CHUNK and header.get_string("compression") == "none":
                continue  # its records follow, and the last chunk may not know its size yet
            data = read_bytes(stream, size)
            if kind == RecordType.CHUNK:
                yield from records(BytesIO(decompressors[header.get_string("compression")](data)))
            elif kind == RecordType.CONNECTION:
                name = Header.read(BytesIO(struct.pack("<I", size) + data)).get_string("type")
                connections[header.get_uint32("conn")] = (
                    header.get_string("topic"),
                    normalize_msgtype(name),
                )
            elif kind == RecordType.MSGDATA:
                yield *connections[header.get_uint32("conn")], data

    with (
        path.open("rb") as file,
        suppress(DAMAGE),
    ):
        if file.readline(32) == b"#ROSBAG V2.0\n":
            yield from records(file)


def scan_mcap(path: Path) -> Iterator[Raw]:
    types, channels = {}, {}
    with path.open("rb") as file, suppress(DAMAGE):
        for record in StreamReader(file).records:
            if isinstance(record, Schema):
                types[record.id] = record.name
            elif isinstance(record, Channel):
                channels[record.id] = record.topic, types.get(record.schema_id, "")
            elif isinstance(record, Message):
                yield *channels[record.channel_id], record.data


def scan_sqlite(path: Path) -> Iterator[Raw]:
    with (
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db,
        suppress(DAMAGE),
    ):
        db.execute("PRAGMA writable_schema = ON")  # which lets a file open that lacks pages
        topics = {key: rest for key, *rest in db.execute("SELECT id, name, type FROM topics")}
        # Row by row, since the tree of rows may lead to missing pages before it ends.
        for row in count(1):
            found = db.execute("SELECT topic_id, data FROM messages WHERE id = ?", [row]).fetchone()
            if found is None:
                return
            yield topics[found[0]][0], topics[found[0]][1], found[1]


SCANNERS = {".bag": scan_rosbag1, ".mcap": scan_mcap, ".db3": scan_sqlite}
