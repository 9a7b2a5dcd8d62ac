"""The names in a result folder, and how a new result takes the place of an old one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cogs_core.errors import InputError

STORE, REPORT, PAGE, PLY = "map.sqlite", "report.json", "report.html", "map.ply"
TRAJECTORIES, KEYFRAMES, STATES, COMPONENTS = "trajectories", "keyframes", "states", "components"
EXPORTS = REPORT, PAGE, PLY, TRAJECTORIES, KEYFRAMES, STATES, COMPONENTS
RESULT = STORE, f"{STORE}-journal", *EXPORTS


def refuse_to_overwrite(
    folder: Path,
    names: Sequence[str] = RESULT,
    remedy: str = "Choose another --out, or pass --overwrite.",
) -> None:
    if taken := [folder / name for name in names if (folder / name).exists()]:
        raise InputError(f"{taken[0]} already exists. {remedy}")


@contextmanager
def replacing(folder: Path, names: Sequence[str] = RESULT) -> Iterator[Path]:
    """Yield an empty draft folder. If all goes well, its `names` then replace those of `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=folder) as temporary:
        draft = Path(temporary)
        yield draft
        for name in names:
            if (folder / name).exists():
                (folder / name).rename(draft / f"old-{name}")
            if (draft / name).exists():
                (draft / name).rename(folder / name)
