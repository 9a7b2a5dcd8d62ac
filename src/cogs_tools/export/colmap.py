"""The keyframes as a COLMAP data set in text form, which Gaussian and NeRF trainers read."""

from pathlib import Path

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_tools.export.points import point_cloud
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions
from cogs_tools.render import write_picture

_SPACING = 0.03  # metres between the points that a trainer starts from


def write_colmap(map_: Map, folder: Path, options: ExportOptions) -> None:
    cameras: dict[Camera, int] = {}
    images = []
    for number, (keyframe, pose, frame) in enumerate(map_.keyframe_images(), start=1):
        # Not the robot's name, since the format ends a name at its first space.
        name = f"robot{map_.robots.index(keyframe.robot)}_{number:06d}.jpg"
        write_picture(folder / "images" / name, frame.color)
        tx, ty, tz, qx, qy, qz, qw = poses.to_tum(poses.invert(pose)).tolist()
        camera = cameras.setdefault(keyframe.lens.pinhole, len(cameras) + 1)
        images.append(f"{number} {qw} {qx} {qy} {qz} {tx} {ty} {tz} {camera} {name}\n\n")

    (model := folder / "sparse" / "0").mkdir(parents=True)
    (model / "images.txt").write_text("".join(images))
    # COLMAP's pixel centres lie at halves.
    lines = (
        f"{number} PINHOLE {c.width} {c.height} {c.fx} {c.fy} {c.cx + 0.5} {c.cy + 0.5}\n"
        for c, number in cameras.items()
    )
    (model / "cameras.txt").write_text("".join(lines))
    points = point_cloud(map_, options.resolution or _SPACING)
    rows = np.column_stack([1 + np.arange(len(points)), points, np.zeros(len(points))])
    np.savetxt(model / "points3D.txt", rows, "%d %.4f %.4f %.4f %d %d %d %d")
