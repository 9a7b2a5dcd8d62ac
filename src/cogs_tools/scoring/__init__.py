"""`cogs eval`: a result against its recordings. Only this package reads ground truth."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from cogs_core.errors import InputError
from cogs_core.frame import Frame
from cogs_core.kernels.threads import parallel_map
from cogs_server.components import Track, largest_first
from cogs_server.result.folder import STORE
from cogs_server.result.report import Report
from cogs_server.store import Store
from cogs_tools.progress import progress
from cogs_tools.recordings import open_recording, open_recordings
from cogs_tools.recordings.recording import Recording
from cogs_tools.recordings.tables import read_trajectory
from cogs_tools.render import Shot, plan_shots
from cogs_tools.scoring.images import ImageScores, average, score_image
from cogs_tools.scoring.trajectories import TrajectoryError, joint_error, truth_at

_BATCH = 32  # frames in memory at a time


@dataclass(frozen=True)
class Scores:
    components: int
    tracked: float  # share of all frames that lie in the largest component
    trajectory: TrajectoryError | None  # of the largest component
    keyframes: ImageScores | None
    held_out: ImageScores | None

    def __str__(self) -> str:
        split = " (failed merge: ATE and frames tracked cover only the largest)"
        lines = [
            f"Components       {self.components}{split if self.components > 1 else ''}",
            f"Frames tracked   {self.tracked:.1%}",
        ]
        if error := self.trajectory:
            lines.append(f"Joint ATE        {error.ate_cm:.3f} cm over {error.frames} frames")
            lines.append(f"Rotation error   {error.rotation_degrees:.3f} degrees")
        else:
            lines.append("Joint ATE        not computed: it needs each robot's groundtruth.txt")
        for title, images in ("Keyframes", self.keyframes), ("Held-out frames", self.held_out):
            if images:
                depth = "none" if images.depth_l1_cm is None else f"{images.depth_l1_cm:.2f} cm"
                lines.append(
                    f"{title:<17}PSNR {images.psnr:.2f} dB, SSIM {images.ssim:.3f}, "
                    f"depth L1 {depth} over {images.images} images"
                )
        return "\n".join(lines)


def evaluate(result: Path, device: torch.device, sources: Sequence[Path] = ()) -> Scores:
    """Score against `sources`, and for other robots against the recordings that were mapped."""
    report = Report.read(result)
    recordings = open_recordings(sources)
    for robot in sorted(report.frames.keys() - recordings.keys()):
        if robot not in report.sources or not report.sources[robot].exists():
            raise InputError(
                f"Cannot find the recording of robot {robot!r}. After {result}, "
                "name its source, which must be called like the robot."
            )
        recordings[robot] = open_recording(report.sources[robot])
    with closing(Store(result / STORE)) as store:
        _, tracks = largest_first(store)[0]
        trajectory = _score_tracks(tracks, recordings)
        keyframes = _score_shots(plan_shots(store, None, device), recordings, "keyframes")
        shots = plan_shots(store, report.holdout, device) if report.holdout else []
        held_out = _score_shots(shots, recordings, "held-out frames") if shots else None
    frames = sum(report.frames.values())
    tracked = sum(len(track.stamps) for track in tracks) / frames
    return Scores(len(report.components), tracked, trajectory, keyframes, held_out)


def _score_tracks(tracks: list[Track], recordings: dict[str, Recording]) -> TrajectoryError | None:
    files = {track.robot: recordings[track.robot].path / "groundtruth.txt" for track in tracks}
    if not all(file.exists() for file in files.values()):
        return None
    truths = {robot: read_trajectory(file) for robot, file in files.items()}
    estimated, true, scored = [], [], set()
    for track in tracks:
        truth, known = truth_at(track.stamps, *truths[track.robot])
        estimated.append(track.world_from_cameras[known])
        true.append(truth[known])
        scored |= {track.robot} if known.any() else set()
    if unscored := sorted(files.keys() - scored):
        raise InputError(
            f"{files[unscored[0]]} has no pose at the time of any frame. "
            "Its stamps must be on the clock of rgb.txt, in seconds."
        )
    return joint_error(np.concatenate(estimated), np.concatenate(true))


def _score_shots(
    shots: list[Shot], recordings: dict[str, Recording], title: str
) -> ImageScores | None:
    def score(pair: tuple[Shot, Frame]) -> ImageScores:
        shot, frame = pair
        bar.update()
        return score_image(*shot.take(), frame.color, shot.lens.undistort(frame).depth)

    scores = []
    with progress(f"Scoring {title}", "image", len(shots)) as bar:
        for robot, recording in recordings.items():
            own = sorted((shot for shot in shots if shot.robot == robot), key=lambda s: s.stamp)
            pairs = zip(own, recording.frames_at([shot.stamp for shot in own]), strict=True)
            while batch := list(islice(pairs, _BATCH)):
                scores += parallel_map(score, batch)
    return average(scores)
