"""The room, and the ideal RGB-D camera that renders it."""

import cv2
import numpy as np

from cogs_core.arrays import Float64
from cogs_core.frame import Frame
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_tools.simulator.baking import bake
from cogs_tools.simulator.interior import furnish
from cogs_tools.simulator.mesh import rasterise, triangulate

_FIELD_OF_VIEW = np.radians(80)
_RAYS_PER_RADIAN = 800  # puts a ray on about every texel of the farthest wall
_PERSON_RADIUS, _PERSON_HEIGHT = 0.28, 1.75  # metres


def room_camera(width: int, height: int) -> Camera:
    """Return a camera with square pixels that sees 80 degrees from side to side."""
    focal = float(width / 2 / np.tan(_FIELD_OF_VIEW / 2))
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


class Room:
    """A living room of 5 x 4 x 2.6 m, z up, with the origin in the middle of the floor."""

    def __init__(self, seed: int = 0) -> None:
        self._triangles, self._atlas = bake(furnish(seed), np.random.default_rng(seed))

    def render_frame(
        self,
        camera: Camera,
        world_from_camera: Pose,
        stamp: float = 0.0,
        passer_by: Float64 | None = None,
    ) -> Frame:
        """Return the view from inside: colour averaged over each pixel, depth at its centre.

        `passer_by` [2] is where on the floor a pillar of a person's size stands.
        """
        triangles = self._triangles
        if passer_by is not None:
            triangles = np.concatenate([triangles, _pillar(passer_by)])
        # An odd number of rays across a pixel puts one through its centre.
        rays = int(np.ceil(_RAYS_PER_RADIAN / camera.fx)) | 1
        centre = rays // 2
        fx, fy, cx, cy = (rays * value for value in camera.intrinsics)
        fine = Camera(rays * camera.width, rays * camera.height, fx, fy, cx + centre, cy + centre)
        inverse_depth, x, y = rasterise(triangles, fine, world_from_camera)
        color = cv2.remap(self._atlas, x, y, cv2.INTER_LINEAR)
        color = cv2.resize(color, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
        inverse_depth = inverse_depth[centre::rays, centre::rays]
        depth = np.divide(
            1, inverse_depth, out=np.zeros_like(inverse_depth), where=inverse_depth > 0
        )
        return Frame(stamp, np.asarray(cv2.cvtColor(color, cv2.COLOR_RGBA2RGB), np.uint8), depth)


def _pillar(foot: Float64) -> Float64:
    """Return triangles [T, 3, 5] textured with a corner of the room's atlas."""
    around, up = np.meshgrid(np.linspace(0, 1, 17), [0.0, 1.0])
    x, y = foot[:, None, None] + _PERSON_RADIUS * np.array(
        [np.cos(2 * np.pi * around), np.sin(2 * np.pi * around)]
    )
    return triangulate([np.dstack([x, y, _PERSON_HEIGHT * up, 500 * around, 500 * up])])
