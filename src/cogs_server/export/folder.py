"""The names in a result folder, and how a new result takes the place of an old one."""

import fcntl
import glob
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cogs_core.errors import InputError

STORE, REPORT, PAGE, PLY = "map.sqlite", "report.json", "report.html", "map.ply"
TRAJECTORIES, KEYFRAMES, STATES, COMPONENTS = "trajectories", "keyframes", "states", "components"
EXPORTS = REPORT, PAGE, PLY, TRAJECTORIES, KEYFRAMES, STATES, COMPONENTS
RESULT = *EXPORTS, f"{STORE}-journal", STORE  # the store last: it makes a result complete
STAGING, IN_USE, _SCRATCH = ".draft", ".in-use", ".unfinished-"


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
    """Yield an empty draft folder. If all goes well, its `names` then replace those of `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_SCRATCH, dir=folder) as temporary:
        yield Path(temporary)
        publish(Path(temporary), folder, names)


def publish(staging: Path, folder: Path, names: Sequence[str]) -> None:
    """Move files in this order. After a crash, each is whole: either the old one or the new."""
    for name in names:
        for path in *(staging / name).rglob("*"), *staging.glob(glob.escape(name)):
            _flush(path)
    with TemporaryDirectory(prefix=_SCRATCH, dir=folder) as discarded:
        for name in names:
            old, new = folder / name, staging / name
            if old.exists() and not (old.is_file() and new.is_file()):
                old.rename(Path(discarded) / name)
            if new.exists():
                new.replace(old)
    _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
