"""The `.splat` file of web viewers: 32 bytes a Gaussian, the most visible first."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])


def write_splat(map_: Map, path: Path, _: ExportOptions) -> None:
    gaussians = map_.gaussians
    opacity, rotations = expit(gaussians[:, LOGIT_OPACITY]), gaussians[:, ROTATION]
    rows = np.empty(len(gaussians), _ROW)
    rows["mean"], rows["scale"] = gaussians[:, MEAN], np.exp(gaussians[:, LOG_SCALE])
    rows["rgba"] = np.rint(255 * np.column_stack([gaussians[:, COLOR], opacity]).clip(0, 1))
    unit = rotations / np.linalg.norm(rotations, axis=1, keepdims=True)
    rows["wxyz"] = np.rint(128 + 128 * unit).clip(0, 255)
    rows[np.argsort(-opacity * rows["scale"].prod(axis=1))].tofile(path)
