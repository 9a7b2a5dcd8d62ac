"""Keyframe frusta, paths, loops and names for RViz, coloured by robot."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.ros.conversions import to_point
from cogs_server.export.palette import robot_color
from cogs_server.map.frame_tree import MapToOdom, PublishedComponent
from cogs_server.map.records import Constraint, Keyframe, by_segment

_MOST = 500  # frusta, and loops, of one robot in one component


def draw(
    published: list[PublishedComponent], robots: dict[str, MapToOdom], loops: list[Constraint]
) -> MarkerArray:
    arrivals = sorted((k.id, k.robot) for each in published for k in each.component.keyframes)
    order = dict.fromkeys(robot for _, robot in arrivals)
    colors = {robot: _color(index) for index, robot in enumerate(order)}
    markers = [Marker(action=Marker.DELETEALL)]

    def add(frame: str, robot: str, name: str, marker: Marker) -> None:
        marker.header.frame_id, marker.ns, marker.color = frame, f"{robot}/{name}", colors[robot]
        marker.id, marker.frame_locked = len(markers), True
        markers.append(marker)

    for each in published:
        for robot in each.component.robots:
            for name, width, ends in _lines(each, robot, loops):
                if len(ends):
                    lines = Marker(type=Marker.LINE_LIST, points=list(map(to_point, ends)))
                    lines.scale.x = width
                    add(each.frame, robot, name, lines)
    for row, (robot, (each, keyframe, _)) in enumerate(robots.items()):
        add(each.frame, robot, "name", _text(robot, each.poses_of([keyframe])[0, :3, 3]))
        if each is not published[0]:
            note = f"{robot} is not joined: see frame {each.frame}"
            add(published[0].frame, robot, "note", _text(note, np.array([0, 0, 1.5 + 0.2 * row])))
    return MarkerArray(markers=markers)


def _lines(
    published: PublishedComponent, robot: str, loops: list[Constraint]
) -> Iterator[tuple[str, float, Float64]]:
    """Yield a name, a width in metres, and the ends [2N, 3] of N lines."""
    everyone = {keyframe.id: keyframe for keyframe in published.component.keyframes}
    own = [keyframe for keyframe in everyone.values() if keyframe.robot == robot]

    def positions(keyframes: list[Keyframe]) -> Float64:
        return published.poses_of(keyframes)[:, :3, 3]

    few = own[:: len(own) // _MOST + 1]
    frusta = map(poses.transform, published.poses_of(few), (k.lens.pinhole.frustum() for k in few))
    yield "keyframes", 0.004, np.reshape(list(frusta), (-1, 3))
    steps = [k for track in by_segment(own).values() for pair in pairwise(track) for k in pair]
    yield "path", 0.015, positions(steps)
    ours = [
        each for each in published.component.inliers(loops) if everyone[each.source].robot == robot
    ]
    ends = [key for each in ours[:: len(ours) // _MOST + 1] for key in (each.source, each.target)]
    yield "loops", 0.002, positions([everyone[key] for key in ends])


def _text(text: str, position: Float64) -> Marker:
    marker = Marker(type=Marker.TEXT_VIEW_FACING, text=text)
    marker.pose.position, marker.scale.z = to_point(position + np.array([0, 0, 0.15])), 0.15
    return marker


def _color(index: int) -> ColorRGBA:
    red, green, blue = robot_color(index)
    return ColorRGBA(r=red, g=green, b=blue, a=1.0)
