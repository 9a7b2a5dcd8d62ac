"""A scene as a camera would show it."""

import cv2
from torch import Tensor

from cogs_core.arrays import Bytes, Float32
from cogs_core.lens import Lens
from cogs_core.mapping.exposure import expose
from cogs_core.mapping.scene import Scene
from cogs_core.poses import Pose
from cogs_core.rendering.conventions import ALPHA, DEPTH, RGB


def photograph(
    scene: Scene, world_from_camera: Pose, lens: Lens, exposure: Tensor | None = None
) -> tuple[Bytes, Float32]:
    """Return RGB [H, W, 3] through the lens, and undistorted depth [H, W], 0 where empty."""
    image = scene.draw(world_from_camera, lens.pinhole)
    color = image[RGB] if exposure is None else expose(image[RGB], exposure)
    planes = (255 * color).clamp(0, 255).round().byte().cpu().numpy()
    depth = image[DEPTH] / image[ALPHA].clamp(min=1e-6)
    return lens.distort(cv2.merge(list(planes))), depth.cpu().numpy()
