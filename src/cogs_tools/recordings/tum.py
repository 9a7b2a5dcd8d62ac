"""One robot's recording in the TUM RGB-D layout, with a `camera.yaml`."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from cogs_core.arrays import Array
from cogs_core.errors import InputError
from cogs_core.frame import MAX_DEPTH_OFFSET, Frame
from cogs_tools.recordings.calibration import read_calibration
from cogs_tools.recordings.recording import MAX_DAMAGE, SAME_STAMP, no_frame_at
from cogs_tools.recordings.tables import read_image_list

DEPTH_UNITS = 5000  # per metre
_READ_AHEAD = 8


class TumRecording:
    def __init__(self, folder: Path) -> None:
        """Read the lists and one frame, so that most faults show at once."""
        if not folder.is_dir():
            raise InputError(
                f"{folder} is not a folder. A source is a ROS bag, or holds rgb.txt, depth.txt "
                "and camera.yaml."
            )
        if not (folder / "rgb.txt").exists() and (inner := sorted(folder.glob("*/rgb.txt"))):
            raise InputError(
                f"{folder} has no rgb.txt. Name each robot's own folder, such as {inner[0].parent}."
            )
        self.path = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps its own name)
        stamps, colors = read_image_list(folder / "rgb.txt")
        depth_stamps, depths = read_image_list(folder / "depth.txt")
        self.lens = read_calibration(folder / "camera.yaml")

        nearest = np.searchsorted((depth_stamps[1:] + depth_stamps[:-1]) / 2, stamps)
        paired = np.flatnonzero(abs(depth_stamps[nearest] - stamps) <= MAX_DEPTH_OFFSET)
        if len(paired) == 0:
            raise InputError(
                f"{folder}: no depth stamp lies within {MAX_DEPTH_OFFSET} s of a colour stamp. "
                "rgb.txt and depth.txt must share one clock, in seconds."
            )
        self.unpaired = len(stamps) - len(paired)
        self.stamps = stamps[paired]
        self._depth_lags = depth_stamps[nearest[paired]] - self.stamps
        self._files = [(colors[i], depths[nearest[i]]) for i in paired]
        self.skipped: list[str] = []
        next(self.frames())

    def __len__(self) -> int:
        return len(self._files)

    def read(self, number: int) -> Frame:
        color_file, depth_file = self._files[number]
        color = self._decode(color_file, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        depth = self._decode(depth_file, cv2.IMREAD_UNCHANGED)
        if depth.dtype != np.uint16 or depth.ndim != 2:
            raise InputError(
                f"{depth_file} is not 16-bit depth. Save one channel, {DEPTH_UNITS} units a metre."
            )
        stamp, lag = float(self.stamps[number]), float(self._depth_lags[number])
        return Frame(stamp, color, depth * np.float32(1 / DEPTH_UNITS), lag)

    def frames(self) -> Iterator[tuple[int, Frame]]:
        self.skipped = []
        with ThreadPoolExecutor(1) as reader:
            ahead: deque[Future[Frame]] = deque()
            for number in range(len(self)):
                upcoming = range(number + len(ahead), min(number + _READ_AHEAD, len(self)))
                ahead.extend(reader.submit(self.read, each) for each in upcoming)
                try:
                    yield number, ahead.popleft().result()
                except InputError as error:
                    self.skipped.append(str(error))
                    if len(self.skipped) > MAX_DAMAGE * len(self):
                        raise

    def frames_at(self, stamps: Sequence[float]) -> Iterator[Frame]:
        for stamp in stamps:
            offsets = abs(self.stamps - stamp)
            if offsets.min() > SAME_STAMP:
                raise no_frame_at(self.path, stamp)
            yield self.read(int(offsets.argmin()))

    def _decode(self, path: Path, flags: int) -> Array:
        try:
            data = np.fromfile(path, np.uint8)
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}. Restore it, or take it off the list."
            ) from None
        image = cv2.imdecode(data, flags) if data.size else None
        if image is None:
            raise InputError(f"{path} is not an image. Restore it, or take it off the list.")
        camera = self.lens.raw
        if image.shape[:2] != (camera.height, camera.width):
            raise InputError(
                f"{path} is {image.shape[1]}x{image.shape[0]}, but camera.yaml is for "
                f"{camera.width}x{camera.height}. Give the calibration that fits the images."
            )
        return image
