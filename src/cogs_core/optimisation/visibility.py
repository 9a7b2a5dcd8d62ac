"""The visibility of a scene's Gaussians, tested against one keyframe's measured depth."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from cogs_core.arrays import Float32, Indices, Mask
from cogs_core.gaussians import MEAN
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Intrinsics
from cogs_core.geometry.free_space import is_behind, is_on_surface, sensor_tolerance, surface_offset
from cogs_core.geometry.poses import Pose
from cogs_core.kernels.compiling import kernel
from cogs_core.kernels.vectors import place
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.view import View
from cogs_core.rendering.conventions import NEAR_PLANE
from cogs_core.transfer import upload

_EDGE_MARGIN = 3  # pixels by which depth and colour may disagree on where an edge is
_COARSE = 1.4  # a Gaussian seeded from this many times as far away would blur the view


class Visibility(NamedTuple):
    """Rows of the scene's Gaussians."""

    on_surface: Tensor
    floating: Tensor  # where the keyframe measured free space
    coarse: Tensor  # on the surface, but made by a keyframe that saw it far less sharply


def classify_visibility(scene: Scene, view: View, world_from_camera: Pose) -> Visibility:
    rows, (gaussians, anchors, _) = scene.visible(
        world_from_camera, view.camera, view.occlusion_depth
    )
    relative = poses.invert(world_from_camera) @ scene.world_from_anchors
    means, anchor_of, depth = (x.cpu().numpy() for x in (gaussians[:, MEAN], anchors, view.depth))
    masks = _classify(means, anchor_of, relative, view.camera.intrinsics, depth)
    return Visibility(*(rows[upload(np.flatnonzero(each), rows.device)] for each in masks))


@kernel
def _classify(
    means: Float32,
    anchors: Indices,
    camera_from_anchors: Pose,
    intrinsics: Intrinsics,
    depth: Float32,
) -> Mask:
    """Return [3, N], in the order of `Visibility`."""
    (fx, fy, cx, cy), (height, width) = intrinsics, depth.shape
    found = np.zeros((3, len(means)), np.bool_)
    for i in range(len(means)):
        x, y, z = place(camera_from_anchors, anchors[i], (means[i, 0], means[i, 1], means[i, 2]))
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        if not (z > NEAR_PLANE and 0 <= u < width and 0 <= v < height):
            continue
        on_surface, floating = False, True
        for du, dv in (
            (0, 0),
            (_EDGE_MARGIN, 0),
            (-_EDGE_MARGIN, 0),
            (0, _EDGE_MARGIN),
            (0, -_EDGE_MARGIN),
        ):
            row, column = min(max(int(v) + dv, 0), height - 1), min(max(int(u) + du, 0), width - 1)
            offset = surface_offset(depth[row, column], 1 / z)  # of the measurement, from the mean
            on_surface |= is_on_surface(offset, sensor_tolerance(z))
            floating &= is_behind(offset, sensor_tolerance(z))
        found[0, i], found[1, i] = on_surface, floating
        found[2, i] = on_surface and means[i, 2] > _COARSE * z
    return found
