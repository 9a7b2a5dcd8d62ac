"""The parts of a map update, to and from ROS messages."""

import numpy as np
from cogs_msgs import msg

from cogs_core.gaussians import COLUMNS
from cogs_core.geometry.camera import Camera
from cogs_core.ros.conversions import from_pose, to_floats, to_pose, to_time
from cogs_server.map.map_copy import ComponentFrame, KeyframeState
from cogs_server.map.store import Block


def to_component_frame(frame: ComponentFrame) -> msg.ComponentFrame:
    pose = to_pose(frame.frame_from_world)
    return msg.ComponentFrame(id=frame.id, frame_id=frame.frame, pose=pose)


def from_component_frame(message: msg.ComponentFrame) -> ComponentFrame:
    return ComponentFrame(message.id, message.frame_id, from_pose(message.pose))


def to_keyframe_state(state: KeyframeState) -> msg.KeyframeState:
    return msg.KeyframeState(
        id=state.id,
        robot=state.robot,
        segment=state.segment,
        number=state.number,
        stamp=to_time(state.stamp),
        width=state.camera.width,
        height=state.camera.height,
        intrinsics=np.array(state.camera.intrinsics),
        component=state.component,
        pose=to_pose(state.world_from_camera),
        loops=state.loops,
    )


def from_keyframe_state(message: msg.KeyframeState) -> KeyframeState:
    return KeyframeState(
        id=message.id,
        robot=message.robot,
        segment=message.segment,
        number=message.number,
        stamp=message.stamp.sec + 1e-9 * message.stamp.nanosec,
        camera=Camera(message.width, message.height, *message.intrinsics.tolist()),
        component=message.component,
        world_from_camera=from_pose(message.pose),
        loops=tuple(message.loops),
    )


def to_block(keyframe: int, block: Block) -> msg.Block:
    gaussians = to_floats(block.gaussians)
    return msg.Block(keyframe=keyframe, exposure=block.exposure, gaussians=gaussians)


def from_block(message: msg.Block) -> Block:
    return Block(np.array(message.gaussians, np.float32).reshape(-1, COLUMNS), message.exposure)
