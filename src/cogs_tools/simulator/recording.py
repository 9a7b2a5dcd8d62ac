"""Recordings in the TUM RGB-D layout, with a ROS calibration file."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import yaml

from cogs_core.arrays import Array
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose, to_tum
from cogs_tools.simulator.room import Room
from cogs_tools.simulator.sensor import Flaws, Sensor

_IDEAL = Flaws()
_DEPTH_UNITS_PER_METRE = 5000
_THREADS = 4  # each holds a supersampled image, so more would mostly cost memory


def write_recording(
    folder: Path, room: Room, camera: Camera, world_from_cameras: Pose, flaws: Flaws = _IDEAL
) -> None:
    """Render the room from poses [N, 4, 4] and write images, ground truth and calibration."""
    sensor = Sensor(room, camera, world_from_cameras, flaws)
    stamps = sensor.stamps
    for kind, suffix in ("rgb", "jpg"), ("depth", "png"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        lines = (f"{stamp:.6f} {kind}/{stamp:.6f}.{suffix}\n" for stamp in stamps)
        (folder / f"{kind}.txt").write_text("".join(lines))
    truth = np.column_stack([stamps, to_tum(world_from_cameras)])
    np.savetxt(folder / "groundtruth.txt", truth, "%.6f", header="stamp tx ty tz qx qy qz qw")
    calibration = yaml.safe_dump(
        _calibration(camera, flaws), sort_keys=False, default_flow_style=None
    )
    (folder / "camera.yaml").write_text(calibration)

    def write_images(number: int) -> None:
        frame, stamp = sensor.capture(number), stamps[number]
        color = cv2.cvtColor(frame.color, cv2.COLOR_RGB2BGR)
        depth = np.rint(frame.depth * _DEPTH_UNITS_PER_METRE).astype(np.uint16)
        # Unlike cv2.imwrite, writing the bytes raises when it fails.
        _, jpeg = cv2.imencode(".jpg", color, [cv2.IMWRITE_JPEG_QUALITY, 95])
        (folder / f"rgb/{stamp:.6f}.jpg").write_bytes(jpeg.tobytes())
        (folder / f"depth/{stamp:.6f}.png").write_bytes(cv2.imencode(".png", depth)[1].tobytes())

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(write_images, range(len(stamps))))


def _calibration(camera: Camera, flaws: Flaws) -> dict[str, object]:
    def entry(matrix: Array) -> dict[str, object]:
        return {"rows": len(matrix), "cols": matrix.shape[1], "data": matrix.ravel().tolist()}

    return {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": "simulator",
        "camera_matrix": entry(camera.matrix),
        "distortion_model": "plumb_bob",
        "distortion_coefficients": entry(np.array([flaws.distortion])),
        "rectification_matrix": entry(np.eye(3)),
        "projection_matrix": entry(camera.matrix @ np.eye(3, 4)),
        "depth_projection": "pinhole" if flaws.pinhole_depth else "distorted",
    }
