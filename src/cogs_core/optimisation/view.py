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
from cogs_core.optimisation.clusters import HORIZON_CELL
from cogs_core.transfer import upload

_BEYOND = 1.25  # times the farthest depth that was measured in a cell
_MEASURED = 0.9  # share of a cell that needs depth, or anything may lie behind it


@dataclass(frozen=True)
class View:
    camera: Camera
    color: Tensor  # [3, H, W] uint8
    depth: Tensor  # [H, W] float32 metres; 0 where unknown
    visible: Tensor  # [H, W] bool; the other pixels are ignored
    horizon: Float32 | None = None  # for each cell of the image, metres past which all is hidden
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
        return cls(lens.pinhole, *planes, _horizon(depth))

    @property
    def nbytes(self) -> int:
        return self.color.nbytes + self.depth.nbytes + self.visible.nbytes

    def dense_depth(self) -> Tensor:
        """Return the depth [H, W] with its holes filled, if there is a guess to fill them."""
        if self.guessed_depth is None:
            return self.depth
        guess = interpolate(self.guessed_depth[None, None], self.depth.shape, mode="nearest-exact")
        return self.depth.where(self.depth > 0, guess[0, 0])


def _horizon(depth: Float32) -> Float32:
    cell, corners = (HORIZON_CELL,) * 2, np.s_[::HORIZON_CELL, ::HORIZON_CELL]
    farthest = cv2.dilate(depth, np.ones(cell, np.uint8), anchor=(0, 0))[corners]
    measured = cv2.blur((depth > 0).view(np.uint8) * np.uint8(255), cell, anchor=(0, 0))[corners]
    return np.where(measured > 255 * _MEASURED, _BEYOND * farthest, np.inf).astype(np.float32)
