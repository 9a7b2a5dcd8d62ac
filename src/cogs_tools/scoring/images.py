"""How well a render matches the recorded frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from cogs_core.arrays import Bytes, Float32


@dataclass(frozen=True)
class ImageScores:
    """Means over images."""

    psnr: float  # dB, over all pixels
    ssim: float
    depth_l1_cm: float | None  # where the sensor gave depth
    images: int


def score_image(color: Bytes, depth: Float32, photo: Bytes, measured_depth: Float32) -> ImageScores:
    ssim = structural_similarity(
        color.astype(np.float32), photo.astype(np.float32), data_range=255, channel_axis=2,
        gaussian_weights=True, use_sample_covariance=False,
    )  # fmt: skip
    errors = abs(depth - measured_depth)[measured_depth > 0]
    depth_l1 = 100 * float(errors.mean()) if errors.size else None
    return ImageScores(cv2.PSNR(color, photo), float(ssim), depth_l1, 1)


def average(scores: list[ImageScores]) -> ImageScores | None:
    if not scores:
        return None
    psnr, ssim = np.mean([(each.psnr, each.ssim) for each in scores], axis=0).tolist()
    depths = [each.depth_l1_cm for each in scores if each.depth_l1_cm is not None]
    return ImageScores(psnr, ssim, float(np.mean(depths)) if depths else None, len(scores))
