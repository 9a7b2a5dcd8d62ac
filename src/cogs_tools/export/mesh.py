"""A coloured triangle mesh, by fusing the keyframes' depth into Open3D's TSDF."""

from pathlib import Path

import numpy as np

from cogs_core import poses
from cogs_core.errors import InputError
from cogs_tools.export.points import MAX_RANGE
from cogs_tools.extras import require
from cogs_tools.maps import Map
from cogs_tools.options import ExportOptions

_VOXEL, _TRUNCATION = 0.02, 4  # metres, and voxels
_SCRAP = 100  # triangles; smaller loose pieces are noise


def write_mesh(map_: Map, path: Path, options: ExportOptions) -> None:
    o3d = require("open3d", "mesh", " and the system's libusb-1.0-0, libgl1 and libegl1")
    voxel, integration = options.resolution or _VOXEL, o3d.pipelines.integration
    volume = integration.ScalableTSDFVolume(
        voxel, _TRUNCATION * voxel, integration.TSDFVolumeColorType.RGB8
    )
    for keyframe, pose, frame in map_.keyframe_images():
        camera = keyframe.lens.pinhole
        images = o3d.geometry.RGBDImage.create_from_color_and_depth(
            o3d.geometry.Image(frame.color), o3d.geometry.Image(frame.depth),
            depth_scale=1.0, depth_trunc=MAX_RANGE, convert_rgb_to_intensity=False,
        )  # fmt: skip
        intrinsics = o3d.camera.PinholeCameraIntrinsic(
            camera.width, camera.height, *camera.intrinsics
        )
        volume.integrate(images, intrinsics, poses.invert(pose))
    mesh = volume.extract_triangle_mesh()
    piece, sizes, _ = mesh.cluster_connected_triangles()
    mesh.remove_triangles_by_mask(np.asarray(sizes, int)[np.asarray(piece, int)] < _SCRAP)
    mesh.remove_unreferenced_vertices()
    mesh.compute_vertex_normals()
    if not mesh.has_triangles():
        raise InputError("The map gives no mesh at this --resolution. Choose a finer one.")
    if not o3d.io.write_triangle_mesh(str(path), mesh):
        raise OSError(f"Open3D could not write {path.name}")
