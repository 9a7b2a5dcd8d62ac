"""Damaged and forged input for every decoder of ours, under caps on memory and time.

From the test folder: python -m faults.fuzzing --cases 100000 --seed 1. A decoder may accept its
input or raise InputError. Anything else, or passing a cap, ends the run with a failure.
"""

import argparse
import random
import resource
import signal
import struct
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from cogs_core.devices import CPU
from cogs_core.errors import InputError
from cogs_core.geometry.lens import Lens
from cogs_core.ros import images
from cogs_core.settings import Settings
from cogs_core.wire import delivery
from cogs_core.wire.gaussian_codec import MAX_GAUSSIANS, decode_gaussians
from cogs_core.wire.messages import SubmapMessage, decode
from cogs_server.map.store import Store
from cogs_server.server import Server
from cogs_tools.recordings.bags.salvage import scan_mcap, scan_rosbag1
from cogs_tools.recordings.tables import read_image_list, read_matrices, read_trajectory
from cogs_tools.simulator import Room, room_camera, route
from simulated import drive
from writers import rvl

MEMORY, SECONDS = 2 << 30, 20  # on top of the loaded program, and of CPU time for one case
NUMBERS = 0, -1, 1, 2**31 - 1, 2**31, 2**63 - 1, 0.0, 1e-300, 1e17, -1e17, 1e308, np.nan, np.inf
TEXTS = "", "../up", "a/b", "<script>", "\0", "é" * 199, "x" * 300, "map"
CAMERA = room_camera(96, 72)


def damaged(data, rng):
    """Flip, overwrite, repeat or cut bytes, most often near the start, where the headers are."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = int(len(data) * rng.random() ** rng.choice([1, 4, 12]))
        end = at + rng.choice([1, 1, 2, 4, 64])
        data[at:end] = rng.choice(
            [rng.randbytes(end - at), b"\xff" * (end - at), bytes(end - at), b"", data[at:end] * 2]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def forged(value, rng):
    """Change one part of a decoded message, and leave it well formed."""
    if isinstance(value, list | dict) and value and rng.random() < 0.93:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = forged(value[key], rng)
        return value
    match value:
        case bytes():
            return damaged(value, rng)
        case str():
            return rng.choice(TEXTS)
        case int() | float():
            return rng.choice([*NUMBERS, value + 1, -value, 3 * value, 30 * value])
    return rng.choice([None, [], [value], [0] * 2000])


def forged_message(data, rng):
    return data[:5] + msgspec.msgpack.encode(forged(msgspec.msgpack.decode(data[5:]), rng))


class Targets:
    """Each public method feeds one decoder one case."""

    def __init__(self, scratch):
        room, self._file = Room(), scratch / "case"
        frames = [
            room.render_frame(CAMERA, pose, i / 30) for i, pose in enumerate(route(0, 60)[:9])
        ]
        self._messages = drive("fuzzed", enumerate(frames), lens=Lens.of(CAMERA))
        submap = next(m for m in map(decode, self._messages) if isinstance(m, SubmapMessage))
        self._gaussians, self._receiver = submap.parts[0].gaussians, delivery.Reassembler()
        self._server = Server(Store(scratch / "map.sqlite", write=True), Settings(), CPU)
        self._depth, self._color = (1000 * frames[0].depth).astype(np.uint16), frames[0].color
        self._rvl, self._bags = rvl(self._depth), _small_bags(scratch)

    def message_bytes(self, rng):
        self._server.receive(damaged(rng.choice(self._messages), rng))

    def message_fields(self, rng):
        self._server.receive(forged_message(rng.choice(self._messages), rng))

    def gaussians(self, rng):
        data = damaged(self._gaussians, rng)
        if rng.random() < 0.5:  # behind the packing, which catches most damage
            data = data[:1] + zstandard.compress(
                damaged(zstandard.decompress(self._gaussians[1:]), rng)
            )
        found = decode_gaussians(data)
        assert np.isfinite(found).all()
        assert len(found) <= MAX_GAUSSIANS

    def chunks(self, rng):
        total = rng.choice([0, 1, 2, 3, delivery.MAX_CELLS, 2**32 - 1])
        data = bytes(rng.choice([0, 1, delivery.CELL, 16 * delivery.CELL, 10**5]))
        chunk = delivery.Chunk(0, rng.randrange(50), rng.randrange(4), total, data)
        self._receiver.take(rng.randrange(5000), chunk, len)

    def compressed_images(self, rng):
        header, png = struct.pack("<iff", 0, 1, 0), cv2.imencode(".png", self._depth)[1].tobytes()
        read, form, data = rng.choice(
            [
                (images.depth_of, "16UC1; compressedDepth rvl", header + self._rvl),
                (images.depth_of, "16UC1; compressedDepth png", header + png),
                (images.depth_of, "32FC1; compressedDepth", header + png),
                (images.color_of, "jpeg", cv2.imencode(".jpg", self._color)[1].tobytes()),
            ]
        )
        read(SimpleNamespace(format=form, data=damaged(data, rng)))

    def raw_images(self, rng):
        fields = {"height": 72, "width": 96, "step": 288, "is_bigendian": 0}
        fields[rng.choice(list(fields))] = rng.choice([0, 1, 95, 192, 2**16, 2**32 - 1])
        encoding = rng.choice(["rgb8", "16UC1", "32FC1", "yuv422", "bayer_rggb8", "8UC999", ""])
        image = SimpleNamespace(**fields, encoding=encoding, data=self._color.tobytes())
        rng.choice([images.color_of, images.depth_of])(image)

    def tables(self, rng):
        read, line = rng.choice(
            [
                (read_trajectory, "{}.5 1 2 3 0 0 0 1\n"),
                (read_image_list, "{0}.5 rgb/{0}.png\n"),
                (read_matrices, "1 0 0 {} 0 1 0 0 0 0 1 0 0 0 0 1\n"),
            ]
        )
        self._file.write_bytes(damaged("".join(map(line.format, range(5))).encode(), rng))
        read(self._file)

    def cut_bags(self, rng):
        scan, data = rng.choice(self._bags)
        self._file.write_bytes(damaged(data, rng))
        list(scan(self._file))


def _small_bags(scratch):
    store = get_typestore(Stores.LATEST)
    writers = (
        rosbag1.Writer(scratch / "one.bag"),
        rosbag2.Writer(scratch / "two", version=8, storage_plugin=rosbag2.StoragePlugin.MCAP),
    )
    for writer in writers:
        with writer:
            topic = writer.add_connection("/words", "std_msgs/msg/String", typestore=store)
            for number in range(20):
                writer.write(topic, number, bytes(40))
    files = scratch / "one.bag", scratch / "two/two.mcap"
    return list(zip((scan_rosbag1, scan_mcap), map(Path.read_bytes, files), strict=True))


def fuzz(cases, seed):
    """Return how often each decoder accepted its input."""
    accepted = Counter()
    with TemporaryDirectory() as scratch:
        targets = Targets(Path(scratch))
        names = [name for name in vars(Targets) if not name.startswith("_")]
        loaded = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (loaded + MEMORY,) * 2)
        for case in range(cases):
            name = names[case % len(names)]
            signal.setitimer(signal.ITIMER_PROF, SECONDS)  # which ends the process
            try:
                getattr(targets, name)(random.Random(f"{seed}/{case}"))
                accepted[name] += 1
            except InputError:
                accepted[name] += 0
            except Exception as error:
                error.add_note(f"In {name}, at case {case} of seed {seed}")
                raise
    return accepted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for name, count in fuzz(arguments.cases, arguments.seed).items():
        print(name, count)
