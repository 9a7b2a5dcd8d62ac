"""New Gaussians from a keyframe's pixels, where the scene does not explain them yet."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation
from torch import Tensor

from cogs_core.arrays import Array, Float32
from cogs_core.gaussians import COLOR, COLUMNS, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION, Gaussians
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.free_space import sensor_tolerance
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import LOG_GAIN, OFFSET
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.view import View
from cogs_core.optimisation.visibility import classify_visibility
from cogs_core.rendering.outputs import Rendering

_COVERED = 0.7  # alpha
_THICKNESS = 0.3  # of a seeded disc, relative to its width
_MAX_STRETCH = 3.0  # of its length on a slanted surface, relative to its width
_SCALE = 0.6  # standard deviation over spacing
_LOGIT_OPACITY = 1.5
_HOLE_SEARCH = (0, 3), (4, 10), (10, 30)  # cells: (distance into a hole, search radius there)
_FALLBACK_DEPTH = 3.0  # metres, for a view that has none at all


def replace_coarse(scene: Scene, view: View, world_from_camera: Pose) -> Rendering:
    """Drop the Gaussians that a new keyframe sees at a finer resolution, and render the rest."""
    scene.drop(classify_visibility(scene, view, world_from_camera).coarse)
    return scene.draw(world_from_camera, view.camera, view.occlusion_depth)


def uncovered(image: Rendering, view: View) -> Tensor:
    """Return where [H, W] a render is empty."""
    return view.visible & (image.alpha < _COVERED)


def unexplained(image: Rendering, view: View) -> Tensor:
    """Return where [H, W] a render is empty, or is not at the depth that the camera measured."""
    tolerance: Tensor = view.depth * sensor_tolerance(view.depth)  # metres
    off = (image.accumulated_depth - image.alpha * view.depth).abs() > tolerance
    return uncovered(image, view) | (off & (view.depth > 0))


def seed(
    view: View, exposure: Tensor, where: Tensor, spacing: int, depth: Tensor | None = None
) -> Gaussians:
    """Put a flat Gaussian on every `spacing`th pixel of `where` [H, W], in the view's frame."""
    grid = np.s_[spacing // 2 :: spacing, spacing // 2 :: spacing]
    rows, columns = np.nonzero(where[grid].cpu().numpy())
    depths = fill_holes((view.dense_depth() if depth is None else depth)[grid].cpu().numpy())
    z = depths[rows, columns]
    u, v = columns * spacing + spacing // 2, rows * spacing + spacing // 2
    window = (spacing | 1,) * 2
    photo = np.stack([cv2.blur(plane, window)[v, u] for plane in view.color.cpu().numpy()], axis=1)
    gains = exposure.cpu().numpy()

    gaussians = np.zeros((len(z), COLUMNS), np.float32)
    gaussians[:, MEAN] = view.camera.unproject(u, v, z)
    gaussians[:, LOG_SCALE] = np.log(_SCALE * spacing * z / view.camera.fx)[:, None]
    if len(z):
        slopes = _slopes(1 / depths)[rows, columns] / spacing
        stretch, gaussians[:, ROTATION] = _align_to_surface(view.camera, u, v, z, slopes)
        gaussians[:, LOG_SCALE] += np.log(stretch)
    gaussians[:, LOGIT_OPACITY] = _LOGIT_OPACITY
    gaussians[:, COLOR] = (photo / 255 - gains[OFFSET]) / np.exp(gains[LOG_GAIN])
    return gaussians


def fill_holes(depth: Float32) -> Float32:
    """Give pixels without depth one from the nearest that have it."""
    if not depth.any():
        return np.full_like(depth, _FALLBACK_DEPTH)
    inside, (rows, columns) = distance_transform_edt(depth == 0, return_indices=True)
    # Most holes are stereo occlusions or out of range, so the farther neighbour is more likely.
    filled, nearest = depth, depth[rows, columns]
    for deeper_than, radius in _HOLE_SEARCH:
        farthest = cv2.dilate(nearest, np.ones((2 * radius + 1,) * 2, np.uint8))
        filled = np.where(inside > deeper_than, farthest, filled)
    return filled


def _slopes(inverse_depth: Array) -> Float32:
    """Return the change [H, W, 2] per cell across and down. The median ignores edges and noise."""
    changes = (cv2.Sobel(inverse_depth, -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    return np.stack([cv2.medianBlur(change, 5) for change in changes], axis=-1)


def _align_to_surface(
    camera: Camera, u: Array, v: Array, z: Array, slopes: Array
) -> tuple[Array, Array]:
    """Return scale factors [N, 3] and rotations [N, 4] of surface discs that project to circles."""
    across, down = slopes.T
    ahead = 1 / z - (u - camera.cx) * across - (v - camera.cy) * down
    normal = _unit(np.stack([camera.fx * across, camera.fy * down, ahead], axis=1))
    ray = _unit(camera.unproject(u, v, z))
    level = _unit(np.cross(normal, ray) + np.array([1e-9, 0, 0]))
    axes = np.stack([np.cross(level, normal), level, normal], axis=2)
    stretch = 1 / np.maximum((normal * ray).sum(axis=1), 1 / _MAX_STRETCH)
    factors = np.stack(np.broadcast_arrays(stretch, 1, _THICKNESS), axis=1)
    return factors, Rotation.from_matrix(axes, assume_valid=True).as_quat(scalar_first=True)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
