"""The dynamic mask: pixels whose points lie where other views measured free space."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from cogs_core.arrays import Array, Float32, Mask
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.free_space import is_in_front, is_on_surface, surface_offset
from cogs_core.geometry.poses import Pose
from cogs_core.registration.pyramid import INVERSE_DEPTH, Pyramid

_LEVEL = 2
_SAME, _CLEAR = 0.05, 0.1  # relative depth: within one surface, and beyond any pose drift
_SEEN_AGAIN_VOTE = 0.4  # under 1, since a slow object is still in place in the next view
_BLOB, _MARGIN = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)  # in pixels of the level


class CoarseDepth(NamedTuple):
    """A view's depth at the low resolution at which dynamic pixels are found."""

    camera: Camera
    inverse_depth: Float32  # [H, W]; 0 where unknown
    nearest: Float32  # the same, of the nearest surface around each pixel; NaN near holes

    @classmethod
    def of(cls, pyramid: Pyramid) -> "CoarseDepth":
        camera, pixels = pyramid.levels[_LEVEL]
        inverse_depth = np.nan_to_num(pixels[..., INVERSE_DEPTH])
        # Edges and thin objects have no depth at this resolution, so a hole may hide a surface.
        no_holes = cv2.erode(inverse_depth, _BLOB) > 0
        return cls(
            camera, inverse_depth, np.where(no_holes, cv2.dilate(inverse_depth, _BLOB), np.nan)
        )


def find_dynamic_pixels(view: CoarseDepth, neighbours: Iterable[tuple[CoarseDepth, Pose]]) -> Mask:
    """Return the dynamic mask [H, W]. Each neighbour comes with `neighbour_from_view`."""
    v, u = np.nonzero(view.inverse_depth)
    points = view.camera.unproject(u, v, 1 / view.inverse_depth[v, u])
    votes = np.zeros(len(points))
    for neighbour, pose in neighbours:
        moved = poses.transform(pose, points)
        inside = neighbour.camera.sees(moved)
        pixels, depth = neighbour.camera.nearest_pixels(moved[inside]), moved[inside, 2]
        in_free_space = is_in_front(surface_offset(depth, neighbour.nearest[pixels]), _CLEAR)
        seen_again = is_on_surface(surface_offset(depth, neighbour.inverse_depth[pixels]), _SAME)
        votes[inside] += in_free_space - _SEEN_AGAIN_VOTE * seen_again
    moving = np.zeros(view.inverse_depth.shape, np.uint8)
    moving[v, u] = votes > 0
    return cv2.dilate(cv2.morphologyEx(moving, cv2.MORPH_OPEN, _BLOB), _MARGIN) > 0


def enlarge(mask: Mask, like: Array) -> Mask:
    """Return a mask at the size of an image [H, W]."""
    size = like.shape[1], like.shape[0]
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def without_pixels(pyramid: Pyramid, mask: Mask) -> Pyramid:
    """Return the pyramid with its depth removed under a mask [H, W] of any resolution."""
    if not mask.any():
        return pyramid
    levels = tuple(level._replace(pixels=level.pixels.copy()) for level in pyramid.levels)
    for _, pixels in levels:
        pixels[enlarge(mask, pixels), INVERSE_DEPTH] = np.nan
    return Pyramid(levels)
