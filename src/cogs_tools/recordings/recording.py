"""One robot's frames: chosen, decoded ahead, in metres, and registered to colour."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from cogs_core.arrays import Array, Float32
from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.kernels.threads import worker_count
from cogs_tools.options import Selection
from cogs_tools.recordings.reader import Capture, Reader, Source
from cogs_tools.recordings.registration import register_depth

log = logging.getLogger(__name__)

_MAX_DAMAGE, _FEW = 0.1, 2  # unreadable frames allowed: a share, or a count if that is more
_SAME_STAMP = 1e-4  # seconds
_READ_AHEAD, _MAX_DECODERS = 8, 4
_NO_RETURN = 65535  # some sensors' code for no measurement
_SAME_SHAPE = 0.01  # relative difference between aspect ratios


class Recording:
    """Frames are numbered from 0, over the selected colour images that have depth."""

    def __init__(self, name: str, source: Source, selection: Selection) -> None:
        self.name, self.path, self.selection, self._source = name, source.path, selection, source
        self.skipped: list[str] = []  # why each damaged frame was left out
        self.unpaired = 0  # colour images without depth, as far as the recording has been read

    @cached_property
    def reader(self) -> Reader:
        return self._source.read(self.selection)

    @cached_property
    def lens(self) -> Lens:
        """Of the frames that are yielded, with the selection's mask."""
        return self._scaled.masked(self.selection.mask) if self.selection.mask else self._scaled

    @cached_property
    def _scaled(self) -> Lens:
        lens, factor = self.reader.lens, self.selection.downscale
        return (
            lens.resized(*(round(side / factor) for side in lens.raw.size)) if factor > 1 else lens
        )

    @cached_property
    def _paired(self) -> int:
        return self.reader.colors

    def __len__(self) -> int:
        """Until `frames` has ended, this counts colour images that turn out to have no depth."""
        return len(
            range(self._paired)[self.selection.start : self.selection.end : self.selection.stride]
        )

    @property
    def taken(self) -> int:
        """How many frames the camera took, of those selected, whether they could be read or not."""
        everything = len(self) == self._paired
        return len(self) + self.unpaired * everything

    def frames(self) -> Iterator[tuple[int, Frame]]:
        """Yield each frame with its number. A few damaged ones are skipped and noted."""
        self.skipped = []
        for number, pending in enumerate(self._decoded(self.captures())):
            try:
                yield number, pending.result()
            except InputError as error:
                self.skipped.append(str(error))
                if len(self.skipped) > max(_MAX_DAMAGE * len(self), min(_FEW, len(self) - 1)):
                    raise

    def frames_at(self, stamps: Sequence[float]) -> Iterator[Frame]:
        """Yield the frame at each of some stamps, quickest in rising order."""

        def wanted() -> Iterator[Capture]:
            captures = self.reader.captures()
            for stamp in stamps:
                if (found := _seek(captures, stamp)) is None:
                    captures = self.reader.captures()  # a clock may have been reset
                    found = _seek(captures, stamp)
                if found is None:
                    raise InputError(
                        f"{self.path} has no frame at {stamp:.6f} s. Name the recording that was "
                        "mapped; one that is played for scoring needs --recorded-stamps."
                    )
                yield found

        return (pending.result() for pending in self._decoded(wanted()))

    def captures(self) -> Iterator[Capture]:
        def counted() -> Iterator[Capture]:
            count = 0
            for count, capture in enumerate(self.reader.captures(), start=1):  # noqa: B007
                self.unpaired = max(self.unpaired, capture.unpaired)
                yield capture
            self._paired, self.unpaired = count, max(self.reader.colors - count, 0)

        return islice(counted(), self.selection.start, self.selection.end, self.selection.stride)

    def problems(self) -> list[str]:
        """Return the problems found, as far as the recording has been read."""
        found = self._source.problems + self.reader.problems
        if self.skipped:
            found.append(
                f"skipped {len(self.skipped)} damaged frames. The first: {self.skipped[0]}"
            )
        if self.unpaired:
            found.append(f"skipped {self.unpaired} colour images that have no depth.")
        return found

    def decode(self, capture: Capture) -> Frame:
        color, raw_depth = capture.decode()
        self._check_size(color, self.reader.lens.raw, "colour", capture)
        depth = self._in_metres(raw_depth)
        if camera := self.reader.depth_camera:
            self._check_size(depth, camera.lens.raw, "depth", capture)
            depth = register_depth(depth, camera, self._scaled)
        elif abs(_aspect(depth) / _aspect(color) - 1) > _SAME_SHAPE:
            raise InputError(
                f"{self.path}: depth is {_size(depth)} and colour {_size(color)}, so they cannot "
                "be aligned. Give the depth camera's calibration too (docs/recordings.md)."
            )
        size = self._scaled.raw.size
        if depth.shape != size[::-1]:
            depth = np.asarray(
                cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT), np.float32
            )
        if color.shape[:2] != size[::-1]:
            color = np.asarray(cv2.resize(color, size, interpolation=cv2.INTER_AREA), np.uint8)
        return Frame(capture.stamp, color, depth, capture.depth_lag)

    def _decoded(self, captures: Iterable[Capture]) -> Iterator[Future[Frame]]:
        with ThreadPoolExecutor(min(worker_count(), _MAX_DECODERS)) as decoders:
            ahead: deque[Future[Frame]] = deque()
            for capture in captures:
                ahead.append(decoders.submit(self.decode, capture))
                if len(ahead) == _READ_AHEAD:
                    yield ahead.popleft()
            yield from ahead

    def _in_metres(self, depth: Array) -> Float32:
        if depth.dtype.kind == "f":
            depth = np.where(np.isfinite(depth) & (depth > 0), depth, 0)
        elif depth.max() == _NO_RETURN:
            depth = np.where(depth == _NO_RETURN, 0, depth)
        by_convention = depth.dtype.kind == "f" and not self.reader.scale_is_stated
        scale = self.selection.depth_scale or (1.0 if by_convention else self.reader.depth_scale)
        return np.multiply(depth, 1 / scale, dtype=np.float32)

    def _check_size(self, image: Array, camera: Camera, kind: str, capture: Capture) -> None:
        if image.shape[:2] != (camera.height, camera.width):
            raise InputError(
                f"{self.path}: {kind} at {capture.stamp:.6f} s is {_size(image)}, but its "
                f"calibration is for {camera.width}x{camera.height}. Give the one that fits with "
                f"--calibration {self.name}=FILE."
            )


def tell_of_problems(robot: str, recording: Recording) -> None:
    for problem in recording.problems():
        log.warning("%s: %s", robot, problem)


def _seek(captures: Iterator[Capture], stamp: float) -> Capture | None:
    return next((each for each in captures if abs(each.stamp - stamp) < _SAME_STAMP), None)


def _size(image: Array) -> str:
    return f"{image.shape[1]}x{image.shape[0]}"


def _aspect(image: Array) -> float:
    return float(image.shape[1] / image.shape[0])
