"""The names in a result folder, and how a new result takes the place of an old one."""

import fcntl
import glob
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cogs_core.errors import InputError

STORE, REPORT, PAGE, PLY = "map.sqlite", "report.json", "report.html", "map.ply"
TRAJECTORIES, KEYFRAMES, STATES, COMPONENTS = "trajectories", "keyframes", "states", "components"
EXPORTS = REPORT, PAGE, PLY, TRAJECTORIES, KEYFRAMES, STATES, COMPONENTS
RESULT = *EXPORTS, f"{STORE}-journal", STORE  # the store last: it makes a result complete
STAGING, IN_USE, _SCRATCH = ".draft", ".in-use", ".unfinished-"
_PUBLISHING = "publishing"  # the mark of a replacement that has begun to move its files


def refuse_to_overwrite(
    folder: Path,
    names: Sequence[str] = RESULT,
    remedy: str = "Choose another --out, or pass --overwrite.",
) -> None:
    if taken := [folder / name for name in names if (folder / name).exists()]:
        raise InputError(f"{taken[0]} already exists. {remedy}")


@contextmanager
def occupying(folder: Path, marks_failure: bool = False) -> Iterator[None]:
    """Keep other writers out. The mark stays if this process is killed or, if asked, fails."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / IN_USE).open("a") as mark:
        try:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another Co-GS process is writing {folder}. Stop it, or choose another folder."
            ) from None
        for abandoned in folder.glob(f"{_SCRATCH}*"):
            shutil.rmtree(abandoned)
        try:
            yield
            marks_failure = False
        finally:
            if not marks_failure:
                (folder / IN_USE).unlink(missing_ok=True)


@contextmanager
def replacing(folder: Path, names: Sequence[str] = RESULT) -> Iterator[Path]:
    """Yield an empty staging folder. If all goes well, its `names` replace those of `folder`."""
    scratch = _scratch(folder, names)
    try:
        with occupying(scratch), TemporaryDirectory(prefix=_SCRATCH, dir=scratch) as staging:
            yield Path(staging)
            (scratch / _PUBLISHING).touch()
            publish(Path(staging), folder, names)
            (scratch / _PUBLISHING).unlink()
    finally:
        with suppress(OSError):  # it stays while it holds a mark
            scratch.rmdir()


def is_partly_replaced(folder: Path, names: Sequence[str]) -> bool:
    """Tell whether `replacing` was interrupted while it moved these names into place."""
    return (_scratch(folder, names) / _PUBLISHING).exists()


def _scratch(folder: Path, names: Sequence[str]) -> Path:
    """A repeat gets the same folder, and so clears what a killed process left there."""
    return folder / f"{_SCRATCH}{Path(names[0]).name}"


def back_up(folder: Path) -> Path | None:
    """Copy the result that a folder holds, if any, and return where to."""
    if not (found := [folder / name for name in RESULT if (folder / name).exists()]):
        return None
    backup = folder / time.strftime("before-repair-%Y-%m-%d_%H-%M-%S")
    with replacing(backup) as staging:
        for path in found:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, staging / path.name)
    return backup


def publish(staging: Path, folder: Path, names: Sequence[str]) -> None:
    """Move files in this order. After a crash, each is whole: either the old one or the new."""
    for name in names:
        for path in *(staging / name).rglob("*"), *staging.glob(glob.escape(name)):
            _flush(path)
    with TemporaryDirectory(prefix=_SCRATCH, dir=staging) as discarded:
        for name in names:
            old, new = folder / name, staging / name
            if old.exists() and not (old.is_file() and new.is_file()):
                old.rename(Path(discarded) / name)
            if new.exists():
                old.parent.mkdir(exist_ok=True)
                new.replace(old)
    _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
