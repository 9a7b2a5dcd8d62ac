"""Open3D's dense SLAM on each recording in turn: python benchmarks/peers/dense_slam.py FOLDER...

Voxels are 1.2 cm, depth is cut at 4 m, and all else is Open3D's default. It reads the TUM layout
by itself, so that none of its time is Co-GS's.
"""

import sys
from pathlib import Path

import numpy as np
import open3d as o3d
import yaml

VOXEL, BLOCKS, SCALE, RANGE = 0.012, 10_000, 5000.0, 4.0


def listed(folder, index):
    rows = np.loadtxt(folder / index, dtype=str)
    return rows[:, 0].astype(float), rows[:, 1]


def map_recording(folder):
    camera = yaml.safe_load((folder / "camera.yaml").read_text())
    matrix = o3d.core.Tensor(np.reshape(camera["camera_matrix"]["data"], (3, 3)).astype(float))
    size, cpu = (camera["image_height"], camera["image_width"]), o3d.core.Device("CPU:0")
    slam, pose = o3d.t.pipelines.slam, o3d.core.Tensor(np.eye(4))
    model = slam.Model(VOXEL, 16, BLOCKS, pose, cpu)
    given, cast = slam.Frame(*size, matrix, cpu), slam.Frame(*size, matrix, cpu)
    depth_stamps, depths = listed(folder, "depth.txt")
    for number, (stamp, color) in enumerate(zip(*listed(folder, "rgb.txt"), strict=True)):
        for kind, name in ("color", color), ("depth", depths[abs(depth_stamps - stamp).argmin()]):
            given.set_data_from_image(kind, o3d.t.io.read_image(str(folder / name)))
        if number:
            pose = pose @ model.track_frame_to_model(given, cast, SCALE, RANGE).transformation
        model.update_frame_pose(number, pose)
        model.integrate(given, SCALE, RANGE)
        model.synthesize_model_frame(cast, SCALE, 0.1, RANGE, enable_color=False)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        map_recording(Path(each))
