"""Time reading each kind of source, each export of a result, start-up, and the other commands."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from cogs_tools.api import load
from cogs_tools.recordings import open_recording
from commands import COGS, run_measured
from common import median_milliseconds, print_header, print_row

BAGS = {
    "rosbag2, sqlite3": ("sqlite", "--dst-storage", "sqlite3"),
    "rosbag2, MCAP with zstd": (
        "zstd", "--dst-storage", "mcap", "--compress", "zstd", "--compress-mode", "storage"
    ),
    "ROS 1 bag": ("plain.bag",),
    "ROS 1 bag with LZ4": ("lz4.bag", "--compress", "lz4"),
}  # fmt: skip
EXPORTS = {
    "ply": "m.ply", "splat": "m.splat", "points": "p.ply", "mesh": "mesh.ply",
    "occupancy": "m.yaml", "colmap": "colmap", "video": "m.mp4",
}  # fmt: skip


def frames_a_second(source):
    recording, start = open_recording(source), time.perf_counter()
    return f"{sum(1 for _ in recording.frames()) / (time.perf_counter() - start):.0f}"


def megabytes(path):
    files = path.rglob("*.*") if path.is_dir() else path.parent.glob(path.name)
    return f"{sum(each.stat().st_size for each in files) / 1e6:.1f} MB"


def until_viewer_draws(result):
    program = (
        "from cogs_tools.viewer import *; "
        "StoreFollower(Path(sys.argv[1]), 0, Viewer('127.0.0.1', 0)).follow()"
    )
    command = sys.executable, "-c", f"import os, sys; {program}; os._exit(0)", result
    return median_milliseconds(lambda: subprocess.check_output(command), 1) / 1000


def other_actions(result, source, scratch):
    """Yield each with its seconds."""
    yield (
        "`cogs --help`",
        median_milliseconds(lambda: subprocess.check_output([COGS, "--help"]), 7) / 1000,
    )
    tiny = "run", source, "--frames", ":10", "--effort", "fast", "--out", scratch / "tiny"
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "kernels")):
        for title in "the first time", "with kernels cached":
            yield f"`cogs run` on 10 frames, {title}", run_measured(*tiny, "--overwrite")[0]
    rendering = "render", result, "--out", scratch / "renders", "--every", "10"
    yield "`cogs render --every 10`", run_measured(*rendering)[0]
    yield "`cogs eval`", run_measured("eval", result)[0]
    yield "`cogs view`, until the map is ready to send", until_viewer_draws(result)
    yield "`load`, in Python", median_milliseconds(lambda: load(result), 3) / 1000
    room = load(result)
    yield "`Map.render`", median_milliseconds(lambda: room.render(room.keyframe_poses[0])) / 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("sources", nargs="+", type=Path, help="the first is also made into bags")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        print_header("Source", "Frames a second")
        for source in arguments.sources:
            print_row(f"{open_recording(source).reader.layout}: {source}", frames_a_second(source))
        run_measured("convert", arguments.sources[0], "--out", scratch / "mcap")
        print_row("rosbag2, MCAP", frames_a_second(scratch / "mcap"))
        for title, (name, *options) in BAGS.items():
            convert = Path(sys.executable).with_name("rosbags-convert")
            subprocess.check_call(
                [convert, "--src", scratch / "mcap", "--dst", scratch / name, *options]
            )
            print_row(title, frames_a_second(scratch / name))

        print()
        print_header("Command", "Time", "Size")
        for form, name in EXPORTS.items():
            seconds, _ = run_measured("export", arguments.result, form, "--out", scratch / name)
            print_row(f"`cogs export` {form}", f"{seconds:.1f} s", megabytes(scratch / name))
        print()
        print_header("Action", "Time")
        for title, seconds in other_actions(arguments.result, arguments.sources[0], scratch):
            print_row(title, f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s")
