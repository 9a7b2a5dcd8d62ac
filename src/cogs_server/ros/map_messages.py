"""A map as ROS messages."""

from array import array
from collections import defaultdict
from collections.abc import Container

import numpy as np
from cogs_msgs import msg
from nav_msgs.msg import Path
from scipy.special import expit
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from cogs_core.arrays import Array, Float32
from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION, no_gaussians
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.exposure import EXPOSURE_SIZE, LOG_GAIN, OFFSET
from cogs_core.ros.conversions import to_floats, to_pose, to_stamped_poses, to_time
from cogs_server.map.components import Track
from cogs_server.map.frame_tree import PublishedComponent
from cogs_server.map.records import Keyframe, by_segment
from cogs_server.map.store import Block, Store

_POINT = np.dtype([("xyz", "<f4", 3), ("bgra", "u1", 4)])
_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(["x", "y", "z", "rgb"])
]
_PATH_POSES = 1000


def cloud(header: Header, rows: Float32) -> PointCloud2:
    """`rows` [N, 6] hold positions in metres in the header's frame, and RGB in 0..1."""
    points = np.full(len(rows), 255, _POINT)
    points["xyz"] = rows[:, :3]
    points["bgra"][:, 2::-1] = np.rint(255 * rows[:, 3:].clip(0, 1))
    return PointCloud2(
        header=header, height=1, width=len(points), fields=_FIELDS, point_step=_POINT.itemsize,
        row_step=points.nbytes, data=array("B", points.tobytes()), is_dense=True,
    )  # fmt: skip


def submaps(
    store: Store, published: PublishedComponent, anchors: Container[Keyframe]
) -> list[msg.Submap]:
    empty, grouped = Block(no_gaussians(), np.zeros(EXPOSURE_SIZE, np.float32)), defaultdict(list)
    for segment in by_segment(published.component.keyframes).values():
        for keyframe, pose in zip(segment, published.poses_of(segment), strict=True):
            block = store.block(keyframe) if keyframe in anchors else empty
            grouped[keyframe.robot, *keyframe.submap_key].append(_keyframe(keyframe, pose, block))
    return [
        msg.Submap(robot=robot, segment=segment, number=number, keyframes=keyframes)
        for (robot, segment, number), keyframes in grouped.items()
    ]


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


def _keyframe(keyframe: Keyframe, pose: Pose, block: Block) -> msg.Keyframe:
    gaussians, exposure = block.gaussians, block.exposure
    rotations = np.roll(gaussians[:, ROTATION], -1, axis=1)
    return msg.Keyframe(
        number=keyframe.number,
        stamp=to_time(keyframe.stamp),
        pose=to_pose(pose),
        color_gain=np.exp(exposure[LOG_GAIN]),
        color_offset=exposure[OFFSET],
        means=to_floats(gaussians[:, MEAN]),
        scales=to_floats(np.exp(gaussians[:, LOG_SCALE])),
        rotations=to_floats(rotations / np.linalg.norm(rotations, axis=1, keepdims=True)),
        opacities=to_floats(expit(gaussians[:, LOGIT_OPACITY])),
        colors=to_floats(gaussians[:, COLOR]),
    )
