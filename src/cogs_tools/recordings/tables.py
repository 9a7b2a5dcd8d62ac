"""Text tables: image lists, trajectories and pose matrices."""

import logging
import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose

log = logging.getLogger(__name__)

_EARLIEST_DATE = 9e8  # seconds
_SEPARATOR = re.compile(r"\s*[,\s]\s*")


def in_seconds(stamp: float) -> float:
    """Dates of this century in milli-, micro- and nanoseconds are told apart by their size."""
    return stamp / next((rate for rate in (1e9, 1e6, 1e3) if stamp > _EARLIEST_DATE * rate), 1)


def read_image_list(path: Path) -> tuple[Float64, list[Path]]:
    """Return stamps [N] and the image at each, in the order of the lines."""

    def image(text: str) -> Path:
        name = text.rstrip(",")
        if not Path(name).suffix[1:].isalpha():
            raise ValueError(name)
        return path.parent / name.replace("\\", "/")

    rows = dict.fromkeys(_read_table(path, "timestamp filename", image))  # a line counts once
    return np.array([stamp for stamp, _ in rows]), [file for _, file in rows]


def read_trajectory(path: Path) -> tuple[Float64, Pose]:
    """Return stamps [N] in rising order, and `world_from_camera` [N, 4, 4] at each."""

    def pose(text: str) -> list[float]:
        row = [float(field) for field in _fields(text)]
        if len(row) != 7 or abs(math.hypot(*row[3:]) - 1) > 0.1:
            raise ValueError(text)
        return row

    lines = _read_table(path, poses.TUM_COLUMNS, pose)
    by_stamp = dict(lines)
    if clashes := sum(row != by_stamp[stamp] for stamp, row in lines):
        log.warning("%s: skipped %d lines whose stamp comes again later.", path, clashes)
    stamps = np.array(sorted(by_stamp))
    rows = [by_stamp[stamp] for stamp in stamps]
    known = np.isfinite(rows).all(axis=1)  # motion capture writes NaN while it sees no marker
    if not known.any():
        raise InputError(f"{path} holds no pose. It must list '{poses.TUM_COLUMNS}'.")
    return stamps[known], poses.from_tum(np.array(rows)[known])


def read_matrices(path: Path) -> Pose:
    """Return the row-major poses [N, 4, 4] of a file; one that is not finite is unknown."""
    columns = "the 16 numbers of each pose"
    rows = _parse_lines(path, columns, lambda text: [float(x) for x in _fields(text)])
    if (
        len({len(row) for row in rows}) > 1
        or len(rows) * len(rows[0]) % 16
        or len(rows[0]) not in (4, 16)
    ):
        raise InputError(f"{path} must list {columns}, on one line or on four. Correct it.")
    return np.reshape(rows, (-1, 4, 4))


def _fields(text: str) -> list[str]:
    return _SEPARATOR.split(text.rstrip(","))


def _read_table[Value](
    path: Path, columns: str, parse: Callable[[str], Value]
) -> list[tuple[float, Value]]:
    def row(text: str) -> tuple[float, Value]:
        stamp, rest = _SEPARATOR.split(text, maxsplit=1)
        return in_seconds(_number(stamp)), parse(rest)

    return _parse_lines(path, columns, row)


def _parse_lines[Value](path: Path, columns: str, parse: Callable[[str], Value]) -> list[Value]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"Cannot read {path}: {cause}. It must list '{columns}'.") from None
    rows = []
    for number, line in enumerate(lines, start=1):
        if text := line.partition("#")[0].strip():
            try:
                rows.append(parse(text))
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected '{columns}' but found {text[:80]!r}. "
                    "Correct the line, or start it with #."
                ) from None
    if not rows:
        raise InputError(f"{path} is empty. It must list '{columns}'.")
    return rows


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value
