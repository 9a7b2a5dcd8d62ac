"""A scene as a camera would show it."""

import cv2
import numpy as np
from torch import Tensor

from cogs_core.arrays import Bytes, Float32
from cogs_core.frame import Frame
from cogs_core.lens import Lens
from cogs_core.mapping.exposure import expose
from cogs_core.mapping.scene import Scene
from cogs_core.poses import Pose
from cogs_core.rendering.conventions import ALPHA, DEPTH, RGB
from cogs_core.shutter import Shutter


def photograph(
    scene: Scene,
    world_from_camera: Pose,
    lens: Lens,
    exposure: Tensor | None = None,
    shutter: Shutter | None = None,
) -> tuple[Bytes, Float32]:
    """Return RGB [H, W, 3] through the lens, and undistorted depth [H, W], 0 where empty."""
    image = scene.draw(world_from_camera, lens.pinhole)
    color = image[RGB] if exposure is None else expose(image[RGB], exposure)
    planes = (255 * color).clamp(0, 255).round().byte().cpu().numpy()
    depth = (image[DEPTH] / image[ALPHA].clamp(min=1e-6)).cpu().numpy()
    frame = Frame(0.0, np.asarray(cv2.merge(list(planes)), np.uint8), depth)
    frame = shutter.roll(frame, lens.pinhole) if shutter else frame
    return lens.distort(frame.color), frame.depth
