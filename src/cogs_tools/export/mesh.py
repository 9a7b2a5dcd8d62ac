"""A coloured triangle mesh, by fusing the keyframes' depth into Open3D's TSDF."""

from pathlib import Path

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_tools.export.points import MAX_RANGE
from cogs_tools.extras import require
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions

_VOXEL = 0.02  # metres
_TRUNCATION, _BLOCK = 4.0, 8  # voxels
_MIN_COVERAGE = 0.01
_MIN_PIECE = 100  # triangles; smaller loose pieces are noise
# glTF has y up, and its cameras look along -z.
_Y_UP_FROM_Z_UP = poses.from_parts(np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), np.zeros(3))


def write_mesh(map_: Map, path: Path, options: ExportOptions) -> None:
    o3d = require("open3d", "mesh", " and the system's libusb-1.0-0, libgl1 and libegl1")
    tensor, image, single = o3d.core.Tensor, o3d.t.geometry.Image, o3d.core.float32
    volume = o3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight", "color"), (single,) * 3, (1, 1, 3), options.resolution or _VOXEL, _BLOCK
    )
    for keyframe, pose, frame in map_.keyframe_images():
        if np.mean((frame.depth > 0) & (frame.depth < MAX_RANGE)) < _MIN_COVERAGE:
            continue  # Open3D raises if a frame touches no block
        depth, color = image(tensor(frame.depth)), image(tensor(frame.color / np.float32(255)))
        camera = tensor(keyframe.lens.pinhole.matrix), tensor(poses.invert(pose))
        limits = 1.0, MAX_RANGE, _TRUNCATION
        blocks = volume.compute_unique_block_coordinates(depth, *camera, *limits)
        volume.integrate(blocks, depth, color, *camera, *limits)
    if not volume.hashmap().size():
        raise InputError(f"The map has no surface within {MAX_RANGE} m of a camera. Export `ply`.")
    mesh = volume.extract_triangle_mesh(weight_threshold=0.5).to_legacy()
    piece, sizes, _ = mesh.cluster_connected_triangles()
    mesh.remove_triangles_by_mask(np.asarray(sizes, int)[np.asarray(piece, int)] < _MIN_PIECE)
    mesh.remove_unreferenced_vertices()
    if path.suffix == ".glb":
        mesh.transform(_Y_UP_FROM_Z_UP @ map_.level_from_world())
        mesh.vertex_colors = o3d.utility.Vector3dVector(_linear(np.asarray(mesh.vertex_colors)))
    mesh.compute_vertex_normals()
    if not mesh.has_triangles():
        raise InputError("The map gives no mesh at this --resolution. Choose a finer one.")
    if not o3d.io.write_triangle_mesh(str(path), mesh):
        raise OSError(f"Open3D could not write {path.name}")


def _linear(srgb: Float64) -> Float64:
    """Decode colours [N, 3] in 0..1. glTF's vertex colours are linear."""
    return np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
