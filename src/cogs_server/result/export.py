"""Writing the store out as trajectories and PLY files."""

from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from cogs_core import poses
from cogs_core.arrays import Float64
from cogs_core.poses import TUM_COLUMNS, Pose
from cogs_server.components import Component, Track, largest_first, read_scene
from cogs_server.result.folder import COMPONENTS, KEYFRAMES, PLY, STATES, TRAJECTORIES
from cogs_server.result.ply import write_ply
from cogs_server.store import FrameState, Store


def export(store: Store, out: Path) -> tuple[list[list[str]], int]:
    """Write all components. Return each one's robots, and the largest one's Gaussian count."""
    robots, counts, index_of = [], [], {}
    for index, (component, tracks) in enumerate(largest_first(store)):
        folder = out / COMPONENTS / str(index) if index else out
        _export_tracks(component, tracks, folder)
        gaussians = read_scene(store, component, torch.device("cpu"))[0].in_world()
        write_ply(folder / PLY, gaussians)
        robots.append(component.robots)
        counts.append(len(gaussians))
        index_of[component.id] = index
    _export_states(store.frame_states(), index_of, out / STATES)
    return robots, counts[0] if counts else 0


def _export_tracks(component: Component, tracks: list[Track], folder: Path) -> None:
    for robot in component.robots:
        own, name = [track for track in tracks if track.robot == robot], f"{robot}.txt"
        stamps = np.concatenate([track.stamps for track in own])
        path = np.concatenate([track.world_from_cameras for track in own])
        _write_trajectory(folder / TRAJECTORIES / name, stamps, path)
        keyframes = [keyframe for track in own for keyframe in track.keyframes]
        stamps = np.array([keyframe.stamp for keyframe in keyframes])
        _write_trajectory(folder / KEYFRAMES / name, stamps, component.poses_of(keyframes))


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


def _write_trajectory(path: Path, stamps: Float64, world_from_cameras: Pose) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([stamps, poses.to_tum(world_from_cameras)])
    np.savetxt(path, table[stamps.argsort()], ["%.6f"] + ["%.9f"] * 7, header=TUM_COLUMNS)
