"""The frames that components are shown in, and where each robot's odometry frame lies in them."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cogs_core import poses
from cogs_core.poses import Pose
from cogs_server.components import Component
from cogs_server.model import Keyframe, present_sessions

_LEAD = 5  # keyframes, beyond twice as many, by which another component takes the map's frame


@dataclass(frozen=True)
class Shown:
    component: Component
    frame: str
    frame_from_world: Pose

    def poses_of(self, keyframes: list[Keyframe]) -> Pose:
        return self.frame_from_world @ self.component.poses_of(keyframes)


class Whereabouts(NamedTuple):
    shown: Shown
    keyframe: Keyframe  # the robot's last one there
    frame_from_odom: Pose


class Layout:
    """The map's frame stays with one keyframe, so it holds still while components are joined."""

    def __init__(self, map_frame: str, origin: int = 0) -> None:
        self._map_frame, self.origin = map_frame, origin

    def arrange(self, components: list[Component]) -> list[Shown]:
        """Return the merged map, then the others in frames that are not connected to it."""
        if not components:
            return []
        largest = max(components, key=lambda each: len(each.keyframes))
        main = next((each for each in components if self.origin in each.placements), None)
        if main is None or len(largest.keyframes) > 2 * len(main.keyframes) + _LEAD:
            main, self.origin = largest, largest.id
        shown = [Shown(main, self._map_frame, _upright(main, self.origin))]
        for each in components:
            if each is not main:
                shown.append(Shown(each, f"unjoined_{each.id}", _upright(each, each.id)))
        return shown


def locate_robots(shown: list[Shown], live_sessions: Container[str] = ()) -> dict[str, Whereabouts]:
    sightings = defaultdict(list)
    present = present_sessions((k for s in shown for k in s.component.keyframes), live_sessions)
    for each in shown:
        for keyframe in (k for k in each.component.keyframes if k.session in present):
            sightings[keyframe.robot].append((keyframe, each))
    robots = {}
    for robot, seen in sightings.items():
        # After lost tracking, only wheel odometry can vouch that the robot is still in the map.
        keyframe, each = max(
            seen,
            key=lambda pair: (
                pair[0].grounding.odom_is_external and pair[1] is shown[0],
                pair[0].frame,
            ),
        )
        frame_from_odom = each.poses_of([keyframe])[0] @ poses.invert(_odom_from(keyframe))
        robots[robot] = Whereabouts(each, keyframe, frame_from_odom)
    return robots


def _upright(component: Component, origin: int) -> Pose:
    """Return `frame_from_world`: the origin keyframe's odometry frame, made level."""
    keyframe = next(each for each in component.keyframes if each.id == origin)
    odom_from_world = _odom_from(keyframe) @ poses.invert(component.placements[origin].refined)
    witnesses = [k for k in component.keyframes if k.grounding.up_is_gravity] or component.keyframes
    rotations = (odom_from_world @ component.poses_of(witnesses))[:, :3, :3]
    ups = np.matvec(rotations, np.array([each.grounding.up for each in witnesses]))
    return poses.levelling(ups.mean(axis=0)) @ odom_from_world


def _odom_from(keyframe: Keyframe) -> Pose:
    return poses.from_tum(np.array(keyframe.grounding.odom_from_camera))
