"""`cogs eval`: a result against its recordings. Only this package reads ground truth."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.threads import parallel_map
from cogs_core.optimisation.images import render_view_unrounded
from cogs_core.registration.deskew import Shutter
from cogs_server.export.folder import STORE
from cogs_server.export.report import Report
from cogs_server.map.components import Track, numbered_components, trajectory_of
from cogs_server.map.store import Store
from cogs_tools.evaluation.images import ImageScores, average, score_as_magic_slam, score_image
from cogs_tools.evaluation.perceptual import load_lpips
from cogs_tools.evaluation.scores import Scores
from cogs_tools.evaluation.trajectories import alignment, joint_error, truth_at
from cogs_tools.evaluation.truth import read_truth
from cogs_tools.options import Protocol, Selection
from cogs_tools.progress import progress
from cogs_tools.recordings import open_recording, open_recordings
from cogs_tools.recordings.recording import Recording
from cogs_tools.render import Shot, plan_shots

__all__ = ["Scores", "evaluate"]

_BATCH = 32  # frames in memory at a time

Paths = dict[str, tuple[Pose, Pose]]  # each robot's estimated and true poses [N, 4, 4]


def evaluate(
    result: Path,
    device: torch.device,
    sources: Sequence[Path] = (),
    protocol: Protocol = "cogs",
    novel_views: Path | None = None,
) -> Scores:
    """Score against `sources`, and for other robots against the recordings that were mapped."""
    report, as_magic_slam = Report.read(result), protocol == "magic-slam"
    recordings = _find_recordings(result, report, sources)
    with closing(Store(result / STORE)) as store:
        _, tracks = numbered_components(store)[0]
        keyframes = plan_shots(store, None, device)
        held_out = plan_shots(store, report.holdout, device) if report.holdout else []
    paths = _against_truth(tracks, recordings, only_keyframes=as_magic_slam)
    joint = [np.concatenate(side) for side in zip(*paths.values(), strict=True)]
    load_lpips()
    score = partial(_score_shots, protocol)
    novel = None
    if keyframes and (source := novel_views or (joint and _test_views(recordings.values()))):
        recording = open_recording(source, _shared_selection(report))
        novel = score(_novel_shots(recording, joint, keyframes[0]), {"": recording}, "novel views")
    return Scores(
        components=len(report.components),
        tracked=sum(len(track.stamps) for track in tracks) / sum(report.frames.values()),
        trajectory=joint_error(*joint) if joint else None,
        keyframes=score(keyframes, recordings, "keyframes"),
        held_out=score(held_out, recordings, "held-out frames") if held_out else None,
        novel=novel,
        robots={robot: joint_error(*path) for robot, path in paths.items()},
        protocol=protocol,
    )


def _shared_selection(report: Report) -> Selection:
    """Return how to read a whole recording that is no robot's: by what all robots were given."""
    others = report.other_selections.values()
    shared = {k: v for k, v in report.selection.items() if all(o.get(k) == v for o in others)}
    return Selection.model_validate(shared | {"start": 0, "end": None, "stride": 1})


def _find_recordings(result: Path, report: Report, sources: Sequence[Path]) -> dict[str, Recording]:
    @cache
    def opened(selection: Selection, *paths: Path) -> dict[str, Recording]:
        return open_recordings(paths, selection, checked=False)

    def selection_of(robot: str) -> Selection:
        return Selection.model_validate(report.other_selections.get(robot, report.selection))

    named = opened(selection_of(""), *sources)
    recordings = {r: opened(selection_of(r), *sources)[r] for r in named if r in report.frames}
    used = {each.path for each in recordings.values()}
    if stray := next((name for name, each in named.items() if each.path not in used), None):
        robots = ", ".join(report.frames)
        raise InputError(f"No robot is called {stray!r}. Name its source like one of {robots}.")
    for robot in sorted(report.frames.keys() - recordings.keys()):
        path = report.sources.get(robot)
        inside = opened(selection_of(robot), path) if path and path.exists() else {}
        # After a name clash, the robot's name has a folder as prefix, or --extend's number as
        # suffix.
        own = f"-{robot}", re.sub(r"-\d+$", "", f"-{robot}")
        names = [n for n in inside if len(inside) == 1 or any(o.endswith(f"-{n}") for o in own)]
        if not names:
            raise InputError(
                f"Cannot find the recording of robot {robot!r}. After {result}, "
                "name its source, which must be called like the robot."
            )
        recordings[robot] = inside[max(names, key=len)]
    return recordings


def _against_truth(
    tracks: list[Track], recordings: dict[str, Recording], only_keyframes: bool
) -> Paths:
    """Return nothing unless every robot has ground truth."""
    paths = {}
    for robot in dict.fromkeys(track.robot for track in tracks):
        if (truth := read_truth(recordings[robot])) is None:
            return {}
        stamps, estimated = trajectory_of(robot, tracks)
        true, known = truth_at(stamps, *truth)
        if only_keyframes:
            known &= np.isin(
                stamps, [k.stamp for t in tracks if t.robot == robot for k in t.keyframes]
            )
        if not known.any():
            raise InputError(
                f"The ground truth of {recordings[robot].path} has no pose at the time of any "
                "frame. Its stamps must be on the colour images' clock, in seconds."
            )
        paths[robot] = estimated[known], true[known]
    return paths


def _test_views(recordings: Iterable[Recording]) -> Path | None:
    """AriaMultiagent keeps a room's novel views in `test/<room>`, beside the rooms."""
    scene = next(iter(recordings)).path.parent
    folder = scene.parent / "test" / scene.name
    return folder if (folder / "traj.txt").exists() else None


def _novel_shots(recording: Recording, joint: list[Pose], like: Shot) -> list[Shot]:
    """Plan a shot at each true pose, brought into the map by the alignment that ATE uses."""
    if not joint or (truth := read_truth(recording)) is None:
        raise InputError(
            f"Novel views need true poses. Give them for {recording.path} and each robot."
        )
    world_from_truth = poses.invert(alignment(*joint))
    stamps = np.array([capture.stamp for capture in recording.captures()])
    true, known = truth_at(stamps, *truth)
    still, exposure = Shutter(np.zeros(6), 0.0), torch.zeros_like(like.exposure)
    return [
        Shot("", stamp, like.scene, world_from_truth @ pose, recording.lens, exposure, still)
        for stamp, pose in zip(stamps[known], true[known], strict=True)
    ]


def _score_shots(
    protocol: Protocol,
    shots: list[Shot],
    recordings: dict[str, Recording],
    title: str,
) -> ImageScores | None:
    def score(pair: tuple[Shot, Frame]) -> ImageScores:
        shot, frame = pair
        bar.update()
        recorded = frame.color, shot.lens.undistort_depth(frame.depth)
        if protocol == "magic-slam":
            camera = shot.world_from_camera, shot.lens, shot.exposure, shot.shutter
            return score_as_magic_slam(*render_view_unrounded(shot.scene, *camera), *recorded)
        return score_image(*shot.take(), *recorded)

    scores = []
    with progress(f"Scoring {title}", "image", len(shots)) as bar:
        for robot, recording in recordings.items():
            own = sorted((shot for shot in shots if shot.robot == robot), key=lambda s: s.stamp)
            pairs = zip(own, recording.frames_at([shot.stamp for shot in own]), strict=True)
            while batch := list(islice(pairs, _BATCH)):
                scores += parallel_map(score, batch)
    return average(scores)
