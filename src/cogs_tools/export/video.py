"""A fly-through: the robots' paths one after another, smoothed and at constant speed."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_tools.extras import require
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions
from cogs_tools.progress import progress

_RATE = 30  # frames a second
_METRES_PER_RADIAN = 1.0  # the path length that a rotation counts as
_SMOOTHING = 0.25  # metres along the path


def write_video(map_: Map, path: Path, options: ExportOptions) -> None:
    av = require("av", "video")
    camera = map_.keyframes[0].lens.pinhole
    camera = camera.resized(camera.width // 2 * 2, camera.height // 2 * 2)  # as H.264 needs
    paths = [
        t.world_from_cameras if len(t.stamps) else map_.component.poses_of(t.keyframes)
        for t in map_.tracks
    ]
    flight = plan_flight(paths, max(round(options.seconds * _RATE), 1))
    with av.open(str(path), "w") as file, progress("Filming", "frame", len(flight)) as bar:
        stream = file.add_stream("libx264", _RATE, {"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = camera.width, camera.height, "yuv420p"
        for pose in flight:
            file.mux(
                stream.encode(av.VideoFrame.from_ndarray(map_.render(pose, camera)[0], "rgb24"))
            )
            bar.update()
        file.mux(stream.encode())


def plan_flight(paths: list[Pose], frames: int) -> Pose:
    """Return about `frames` poses. It cuts between paths, since walls may lie between them."""
    travelled = []
    for path in paths:
        metres, radians = poses.distance_and_angle(np.concatenate([path[:1], path[:-1]]), path)
        travelled.append(np.cumsum(metres + _METRES_PER_RADIAN * radians + 1e-6))
    step, flight = sum(each[-1] for each in travelled) / frames, []
    for path, along in zip(paths, travelled, strict=True):
        rows = poses.to_tum(path)
        # Keep the quaternions' signs continuous, or interpolation would pass through zero.
        rows[1:, 3:] *= np.cumprod(np.sign(np.vecdot(rows[1:, 3:], rows[:-1, 3:]) + 1e-12))[:, None]
        wanted = np.linspace(0, along[-1], max(round(along[-1] / step), 1))
        even = np.column_stack([np.interp(wanted, along, column) for column in rows.T])
        sigma = min(_SMOOTHING / step, len(even))
        flight.append(poses.from_tum(gaussian_filter1d(even, sigma, axis=0, mode="nearest")))
    return np.concatenate(flight)
