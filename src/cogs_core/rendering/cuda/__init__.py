"""The CUDA rasteriser: anchoring in Triton, then gsplat's projection, binning and blending."""

from functools import lru_cache

import gsplat
import torch
from torch import Tensor

from cogs_core.geometry.camera import Camera
from cogs_core.rendering.conventions import BLUR, NEAR_PLANE
from cogs_core.rendering.cuda.anchoring import to_camera_frame
from cogs_core.rendering.outputs import CHANNELS, Rendering
from cogs_core.rendering.toolchain import prepare_build

_TILE = 16  # pixels


def rasterise(
    gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
) -> Rendering:
    prepare_build()
    if len(gaussians) == 0:
        nothing = gaussians.sum() + 0 * camera_from_anchors.sum()  # still has gradients
        return Rendering(nothing.expand(CHANNELS, camera.height, camera.width))
    means, covariances, opacities, features = to_camera_frame(
        gaussians, anchors, camera_from_anchors
    )
    size = camera.width, camera.height
    radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
        means, covariances, None, None, *_matrices(camera, gaussians.device), *size,
        eps2d=BLUR, near_plane=NEAR_PLANE, opacities=opacities.detach()[0],
    )  # fmt: skip
    tiles = -(-camera.width // _TILE), -(-camera.height // _TILE)
    _, keys, entries = gsplat.isect_tiles(centres, radii, depths, _TILE, *tiles)
    tile_starts = gsplat.isect_offset_encode(keys, 1, *tiles)
    image, _ = gsplat.rasterize_to_pixels(
        centres, conics, features, opacities, *size, _TILE, tile_starts, entries
    )
    return Rendering(image.squeeze(0).permute(2, 0, 1))


@lru_cache
def _matrices(camera: Camera, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the view matrix [1, 4, 4] and the intrinsics [1, 3, 3]."""
    intrinsics = torch.from_numpy(camera.matrix).float()
    intrinsics[:2, 2] += 0.5  # gsplat's pixel centres lie at half-integers
    return torch.eye(4, device=device)[None], intrinsics.to(device)[None]
