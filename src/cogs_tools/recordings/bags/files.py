"""A bag as one stream of messages, however it is split, compressed or cut short."""

import re
import shutil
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
from rosbags.typesys import Stores, get_typestore

from cogs_core.errors import InputError
from cogs_core.ros.images import Message
from cogs_tools.recordings.bags.salvage import DAMAGE, SCANNERS, Raw

_PACKED = ".zstd"
# A part's number has at most five digits. Six are the time of day in a RealSense Viewer file name.
_PART = re.compile(r"(?P<name>.*?)_?(?P<date>\d{4}(-\d\d){5})?_(0|[1-9]\d{0,4})")
_typestore = cache(get_typestore)


def bag_files(path: Path) -> list[Path]:
    """Return the files of the one bag that a path is, in order; none if it is not one bag."""
    if not path.is_dir():
        return [path] if _storage(path) in SCANNERS else []
    files = natsorted(each for each in path.iterdir() if _storage(each) in SCANNERS)
    files = [each for each in files if each.suffix != _PACKED or each.with_suffix("") not in files]
    if (path / "metadata.yaml").exists():
        return [each for each in files if _storage(each) != ".bag"]
    # A recorder numbers the parts from 0. Those of ROS 1 are dated, unlike robot_0 and robot_1.
    parts = [_PART.fullmatch(plain_name(each).stem) for each in files]
    if not all(parts) or len({part["name"] for part in parts if part}) != 1:
        return []
    is_split = all(
        part and (part["date"] or _storage(file) != ".bag")
        for part, file in zip(parts, files, strict=True)
    )
    return files if is_split else []


def plain_name(file: Path) -> Path:
    """Return the name without what compression or an unfinished recording adds to it."""
    return Path(file.name.removesuffix(_PACKED).removesuffix(".active"))


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self.problems = path, list[str]()
        self.types: dict[str, str] = {}  # by topic
        self.counts = Counter[str]()
        self._scratch = TemporaryDirectory(prefix="cogs-bag-")
        self._parts = [self._open(self._unpacked(file)) for file in bag_files(path)]
        self.is_ros1 = any(_storage(file) == ".bag" for file, _ in self._parts)
        if not self.counts:
            raise InputError(
                f"Cannot read {path}: it is no bag, or holds no message. Check the file."
            )

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, bytes]]:
        for file, reader in self._parts:
            try:
                for topic, _, data in _read(file, reader, topics):
                    yield topic, data
            except DAMAGE as error:
                self._note(f"{file.name} is damaged ({error}). The rest of it is left out.")

    def decoded(self, topics: Collection[str]) -> Iterator[tuple[str, Message]]:
        """Leave out the messages that cannot be read."""
        for topic, data in self.messages(topics):
            with suppress(InputError):
                yield topic, self.decode(topic, data)

    def first(self, topic: str) -> Message:
        for _, message in self.decoded([topic]):
            return message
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
        except DAMAGE as error:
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
        if reader := _indexed(file):
            weakref.finalize(self, reader.close)
            found = [(each.topic, each.msgtype, each.msgcount) for each in reader.connections]
        else:
            scanned = Counter(each[:2] for each in SCANNERS[_storage(file)](file))
            found = [(*key, count) for key, count in scanned.items()]
            self._note(f"{file.name} is cut short or has no index. It is read as far as it goes.")
        for topic, kind, count in found:
            if count:
                self.types[topic] = kind
                self.counts[topic] += count
        return file, reader

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def _indexed(file: Path) -> Any:
    """Return an open reader, if the file's index is intact and its first message can be read."""
    if (log := file.with_name(f"{file.name}-wal")).exists() and log.stat().st_size:
        return None  # the reader would ignore SQLite's log, which holds the last messages
    file.open("rb").close()  # so that a file that may not be read is not taken for a damaged one
    try:
        reader = (rosbag1.Reader if _storage(file) == ".bag" else rosbag2.Reader)(file)
        reader.open()
        if next(reader.messages(reader.connections), None):
            return reader
        reader.close()
    except DAMAGE:
        pass
    return None


def _read(file: Path, reader: Any, topics: Collection[str]) -> Iterator[Raw]:
    if reader is None:
        yield from (each for each in SCANNERS[_storage(file)](file) if each[0] in topics)
    elif wanted := [each for each in reader.connections if each.topic in topics]:
        for connection, _, data in reader.messages(wanted):
            yield connection.topic, connection.msgtype, data


def _storage(file: Path) -> str:
    return plain_name(file).suffix.lower()
