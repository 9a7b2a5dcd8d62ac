"""A map as ROS messages."""

from array import array
from collections import defaultdict

import numpy as np
from cogs_msgs import msg
from nav_msgs.msg import Path
from scipy.special import expit
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from cogs_core.arrays import Array
from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION, no_gaussians
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import EXPOSURE_SIZE, LOG_GAIN, OFFSET
from cogs_core.optimisation.scene import Scene
from cogs_core.ros.conversions import to_pose, to_stamped_poses, to_time
from cogs_server.map.components import Track
from cogs_server.map.frame_tree import PublishedComponent
from cogs_server.map.records import Keyframe, by_segment

_POINT = np.dtype([("xyz", "<f4", 3), ("bgra", "u1", 4)])
_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(["x", "y", "z", "rgb"])
]
_SOLID = -2.0  # logit of opacity; fainter Gaussians make no points
_PATH_POSES = 1000


def cloud(header: Header, scene: Scene, frame_from_world: Pose, most: int) -> PointCloud2:
    gaussians = scene.in_world()
    rows = np.flatnonzero(gaussians[:, LOGIT_OPACITY] > _SOLID)
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    points = np.full(len(rows), 255, _POINT)
    points["xyz"] = poses.transform(frame_from_world, gaussians[rows, MEAN])
    points["bgra"][:, 2::-1] = np.rint(255 * gaussians[rows, COLOR].clip(0, 1))
    return PointCloud2(
        header=header, height=1, width=len(points), fields=_FIELDS, point_step=_POINT.itemsize,
        row_step=points.nbytes, data=array("B", points.tobytes()), is_dense=True,
    )  # fmt: skip


def gaussian_map(
    header: Header, published: PublishedComponent, scene: Scene, anchors: list[Keyframe]
) -> msg.GaussianMap:
    parts = zip(scene.by_anchor(), scene.exposures.cpu().numpy(), strict=True)
    part_of = dict(zip(anchors, parts, strict=True))
    submaps = defaultdict(list)
    for segment in by_segment(published.component.keyframes).values():
        for keyframe, pose in zip(segment, published.poses_of(segment), strict=True):
            part = part_of.get(keyframe, (no_gaussians(), np.zeros(EXPOSURE_SIZE, np.float32)))
            submaps[keyframe.robot, *keyframe.submap_key].append(_keyframe(keyframe, pose, *part))
    listed = [
        msg.Submap(robot=robot, segment=segment, number=number, keyframes=keyframes)
        for (robot, segment, number), keyframes in submaps.items()
    ]
    return msg.GaussianMap(header=header, submaps=listed)


def path(header: Header, published: PublishedComponent, tracks: list[Track]) -> Path:
    stamps = np.concatenate([track.stamps for track in tracks])
    cameras = np.concatenate([track.world_from_cameras for track in tracks])
    few = stamps.argsort()[:: len(stamps) // _PATH_POSES + 1]
    listed = to_stamped_poses(
        published.frame, stamps[few], published.frame_from_world @ cameras[few]
    )
    return Path(header=header, poses=listed)


def image(header: Header, pixels: Array, encoding: str) -> Image:
    height, width = pixels.shape[:2]
    data, step = array("B", pixels.tobytes()), pixels.nbytes // height
    return Image(header=header, height=height, width=width, encoding=encoding, step=step, data=data)


def _keyframe(keyframe: Keyframe, pose: Pose, gaussians: Array, exposure: Array) -> msg.Keyframe:
    rotations = np.roll(gaussians[:, ROTATION], -1, axis=1)
    return msg.Keyframe(
        number=keyframe.number,
        stamp=to_time(keyframe.stamp),
        pose=to_pose(pose),
        color_gain=np.exp(exposure[LOG_GAIN]),
        color_offset=exposure[OFFSET],
        means=_floats(gaussians[:, MEAN]),
        scales=_floats(np.exp(gaussians[:, LOG_SCALE])),
        rotations=_floats(rotations / np.linalg.norm(rotations, axis=1, keepdims=True)),
        opacities=_floats(expit(gaussians[:, LOGIT_OPACITY])),
        colors=_floats(gaussians[:, COLOR]),
    )


def _floats(values: Array) -> "array[float]":
    return array("f", values.astype(np.float32).tobytes())
