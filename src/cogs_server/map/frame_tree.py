"""The frames that components are shown in, and where each robot's odometry frame lies in them."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.map.components import Component, numbered_components
from cogs_server.map.levelling import level_odom_from_world, odom_from_camera
from cogs_server.map.numbering import set_fixed_origins
from cogs_server.map.records import Keyframe, present_sessions
from cogs_server.map.store import Store

# Another component takes over the map frame once it has twice the keyframes, plus this many.
_HYSTERESIS = 5
MAP_FROM_WORLD = "map from world"  # the store's note of component 0's pose in the map frame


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
            stored = store.note(MAP_FROM_WORLD)
            frame_tree._map_from_world = np.array(stored or _levelled(main, main.id))
            frame_tree._origin, frame_tree._is_fixed = main.id, True
        return frame_tree

    def save(self, store: Store) -> None:
        """Make what is shown in the map's frame the store's component 0, and keep its pose."""
        if not self._origin:
            return
        with store.transaction():
            store.set_note(MAP_FROM_WORLD, self._map_from_world.tolist())
            if not self._is_fixed:
                set_fixed_origins(store, [self._origin])

    def arrange(self, components: list[Component]) -> list[PublishedComponent]:
        """Return the merged map, then the others in frames that are not connected to it."""
        if not components:
            return []
        main = next((each for each in components if self._origin in each.estimates), None)
        if main is None or not self._is_fixed:
            largest = max(components, key=lambda each: len(each.keyframes))
            if main is None or len(largest.keyframes) > 2 * len(main.keyframes) + _HYSTERESIS:
                main, self._origin = largest, largest.id
            self._map_from_world = _levelled(main, self._origin)
        published = [PublishedComponent(main, self._map_frame, self._map_from_world)]
        for each in components:
            if each is not main:
                published.append(
                    PublishedComponent(each, f"unjoined_{each.id}", _levelled(each, each.id))
                )
        return published


def locate_robots(
    published: list[PublishedComponent], live_sessions: Container[str] = ()
) -> dict[str, MapToOdom]:
    candidates = defaultdict(list)
    present = present_sessions((k for s in published for k in s.component.keyframes), live_sessions)
    for each in published:
        for keyframe in (k for k in each.component.keyframes if k.session in present):
            candidates[keyframe.robot].append((keyframe, each))
    robots = {}
    for robot, seen in candidates.items():
        # After lost tracking, only external odometry still ties the robot to the merged map.
        keyframe, each = max(
            seen,
            key=lambda pair: (
                pair[0].priors.odom_is_external and pair[1] is published[0],
                pair[0].frame,
            ),
        )
        frame_from_odom = each.poses_of([keyframe])[0] @ poses.invert(odom_from_camera(keyframe))
        robots[robot] = MapToOdom(each, keyframe, frame_from_odom)
    return robots


def _levelled(component: Component, origin: int) -> Pose:
    keyframes = component.keyframes
    return level_odom_from_world(keyframes, component.poses_of(keyframes), origin)
