"""The map as subscribers and the viewer hold it."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from cogs_core.gaussians import Gaussians, no_gaussians, transform_gaussians
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_server.map.components import Component
from cogs_server.map.records import Constraint
from cogs_server.map.store import Block


@dataclass(frozen=True)
class ComponentFrame:
    id: int
    frame: str
    frame_from_world: Pose = field(compare=False)  # `world` is the component's own frame


@dataclass(frozen=True)
class KeyframeState:
    """Equality leaves out the pose, which is compared with a tolerance."""

    id: int
    robot: str
    segment: int
    number: int  # in its segment
    stamp: float
    camera: Camera
    component: int
    world_from_camera: Pose = field(compare=False)
    loops: tuple[int, ...]  # ids of the keyframes with which it closed a loop


@dataclass(frozen=True, eq=False)
class MapCopy:
    """It is never changed. A later copy shares the keyframes and blocks that stayed the same."""

    components: list[ComponentFrame] = field(default_factory=list)  # the merged map first
    keyframes: dict[int, KeyframeState] = field(default_factory=dict)
    blocks: dict[int, Block] = field(default_factory=dict)  # by keyframe id

    def keyframes_of(self, component: int = 0) -> dict[int, KeyframeState]:
        """Return the keyframes of the component at an index of `components`, if there is one."""
        ids = [each.id for each in self.components[component : component + 1]]
        return {key: each for key, each in sorted(self.keyframes.items()) if each.component in ids}

    def gaussians(self, component: int = 0) -> Gaussians:
        """Return a component's Gaussians [N, 14], in the frame that it is shown in."""
        parts = [no_gaussians()]
        for key, keyframe in self.keyframes_of(component).items():
            if key in self.blocks:
                pose = self.components[component].frame_from_world @ keyframe.world_from_camera
                parts.append(transform_gaussians(pose, self.blocks[key].gaussians))
        return np.concatenate(parts)


def keyframe_states(component: Component, loops: list[Constraint]) -> dict[int, KeyframeState]:
    targets = defaultdict(list)
    for loop in component.inliers(loops):
        targets[loop.source].append(loop.target)
    return {
        k.id: KeyframeState(
            k.id, k.robot, k.segment, k.number, k.stamp, k.lens.pinhole, component.id,
            component.estimates[k.id].refined, tuple(sorted(targets[k.id])),
        )
        for k in component.keyframes
    }  # fmt: skip
