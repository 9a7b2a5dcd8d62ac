"""A keyframe's images, laid out for comparison with renders."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from cogs_core.arrays import Float32, Mask
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.optimisation.clusters import OCCLUSION_CELL
from cogs_core.transfer import upload

_OCCLUSION_MARGIN = 1.25  # times the farthest depth that was measured in a cell
_MIN_MEASURED = 0.9  # share of a cell's pixels that must have depth for it to occlude


@dataclass(frozen=True)
class View:
    camera: Camera
    color: Tensor  # [3, H, W] uint8
    depth: Tensor  # [H, W] float32 metres; 0 where unknown
    visible: Tensor  # [H, W] bool; the other pixels are ignored
    occlusion_depth: Float32 | None = None  # for each image cell: metres past which all is hidden
    guessed_depth: Tensor | None = None  # [h, w], of any size: metres, where there is no depth

    @classmethod
    def of(
        cls, undistorted: Frame, lens: Lens, device: torch.device, ignored: Mask | None = None
    ) -> "View":
        color = np.ascontiguousarray(undistorted.color.transpose(2, 0, 1))
        depth, visible = undistorted.depth, lens.visible
        if ignored is not None and ignored.any():
            depth, visible = depth * ~ignored, visible & ~ignored
        planes = upload(color, device), upload(depth, device), upload(visible, device)
        return cls(lens.pinhole, *planes, _occlusion_depth(depth))

    @property
    def nbytes(self) -> int:
        return self.color.nbytes + self.depth.nbytes + self.visible.nbytes

    def dense_depth(self) -> Tensor:
        """Return the depth [H, W] with its holes filled, if there is a guess to fill them."""
        if self.guessed_depth is None:
            return self.depth
        guess = interpolate(self.guessed_depth[None, None], self.depth.shape, mode="nearest-exact")
        return self.depth.where(self.depth > 0, guess[0, 0])


def _occlusion_depth(depth: Float32) -> Float32:
    cell, corners = (OCCLUSION_CELL,) * 2, np.s_[::OCCLUSION_CELL, ::OCCLUSION_CELL]
    farthest = cv2.dilate(depth, np.ones(cell, np.uint8), anchor=(0, 0))[corners]
    measured = cv2.blur((depth > 0).view(np.uint8) * np.uint8(255), cell, anchor=(0, 0))[corners]
    occludes = measured > 255 * _MIN_MEASURED
    return np.where(occludes, _OCCLUSION_MARGIN * farthest, np.inf).astype(np.float32)
