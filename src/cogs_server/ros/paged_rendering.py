"""Rendering a published map in bounded memory: the blocks in view, in slabs from near to far."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from cogs_core.arrays import Bytes, Float32, Float64, Mask
from cogs_core.devices import CPU
from cogs_core.gaussians import MEAN
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.lens import Lens
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import EXPOSURE_SIZE
from cogs_core.optimisation.scene import Scene
from cogs_core.rendering.conventions import MIN_ALPHA, NEAR_PLANE
from cogs_core.rendering.outputs import Rendering
from cogs_server.map.store import Store
from cogs_server.ros.block_index import IndexedComponent

SLAB_GAUSSIANS = 500_000  # about as many are in memory at once
_MARGIN = 4  # pixels by which a splat can outgrow its Gaussian


def render_paged(
    store: Store, component: IndexedComponent, frame_from_camera: Pose, lens: Lens
) -> tuple[Bytes, Float32]:
    """Return RGB [H, W, 3] through the lens, and undistorted metres [H, W], 0 where empty."""
    slabs = _slabs(store, component, frame_from_camera, lens.pinhole)
    image = next(slabs)
    while image.alpha.min() < 1 - MIN_ALPHA and (behind := next(slabs, None)):
        image = Rendering(image.planes + (1 - image.alpha) * behind.planes)
    color = (255 * image.color.clamp(0, 1)).round().byte().permute(1, 2, 0).contiguous()
    return lens.distort(color.numpy()), image.expected_depth().numpy()


def _slabs(
    store: Store, component: IndexedComponent, frame_from_camera: Pose, camera: Camera
) -> Iterator[Rendering]:
    """Yield at least one. Gaussians are blended by their means' depth, so slabs are cut by that."""
    anchors, summaries = list(component.blocks), component.blocks.values()
    camera_from_anchors = poses.invert(frame_from_camera) @ component.published.poses_of(anchors)
    corners = np.reshape([each.corners for each in summaries], (-1, 8, 3))
    corners = corners @ camera_from_anchors[:, :3, :3].mT + camera_from_anchors[:, None, :3, 3]
    counts = np.array([each.gaussians for each in summaries]) * _in_view(corners, camera)
    nearest, farthest = corners[..., 2].min(axis=1), corners[..., 2].max(axis=1)
    order = (middles := (nearest + farthest) / 2).argsort()
    cuts = middles[order][np.diff(counts[order].cumsum() // SLAB_GAUSSIANS, prepend=0) > 0]
    for near, far in pairwise([0, *cuts[cuts > 0], np.inf]):
        blocks = {}
        for index in np.flatnonzero((counts > 0) & (nearest < far) & (farthest >= near)).tolist():
            gaussians = store.block(anchors[index]).gaussians
            depths = poses.transform(camera_from_anchors[index], gaussians[:, MEAN])[:, 2]
            blocks[index] = gaussians[(near <= depths) & (depths < far)]
        scene = Scene(CPU)
        scene.add_keyframes(camera_from_anchors, torch.zeros(len(anchors), EXPOSURE_SIZE))
        scene.add_gaussians(blocks)
        yield scene.draw(np.eye(4), camera)


def _in_view(corners: Float64, camera: Camera) -> Mask:
    """Tell which boxes [K, 8, 3], in the camera's frame, no plane of the frustum cuts off whole."""
    u, v, z = np.moveaxis(corners @ camera.matrix.T, -1, 0)
    right, bottom = camera.width + _MARGIN, camera.height + _MARGIN
    inside = z > NEAR_PLANE, u > -_MARGIN * z, u < right * z, v > -_MARGIN * z, v < bottom * z
    return np.asarray(np.any(inside, axis=2).all(axis=0))
