"""The frames that components are shown in, and where each robot's odometry frame lies in them."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.map.components import Component, numbered_components
from cogs_server.map.floor import rough_up
from cogs_server.map.numbering import set_fixed_origins
from cogs_server.map.records import Keyframe, present_sessions
from cogs_server.map.store import Store

_LEAD = 5  # keyframes, beyond twice as many, by which another component takes the map's frame
# The store's notes: the pose of component 0 in the map's frame, and the keyframe that stores of
# release 0.2.0 name in its place.
_MAP_FROM_WORLD, _ORIGIN = "map from world", "origin"


@dataclass(frozen=True)
class PublishedComponent:
    component: Component
    frame: str
    frame_from_world: Pose

    def poses_of(self, keyframes: list[Keyframe]) -> Pose:
        return self.frame_from_world @ self.component.poses_of(keyframes)


class MapToOdom(NamedTuple):
    published: PublishedComponent
    keyframe: Keyframe  # the robot's last one there
    frame_from_odom: Pose


class FrameTree:
    """Which component is shown in the map's frame, and how.

    In a new map that frame stays with one keyframe, so it holds still while components are
    joined, and passes only to a much larger component. In a stored map it is fixed.
    """

    def __init__(self, map_frame: str) -> None:
        self._map_frame, self._origin, self._is_fixed = map_frame, 0, False
        self._map_from_world = np.eye(4)

    @classmethod
    def restore(cls, map_frame: str, store: Store) -> Self:
        """Show a store's component 0 where it was last shown."""
        frame_tree = cls(map_frame)
        if parts := numbered_components(store):
            main, _ = parts[0]
            origin = known if (known := store.note(_ORIGIN)) in main.estimates else main.id
            frame_tree._map_from_world = np.array(
                store.note(_MAP_FROM_WORLD) or _upright(main, origin)
            )
            frame_tree._origin, frame_tree._is_fixed = main.id, True
        return frame_tree

    def save(self, store: Store) -> None:
        """Make what is shown in the map's frame the store's component 0, and keep its pose."""
        if not self._origin:
            return
        with store.transaction():
            store.set_note(_MAP_FROM_WORLD, self._map_from_world.tolist())
            if not self._is_fixed:
                set_fixed_origins(store, [self._origin])

    def arrange(self, components: list[Component]) -> list[PublishedComponent]:
        """Return the merged map, then the others in frames that are not connected to it."""
        if not components:
            return []
        main = next((each for each in components if self._origin in each.estimates), None)
        if main is None or not self._is_fixed:
            largest = max(components, key=lambda each: len(each.keyframes))
            if main is None or len(largest.keyframes) > 2 * len(main.keyframes) + _LEAD:
                main, self._origin = largest, largest.id
            self._map_from_world = _upright(main, self._origin)
        published = [PublishedComponent(main, self._map_frame, self._map_from_world)]
        for each in components:
            if each is not main:
                published.append(
                    PublishedComponent(each, f"unjoined_{each.id}", _upright(each, each.id))
                )
        return published


def locate_robots(
    published: list[PublishedComponent], live_sessions: Container[str] = ()
) -> dict[str, MapToOdom]:
    sightings = defaultdict(list)
    present = present_sessions((k for s in published for k in s.component.keyframes), live_sessions)
    for each in published:
        for keyframe in (k for k in each.component.keyframes if k.session in present):
            sightings[keyframe.robot].append((keyframe, each))
    robots = {}
    for robot, seen in sightings.items():
        # After lost tracking, only wheel odometry can vouch that the robot is still in the map.
        keyframe, each = max(
            seen,
            key=lambda pair: (
                pair[0].priors.odom_is_external and pair[1] is published[0],
                pair[0].frame,
            ),
        )
        frame_from_odom = each.poses_of([keyframe])[0] @ poses.invert(_odom_from(keyframe))
        robots[robot] = MapToOdom(each, keyframe, frame_from_odom)
    return robots


def _upright(component: Component, origin: int) -> Pose:
    """Return `frame_from_world`: the origin keyframe's odometry frame, made level."""
    keyframe = next(each for each in component.keyframes if each.id == origin)
    odom_from_world = _odom_from(keyframe) @ poses.invert(component.estimates[origin].refined)
    up = rough_up(component.keyframes, odom_from_world @ component.poses_of(component.keyframes))
    return poses.levelling(up) @ odom_from_world


def _odom_from(keyframe: Keyframe) -> Pose:
    return poses.from_tum(np.array(keyframe.priors.odom_from_camera))
