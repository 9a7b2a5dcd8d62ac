"""The level frame in which a live server first shows a component."""

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.map.floor import rough_up
from cogs_server.map.records import Keyframe


def level_odom_from_world(keyframes: list[Keyframe], world_from_cameras: Pose, origin: int) -> Pose:
    """Return the odometry frame of the keyframe with the id `origin`, made level."""
    index = [each.id for each in keyframes].index(origin)
    odom_from_world = odom_from_camera(keyframes[index]) @ poses.invert(world_from_cameras[index])
    up = rough_up(keyframes, odom_from_world @ world_from_cameras)
    return poses.levelling(up) @ odom_from_world


def odom_from_camera(keyframe: Keyframe) -> Pose:
    return poses.from_tum(np.array(keyframe.priors.odom_from_camera))
