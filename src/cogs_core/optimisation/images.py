"""Rendering a scene through a real camera's exposure, rolling shutter and lens distortion."""

import cv2
import numpy as np
from torch import Tensor

from cogs_core.arrays import Array, Bytes, Float32
from cogs_core.frame import Frame
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import expose
from cogs_core.optimisation.scene import Scene
from cogs_core.registration.deskew import Shutter
from cogs_core.rendering.outputs import Rendering


def render_view(
    scene: Scene,
    world_from_camera: Pose,
    lens: Lens,
    exposure: Tensor | None = None,
    shutter: Shutter | None = None,
) -> tuple[Bytes, Float32]:
    """Return RGB [H, W, 3] through the lens, and undistorted depth [H, W], 0 where empty."""
    image = scene.draw(world_from_camera, lens.pinhole)
    return _through_camera((255 * _exposed(image, exposure)).round().byte(), image, lens, shutter)


def render_view_unrounded(
    scene: Scene, world_from_camera: Pose, lens: Lens, exposure: Tensor, shutter: Shutter
) -> tuple[Float32, Float32]:
    """Like `render_view`, but with RGB in 0..1 and not rounded."""
    image = scene.draw(world_from_camera, lens.pinhole)
    color, depth = _through_camera(_exposed(image, exposure), image, lens, shutter)
    return color.clip(0, 1), depth  # cubic resampling overshoots


def _exposed(image: Rendering, exposure: Tensor | None) -> Tensor:
    return (image.color if exposure is None else expose(image.color, exposure)).clamp(0, 1)


def _through_camera(
    color: Tensor, image: Rendering, lens: Lens, shutter: Shutter | None
) -> tuple[Array, Float32]:
    """Apply the shutter to colour [3, H, W] and to a render's depth, and the lens to colour."""
    depth = image.expected_depth()
    frame = Frame(0.0, np.asarray(cv2.merge(list(color.cpu().numpy()))), depth.cpu().numpy())
    frame = shutter.roll(frame, lens.pinhole) if shutter else frame
    return lens.distort(frame.color), frame.depth
