"""A bag as one stream of messages, however it is split, compressed or cut short."""

import shutil
import sqlite3
import struct
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from natsort import natsorted
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from cogs_core.errors import InputError
from cogs_core.ros.images import Message
from cogs_tools.recordings.bags.salvage import SCANNERS, Raw

_PACKED = ".zstd"
_DAMAGE = (
    rosbag1.ReaderError, rosbag2.ReaderError, sqlite3.Error, struct.error, zstandard.ZstdError,
    ValueError, RuntimeError, OSError,
)  # fmt: skip
_typestore = cache(get_typestore)


def bag_files(path: Path) -> list[Path]:
    """Return the files of the one bag that a path is, in order; none if it is not one bag."""
    if not path.is_dir():
        return [path] if _storage(path) in SCANNERS else []
    files = natsorted(each for each in path.iterdir() if _storage(each) in (".db3", ".mcap"))
    files = [
        each for each in files if not (each.suffix == _PACKED and each.with_suffix("") in files)
    ]
    # A recorder that was killed leaves no metadata.yaml, but it names the files after the folder.
    named_alike = all(each.name.rpartition("_")[0] == path.name for each in files)
    return files if named_alike or (path / "metadata.yaml").exists() else []


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self.problems = path, list[str]()
        self.types: dict[str, str] = {}  # by topic
        self.counts = Counter[str]()
        self._scratch = TemporaryDirectory(prefix="cogs-bag-")
        self._parts = [self._open(self._unpacked(file)) for file in bag_files(path)]
        self.is_ros1 = _storage(path) == ".bag"
        if not self.counts:
            raise InputError(
                f"Cannot read {path}: it is no bag, or holds no message. Check the file."
            )

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, bytes]]:
        for file, reader in self._parts:
            try:
                for topic, _, data in _read(file, reader, topics):
                    yield topic, data
            except _DAMAGE as error:
                self._note(f"{file.name} is damaged ({error}). The rest of it is left out.")

    def first(self, topic: str) -> Message:
        for _, data in self.messages([topic]):
            with suppress(InputError):
                return self.decode(topic, data)
        raise InputError(f"{self.path}: no message of {topic} can be read. Check the file.")

    def decode(self, topic: str, data: bytes) -> Message:
        kind = self.types[topic].replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage")
        try:
            if self.is_ros1:
                # Not `deserialize_ros1`, which refuses the field that RealSense adds to an image.
                store = _typestore(Stores.ROS1_NOETIC)
                definition = store.get_msgdef(kind)
                return definition.deserialize_ros1(data, 0, definition.cls, store)[0]
            if data[:4] == zstandard.FRAME_HEADER:
                data = zstandard.ZstdDecompressor().stream_reader(data).readall()
            return _typestore(Stores.LATEST).deserialize_cdr(data, kind)
        except (SerdeError, *_DAMAGE) as error:
            raise InputError(f"{self.path}: a message of {topic} is damaged ({error}).") from None

    def _unpacked(self, file: Path) -> Path:
        """Return a file that can be read in place, unpacked to the temporary folder if need be."""
        if file.suffix != _PACKED:
            return file
        unpacked = Path(self._scratch.name) / file.stem
        with (
            zstandard.open(file) as source,
            unpacked.open("wb") as target,
            suppress(zstandard.ZstdError),
        ):
            shutil.copyfileobj(source, target)
        return unpacked

    def _open(self, file: Path) -> tuple[Path, Any]:
        """Return the file with its open reader, or with None if it has to be scanned."""
        try:
            reader = (rosbag1.Reader if _storage(file) == ".bag" else rosbag2.Reader)(file)
            reader.open()
        except PermissionError:
            raise
        except _DAMAGE:
            for topic, kind, _ in SCANNERS[_storage(file)](file):
                self.types[topic] = kind
                self.counts[topic] += 1
            self._note(f"{file.name} is cut short. It is read as far as it goes.")
            return file, None
        weakref.finalize(self, reader.close)
        for connection in reader.connections:
            if connection.msgcount:
                self.types[connection.topic] = connection.msgtype
                self.counts[connection.topic] += connection.msgcount
        return file, reader

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def _read(file: Path, reader: Any, topics: Collection[str]) -> Iterator[Raw]:
    if reader is None:
        yield from (each for each in SCANNERS[_storage(file)](file) if each[0] in topics)
    elif wanted := [each for each in reader.connections if each.topic in topics]:
        for connection, _, data in reader.messages(wanted):
            yield connection.topic, connection.msgtype, data


def _storage(file: Path) -> str:
    return Path(file.name.removesuffix(_PACKED)).suffix.lower()
