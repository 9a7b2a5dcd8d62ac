"""One robot's folder of images."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cogs_core.arrays import Array, Bytes
from cogs_core.errors import InputError
from cogs_tools.options import Selection
from cogs_tools.recordings import public_cameras
from cogs_tools.recordings.calibration import Calibration, read_calibration
from cogs_tools.recordings.layouts import Kind, Stream, streams_of
from cogs_tools.recordings.reader import Capture, Reader, pairing_tolerance
from cogs_tools.recordings.stamps import nearest_depths, timed

_CALIBRATIONS = "camera.yaml", "camera.yml", "camera_intrinsic.json", "intrinsic.json"
_DEPTH_SCALES = {"TUM RGB-D": 5000, "Replica": 6553.5, "7-Scenes": 1000, "Plain folders": 1000}
_COLOR = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


def read_folder(folder: Path, kind: Kind, selection: Selection) -> Reader:
    problems: list[str] = []
    color, depth = (timed(stream, problems) for stream in streams_of(folder, kind))
    if selection.calibration:
        own = None
        with suppress(InputError):  # a missing or faulty one is a reason to give another
            own = _calibration(folder, kind, color)
        calibration = read_calibration(selection.calibration).replacing(own)
    else:
        calibration = _calibration(folder, kind, color)
    nearest = nearest_depths(color, depth)
    lags = depth.stamps[nearest] - color.stamps
    tolerance = pairing_tolerance(min(_period(color), _period(depth)))
    paired = np.flatnonzero(abs(lags) <= tolerance).tolist()
    if not paired:
        raise InputError(
            f"{folder}: no depth stamp lies within {tolerance:.2f} s of a colour stamp. "
            "Colour and depth must share one clock, in seconds, or one numbering."
        )

    def captures() -> Iterator[Capture]:
        for count, i in enumerate(paired):
            decode = partial(_decode_pair, color.files[i], depth.files[nearest[i]])
            yield Capture(float(color.stamps[i]), float(lags[i]), decode, i - count)

    return Reader(
        name=folder.name,
        path=folder,
        layout=kind,
        streams={
            "Colour": str(color.origin),
            "Depth": str(depth.origin),
            "Calibration": calibration.origin,
        },
        lens=calibration.lens,
        colors=len(color.files),
        captures=captures,
        depth_scale=calibration.depth_scale or _DEPTH_SCALES[kind],
        scale_is_stated=calibration.depth_scale is not None,
        depth_camera=calibration.depth_camera,
        problems=problems,
    )


def _calibration(folder: Path, kind: Kind, color: Stream) -> Calibration:
    """Prefer a file, which a scene's robots may share, to a data set's known camera."""
    known = public_cameras.tum(folder) if kind == "TUM RGB-D" else None
    for place in [folder] if known else [folder, folder.parent]:
        for file in filter(Path.exists, (place / name for name in _CALIBRATIONS)):
            return read_calibration(file).calibration(str(file))
    if kind == "7-Scenes":
        known = public_cameras.seven_scenes()
    elif kind == "Replica":
        known = public_cameras.replica(folder, *_size(color))
    if known is None:
        raise InputError(
            f"Cannot read {folder / _CALIBRATIONS[0]}: No such file. Put the colour camera's "
            "calibration there, or give it with --calibration (docs/recordings.md)."
        )
    return known


def _size(color: Stream) -> tuple[int, ...]:
    """Return the width and height of the first image that can be decoded."""
    for file in color.files[:-1]:
        with suppress(InputError):
            return _decode(file, _COLOR).shape[1::-1]
    return _decode(color.files[-1], _COLOR).shape[1::-1]


def _period(stream: Stream) -> float:
    return float(np.median(np.diff(stream.stamps))) if len(stream.stamps) > 1 else 0.0


def _decode_pair(color_file: Path, depth_file: Path) -> tuple[Bytes, Array]:
    depth = _decode(depth_file, cv2.IMREAD_UNCHANGED)
    if depth.dtype not in (np.uint16, np.float32) or depth.ndim != 2:
        raise InputError(
            f"{depth_file} is not 16-bit depth. Save one channel, as 16-bit PNG or float TIFF."
        )
    return _decode(color_file, _COLOR), depth


def _decode(path: Path, flags: int) -> Array:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Restore it, or take it off the list."
        ) from None
    image = cv2.imdecode(data, flags) if data.size else None
    if image is None:
        raise InputError(f"{path} is not an image. Restore it, or take it off the list.")
    return image
