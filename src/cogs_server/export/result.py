"""Writing the store out as trajectories, PLY files and reports."""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from cogs_core.arrays import Float64
from cogs_core.devices import CPU
from cogs_core.geometry import poses
from cogs_core.geometry.poses import TUM_COLUMNS, Pose
from cogs_core.settings import Settings
from cogs_core.stopwatch import Stopwatch
from cogs_server.export.folder import COMPONENTS, KEYFRAMES, PAGE, PLY, STATES, TRAJECTORIES
from cogs_server.export.gallery import Comparison, Gallery
from cogs_server.export.origins import credit, read_origins
from cogs_server.export.page import write_page
from cogs_server.export.plan import Plan, draw_plan
from cogs_server.export.ply import write_ply
from cogs_server.export.report import Report, problems_of
from cogs_server.map.components import (
    Component,
    Track,
    numbered_components,
    read_scene,
    trajectory_of,
)
from cogs_server.map.store import FrameState, Store


class Exported(NamedTuple):
    """What the reports say of a component."""

    robots: list[str]
    gaussians: int
    plan: Plan
    comparisons: list[Comparison]


def export(
    store: Store,
    gallery: Gallery,
    out: Path,
    settings: Settings,
    device: torch.device,
    clock: Stopwatch,
    problems: list[str],
) -> Report:
    """Write all of a result but its store."""
    with clock("export"):
        parts = _export_components(store, gallery, out)
    keyframes, counts, traffic = store.keyframes(), store.frame_counts(), store.traffic()
    components = [part.robots for part in parts]
    report = Report(
        components=components,
        segments=len({keyframe.segment for keyframe in keyframes.values()}),
        keyframes=len(keyframes),
        gaussians=parts[0].gaussians if parts else 0,
        frames={robot: taken for robot, taken, _ in counts},
        tracked={robot: tracked for robot, _, tracked in counts},
        bytes_sent={robot: each.total() for robot, each in traffic.items()},
        bytes_by_kind={robot: dict(each) for robot, each in traffic.items()},
        seconds=clock.seconds(),
        device=device.type,
        settings=settings.model_dump(),
        problems=problems + problems_of(components, store.frame_states()),
    )
    credit(report, read_origins(store))
    report.write(out)
    comparisons = [each for part in parts for each in part.comparisons]
    write_page(out / PAGE, report, [part.plan for part in parts], comparisons)
    return report


def _export_components(store: Store, gallery: Gallery, out: Path) -> list[Exported]:
    exported, index_of, loops = [], {}, store.constraints("loop")
    for index, (component, tracks) in enumerate(numbered_components(store)):
        folder, index_of[component.id] = out / COMPONENTS / str(index) if index else out, index
        _export_tracks(component, tracks, folder)
        scene, anchors = read_scene(store, component, CPU)
        write_ply(folder / PLY, gaussians := scene.in_world())
        plan = draw_plan(component, tracks, gaussians, component.inliers(loops))
        comparisons = gallery.compare(store, scene, anchors)
        exported.append(Exported(component.robots, len(gaussians), plan, comparisons))
    _export_states(store.frame_states(), index_of, out / STATES)
    return exported


def _export_tracks(component: Component, tracks: list[Track], folder: Path) -> None:
    for robot in component.robots:
        name = f"{robot}.txt"
        write_trajectory(folder / TRAJECTORIES / name, *trajectory_of(robot, tracks))
        keyframes = [keyframe for keyframe in component.keyframes if keyframe.robot == robot]
        stamps = np.array([keyframe.stamp for keyframe in keyframes])
        write_trajectory(folder / KEYFRAMES / name, stamps, component.poses_of(keyframes))


def _export_states(frames: list[FrameState], index_of: dict[int, int], folder: Path) -> None:
    """Say of each frame whether it was tracked, and in which folder its pose is."""
    folder.mkdir(parents=True, exist_ok=True)
    for robot, own in groupby(frames, lambda frame: frame.robot):
        segments: dict[int, int] = {}
        lines = ["# timestamp state segment component\n"]
        for _, stamp, segment, is_tracked, component in own:
            number = segments.setdefault(segment, len(segments))
            where = "-" if component is None else index_of.get(component, "-")
            state = f"tracked {number} {where}" if is_tracked else "lost - -"
            lines.append(f"{stamp:.6f} {state}\n")
        (folder / f"{robot}.txt").write_text("".join(lines))


def write_trajectory(path: Path, stamps: Float64, world_from_cameras: Pose) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([stamps, poses.to_tum(world_from_cameras)])
    np.savetxt(
        path, table[stamps.argsort(stable=True)], ["%.6f"] + ["%.9f"] * 7, header=TUM_COLUMNS
    )
