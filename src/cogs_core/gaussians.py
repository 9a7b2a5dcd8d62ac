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
# A new attribute goes after these, with its learning rate and bounds in `optimiser.py`.
ATTRIBUTES = {
    "mean": MEAN,
    "log_scale": LOG_SCALE,
    "rotation": ROTATION,
    "logit_opacity": slice(LOGIT_OPACITY, LOGIT_OPACITY + 1),
    "color": COLOR,
}
COLUMNS: int = max(columns.stop for columns in ATTRIBUTES.values())
FADED = -3.5  # logit of opacity; a fainter Gaussian is pruned
BRIGHTEST = 2.0  # colour may pass 1, for highlights that only the darker exposures resolve


def no_gaussians() -> Gaussians:
    return np.empty((0, COLUMNS), np.float32)


def per_column(**by_attribute: float) -> Float32:
    """Return a row [COLUMNS] from one number for each of the `ATTRIBUTES`."""
    row = np.empty(COLUMNS, np.float32)
    for name, columns in ATTRIBUTES.items():
        row[columns] = by_attribute[name]
    return row


def transform_gaussians(a_from_b: Pose, in_b: Gaussians) -> Gaussians:
    """Restate Gaussians in another frame."""
    w, x, y, z = Rotation.from_matrix(a_from_b[:3, :3]).as_quat(scalar_first=True)
    left_product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    in_a = in_b.copy()
    in_a[:, MEAN] = poses.transform(a_from_b, in_b[:, MEAN])
    in_a[:, ROTATION] = in_b[:, ROTATION] @ left_product.T
    return in_a
