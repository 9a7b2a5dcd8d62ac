"""`cogs reproduce`: the paper's public sequences, with our figures beside the published ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from cogs_core.errors import InputError
from cogs_core.settings import Settings
from cogs_server.export.folder import refuse_to_overwrite
from cogs_tools.evaluation import Scores, evaluate
from cogs_tools.options import Selection
from cogs_tools.run import run

_DEPTHS = "", "*/", "*/*/"  # at which a download may lie under the root


class Sequence(NamedTuple):
    folders: tuple[str, ...]
    frames: int | None  # of each robot, as MAGiC-SLAM limits them
    ate_cm: float
    psnr: float
    novel_psnr: float | None = None


# Sim, Kim, Choi, Lee and Cho (2026), with pose-dependent refinement.
PUBLISHED = {
    "replica-apart-0": Sequence(("Apart-0",), 2500, 0.190, 46.9),
    "replica-apart-1": Sequence(("Apart-1",), 2500, 0.248, 39.0),
    "replica-apart-2": Sequence(("Apart-2",), 2500, 0.148, 41.4),
    "replica-office-0": Sequence(("Office-0",), 1500, 0.122, 45.3),
    "aria-room-0": Sequence(("room0",), 500, 0.805, 30.4, 26.0),
    "aria-room-1": Sequence(("room1",), 500, 1.362, 32.0, 22.4),
    "tum-desk": Sequence(
        ("rgbd_dataset_freiburg1_desk", "rgbd_dataset_freiburg1_desk2"), None, 2.11, 23.4
    ),
}


def reproduce(root: Path, out: Path, settings: Settings, overwrite: bool) -> Iterator[str]:
    """Yield the lines of a table, each when its sequence is done."""
    found = {name: _locate(root, each.folders) for name, each in PUBLISHED.items()}
    if not any(found.values()):
        folders = ", ".join(folder for each in PUBLISHED.values() for folder in each.folders)
        raise InputError(f"{root} holds none of {folders}. Name the folder that they are under.")
    for name in () if overwrite else PUBLISHED:
        refuse_to_overwrite(out / name)
    titles = "Sequence", "ATE, cm", "Joint ATE", "Keyframe PSNR", "Novel-view PSNR", "Components"
    yield _row(titles)
    for name, published in PUBLISHED.items():
        if sources := found[name]:
            report = run(
                sources, out / name, settings, None, overwrite, Selection(end=published.frames)
            )
            scores = evaluate(out / name, torch.device(report.device), protocol="magic-slam")
            yield _row((name, *_cells(scores, published)))
        else:
            yield _row((name, "not found"))
    yield "In brackets: the paper's figures. ATE is the mean of the robots' own, on keyframes."


def _locate(root: Path, folders: tuple[str, ...]) -> list[Path]:
    found = []
    for folder in folders:
        matches = (each for above in _DEPTHS for each in sorted(root.glob(above + folder)))
        # Aria's novel views, and Replica's single-robot scenes, have the same names.
        scenes = (each for each in matches if not (each / "results").exists())
        if (scene := next(scenes, None)) is None:
            return []
        found.append(scene)
    return found


def _cells(scores: Scores, published: Sequence) -> tuple[str, ...]:
    def beside(ours: float | None, theirs: float | None, digits: int) -> str:
        text = "-" if ours is None else f"{ours:.{digits}f}"
        return text if theirs is None else f"{text} ({theirs})"

    own = [each.ate_cm for each in scores.robots.values()]
    return (
        beside(float(np.mean(own)) if own else None, published.ate_cm, 3),
        beside(scores.trajectory.ate_cm if scores.trajectory else None, None, 3),
        beside(scores.keyframes.psnr if scores.keyframes else None, published.psnr, 1),
        beside(scores.novel.psnr if scores.novel else None, published.novel_psnr, 1),
        str(scores.components),
    )


def _row(cells: tuple[str, ...]) -> str:
    return "".join(f"{cell:<18}" for cell in cells).rstrip()
