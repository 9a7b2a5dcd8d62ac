"""How a scene's Gaussians lie against what one keyframe measured."""

from typing import NamedTuple

from torch import Tensor

from cogs_core import poses
from cogs_core.gaussians import MEAN
from cogs_core.mapping.scene import Scene
from cogs_core.mapping.view import View
from cogs_core.poses import Pose
from cogs_core.rendering.conventions import NEAR_PLANE

_REACH = 3  # pixels by which depth and colour may disagree on where an edge is
_COARSE = 1.4  # a Gaussian seeded from this many times as far away would blur the view


class Sighting(NamedTuple):
    """Rows of the scene's Gaussians."""

    on_surface: Tensor
    floating: Tensor  # where the keyframe saw empty space
    coarse: Tensor  # on the surface, but made by a keyframe that saw it far less sharply


def depth_tolerance(depth: Tensor) -> Tensor:
    """Return by how many metres two measurements of one surface may differ."""
    return depth * (0.03 + 0.008 * depth)


def sight(scene: Scene, view: View, world_from_camera: Pose) -> Sighting:
    camera = view.camera
    rows, (gaussians, anchors, *_) = scene.visible(world_from_camera, camera, view.horizon)
    relative = gaussians.new_tensor(poses.invert(world_from_camera) @ scene.world_from_anchors)
    pose, means = relative[:, :3].index_select(0, anchors), gaussians[:, MEAN]
    x, y, z = (pose[..., 3] + (pose[..., :3] * means[:, None]).sum(dim=2)).T
    u = (camera.fx * x / z + camera.cx).round().long()
    v = (camera.fy * y / z + camera.cy).round().long()
    inside = (z > NEAR_PLANE) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    du, dv = _REACH * u.new_tensor([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])[..., None]
    around = view.depth[(v + dv).clamp(0, camera.height - 1), (u + du).clamp(0, camera.width - 1)]
    gap, tolerance = around - z, depth_tolerance(z)
    on_surface = inside & (gap.abs() < tolerance).any(dim=0)
    floating = inside & (gap > tolerance).all(dim=0)
    coarse = on_surface & (means[:, 2] > _COARSE * z)
    return Sighting(rows[on_surface], rows[floating], rows[coarse])
