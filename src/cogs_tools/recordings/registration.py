"""Registering depth to the colour camera."""

import numpy as np

from cogs_core.arrays import Float32
from cogs_core.geometry.camera import Intrinsics
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.compiling import kernel
from cogs_tools.recordings.reader import DepthCamera

f32 = np.float32


def register_depth(depth: Float32, camera: DepthCamera, color: Lens) -> Float32:
    """Return metres [H, W] as raw depth of the colour camera's lens."""
    if camera.lens.distortion:
        depth = camera.lens.undistort_depth(depth)
    registered = np.full((color.raw.height, color.raw.width), np.inf, f32)
    ours, theirs = camera.lens.pinhole.intrinsics, color.pinhole.intrinsics
    _splat(depth, ours, camera.color_from_depth, theirs, registered)
    registered[np.isinf(registered)] = 0
    return color.distort_depth(registered)


@kernel
def _splat(depth: Float32, ours: Intrinsics, pose: Pose, theirs: Intrinsics, out: Float32) -> None:
    """Z-buffer each depth pixel over its whole footprint, so that a finer image has no gaps."""
    fx, fy, cx, cy = ours
    gx, gy, dx, dy = theirs
    half_u, half_v = 0.55 * max(gx / fx, 1), 0.55 * max(gy / fy, 1)
    height, width = out.shape
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            d = depth[v, u]
            if not d > 0:
                continue
            x, y = (u - cx) / fx * d, (v - cy) / fy * d
            z = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * d + pose[2, 3]
            column = gx * (pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * d + pose[0, 3]) / z + dx
            row = gy * (pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * d + pose[1, 3]) / z + dy
            if not (z > 0 and -1 < column < width and -1 < row < height):
                continue
            left, right = int(np.ceil(column - half_u)), int(np.floor(column + half_u))
            for r in range(max(int(np.ceil(row - half_v)), 0), min(int(row + half_v) + 1, height)):
                for c in range(max(left, 0), min(right + 1, width)):
                    out[r, c] = min(out[r, c], f32(z))
