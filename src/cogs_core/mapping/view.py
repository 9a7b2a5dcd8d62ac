"""A keyframe's images, laid out for comparison with renders."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from cogs_core.arrays import Mask
from cogs_core.camera import Camera
from cogs_core.frame import Frame
from cogs_core.lens import Lens


@dataclass(frozen=True)
class View:
    camera: Camera
    color: Tensor  # [3, H, W] uint8
    depth: Tensor  # [H, W] float32 metres; 0 where unknown
    visible: Tensor  # [H, W] bool; the other pixels are ignored
    guessed_depth: Tensor | None = None  # [h, w], of any size: metres, where there is no depth

    @classmethod
    def of(
        cls, undistorted: Frame, lens: Lens, device: torch.device, ignored: Mask | None = None
    ) -> "View":
        color = np.ascontiguousarray(undistorted.color.transpose(2, 0, 1))
        depth, visible = undistorted.depth, lens.visible
        if ignored is not None and ignored.any():
            depth, visible = depth * ~ignored, visible & ~ignored
        planes = (torch.from_numpy(x).to(device) for x in (color, depth, visible))
        return cls(lens.pinhole, *planes)

    def dense_depth(self) -> Tensor:
        """Return the depth [H, W] with its holes filled, if there is a guess to fill them."""
        if self.guessed_depth is None:
            return self.depth
        guess = interpolate(self.guessed_depth[None, None], self.depth.shape, mode="nearest-exact")
        return self.depth.where(self.depth > 0, guess[0, 0])
