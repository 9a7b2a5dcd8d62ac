"""One robot's ROS bag, with colour, aligned depth and camera_info."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag1 import ReaderError as Rosbag1Error
from rosbags.rosbag2 import ReaderError as Rosbag2Error
from rosbags.typesys import Stores, get_typestore

from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.ros.images import Message, decode_frame, lens_of, stamp_of
from cogs_core.ros.pairing import Pairer
from cogs_tools.recordings.recording import MAX_DAMAGE, SAME_STAMP, no_frame_at

_SUFFIXES = ".bag", ".db3", ".mcap"


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").exists() or (path.is_file() and path.suffix in _SUFFIXES)


class BagRecording:
    def __init__(self, path: Path) -> None:
        """Find the topics and read one frame, so that most faults show at once."""
        self.path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
        self.unpaired = 0
        self.skipped: list[str] = []
        with self._reader() as reader:
            kinds = {
                topic: info.msgtype or "" for topic, info in reader.topics.items() if info.msgcount
            }
            self._color, self._depth, info = self._choose_topics(kinds)
            self._colors = reader.topics[self._color].msgcount
        self.lens = lens_of(next(self._messages(info))[1])
        if (first := next(self._pairs(), None)) is None:
            raise InputError(
                f"{path}: {self._color} and {self._depth} share no stamps. Record with enable_sync."
            )
        decode_frame(*first, self.lens)

    def __len__(self) -> int:
        return self._colors - self.unpaired

    def frames(self) -> Iterator[tuple[int, Frame]]:
        self.skipped, number = [], -1
        for number, pair in enumerate(self._pairs()):
            try:
                yield number, decode_frame(*pair, self.lens)
            except InputError as error:
                self.skipped.append(str(error))
                if len(self.skipped) > MAX_DAMAGE * len(self):
                    raise
        self.unpaired = self._colors - number - 1

    def frames_at(self, stamps: Sequence[float]) -> Iterator[Frame]:
        pairs = self._pairs()
        for stamp in stamps:
            pair = next(
                (each for each in pairs if abs(stamp_of(each[0]) - stamp) < SAME_STAMP), None
            )
            if pair is None:
                raise no_frame_at(self.path, stamp)
            yield decode_frame(*pair, self.lens)

    def _choose_topics(self, kinds: dict[str, str]) -> tuple[str, str, str]:
        def only(what: str, topics: list[str], preferred: str) -> str:
            topics = [topic for topic in topics if re.search(preferred, topic)] or topics
            raw = [topic for topic in topics if topic.rpartition("/")[0] not in topics]
            if len(raw) != 1:
                raise InputError(
                    f"{self.path} has {len(raw)} topics of {what}, among {', '.join(kinds)}. "
                    "Record one camera's colour, aligned depth and camera_info."
                )
            return raw[0]

        images = [topic for topic, kind in kinds.items() if kind.endswith("Image")]
        depths = [topic for topic in images if "depth" in topic.lower()]
        color = only("colour", [each for each in images if each not in depths], "color|rgb")
        infos = [topic for topic, kind in kinds.items() if kind.endswith("CameraInfo")]
        beside = [topic for topic in infos if color.startswith(topic.rpartition("/")[0] + "/")]
        return color, only("depth", depths, "aligned|registered"), only("camera_info", beside, "")

    def _pairs(self) -> Iterator[tuple[Message, Message]]:
        pairer = Pairer()
        for topic, message in self._messages(self._color, self._depth):
            yield from pairer.add(message, is_depth=topic == self._depth)

    def _messages(self, *topics: str) -> Iterator[tuple[str, Message]]:
        with self._reader() as reader:
            wanted = [each for each in reader.connections if each.topic in topics]
            for connection, _, data in reader.messages(wanted):
                yield connection.topic, reader.deserialize(data, connection.msgtype)

    @contextmanager
    def _reader(self) -> Iterator[AnyReader]:
        try:
            with AnyReader([self.path], default_typestore=get_typestore(Stores.LATEST)) as reader:
                yield reader
        except (AnyReaderError, Rosbag1Error, Rosbag2Error, sqlite3.Error) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"Cannot read {self.path}: {cause}. Try `ros2 bag reindex`.") from None
