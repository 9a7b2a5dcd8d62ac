"""A keyframe's images, laid out for comparison with renders."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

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
