"""Pose-dependent Gaussians.

Each Gaussian is one float32 row, stated in the camera frame of its anchor, the keyframe that
created it. Moving a keyframe therefore moves its part of the map.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from cogs_core.arrays import Float32
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose

Gaussians = Float32  # [N, COLUMNS]

MEAN = slice(0, 3)  # metres
LOG_SCALE = slice(3, 6)  # natural log of the standard deviations in metres
ROTATION = slice(6, 10)  # quaternion w, x, y, z, of any length
LOGIT_OPACITY = 10
COLOR = slice(11, 14)  # RGB in 0..1, the same from every direction
COLUMNS = 14
BRIGHTEST = 2.0  # colour may pass 1, for highlights that only the darker exposures resolve


def no_gaussians() -> Gaussians:
    return np.empty((0, COLUMNS), np.float32)


def per_column(
    mean: float, log_scale: float, rotation: float, logit_opacity: float, color: float
) -> Float32:
    """Spread one number for each attribute over a row."""
    row = np.empty(COLUMNS, np.float32)
    row[MEAN], row[LOG_SCALE], row[ROTATION] = mean, log_scale, rotation
    row[LOGIT_OPACITY], row[COLOR] = logit_opacity, color
    return row


def transform_gaussians(a_from_b: Pose, in_b: Gaussians) -> Gaussians:
    """Restate Gaussians in another frame."""
    w, x, y, z = Rotation.from_matrix(a_from_b[:3, :3]).as_quat(scalar_first=True)
    left_product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    in_a = in_b.copy()
    in_a[:, MEAN] = poses.transform(a_from_b, in_b[:, MEAN])
    in_a[:, ROTATION] = in_b[:, ROTATION] @ left_product.T
    return in_a
