"""How well a render matches the recorded frame."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from pytorch_msssim import ms_ssim
from skimage.metrics import structural_similarity

from cogs_core.arrays import Bytes, Float32
from cogs_core.errors import InputError
from cogs_tools.evaluation.perceptual import as_batch, lpips

_LEAST_SIDE = 161  # pixels that MS-SSIM's five scales need


@dataclass(frozen=True)
class ImageScores:
    """Means over images."""

    psnr: float  # dB, over all pixels
    ssim: float
    depth_l1_cm: float | None  # where the sensor gave depth
    images: int
    lpips: float | None


def score_image(color: Bytes, depth: Float32, photo: Bytes, measured_depth: Float32) -> ImageScores:
    ssim = structural_similarity(
        color.astype(np.float32), photo.astype(np.float32), data_range=255, channel_axis=2,
        gaussian_weights=True, use_sample_covariance=False,
    )  # fmt: skip
    errors = abs(depth - measured_depth)[measured_depth > 0]
    depth_l1 = 100 * float(errors.mean()) if errors.size else None
    return ImageScores(cv2.PSNR(color, photo), float(ssim), depth_l1, 1, lpips(color, photo))


def score_as_magic_slam(
    color: Float32, depth: Float32, photo: Bytes, measured_depth: Float32
) -> ImageScores:
    """Score RGB in 0..1: PSNR as the mean over channels, MS-SSIM, and holes as a depth of zero."""
    if min(photo.shape[:2]) < _LEAST_SIDE:
        raise InputError(f"MS-SSIM needs {_LEAST_SIDE} pixels a side. Use the default --protocol.")
    channels = zip(cv2.split(color), cv2.split(photo / np.float32(255)), strict=True)
    psnr = np.mean([cv2.PSNR(rendered, recorded, 1.0) for rendered, recorded in channels])
    with torch.inference_mode():
        ssim = float(ms_ssim(as_batch(color), as_batch(photo), data_range=1.0))
    depth_l1 = 100 * float(abs(depth - measured_depth).mean())
    return ImageScores(float(psnr), ssim, depth_l1, 1, lpips(color, photo))


def average(scores: list[ImageScores]) -> ImageScores | None:
    if not scores:
        return None
    psnr, ssim = np.mean([(each.psnr, each.ssim) for each in scores], axis=0).tolist()
    depth, perceptual = _mean([s.depth_l1_cm for s in scores]), _mean([s.lpips for s in scores])
    return ImageScores(psnr, ssim, depth, len(scores), perceptual)


def _mean(values: list[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return float(np.mean(known)) if known else None
