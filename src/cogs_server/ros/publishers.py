"""Publishing the map. Every topic is latched, so a late subscriber gets the current one."""

from collections import Counter

import cv2
import numpy as np
from cogs_msgs.msg import GaussianMap
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2
from skimage.util import montage
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from cogs_core.arrays import Bytes
from cogs_core.devices import CPU
from cogs_core.optimisation.images import render_view
from cogs_core.optimisation.scene import Scene
from cogs_core.ros import qos
from cogs_core.ros.images import Message
from cogs_core.ros.names import as_robot_name, robot_topic
from cogs_server.map.components import read_components, read_scene, read_tracks
from cogs_server.map.frame_tree import FrameTree, MapToOdom, PublishedComponent, locate_robots
from cogs_server.map.store import Store
from cogs_server.ros import map_messages, markers
from cogs_server.ros.settings import ServerSettings

_TILE = 480, 360  # of each robot's view in the overview


class Publishers:
    """Other threads may read the public attributes, which are replaced and never changed."""

    def __init__(self, node: Node, settings: ServerSettings, store: Store) -> None:
        self.map_frame = settings.map_frame
        self.published: list[PublishedComponent] = []
        self.robots: dict[str, MapToOdom] = {}
        self.merged: tuple[PublishedComponent, Scene] | None = None  # as last published
        self.live_sessions: set[str] = set()
        self.keyframes = Counter[str]()  # by robot
        self._node, self._most = node, settings.cloud_points
        self._frame_tree = FrameTree.restore(settings.map_frame, store)
        self._markers = node.create_publisher(MarkerArray, "/cogs/markers", qos.LATCHED)
        self._cloud = node.create_publisher(PointCloud2, "/cogs/cloud", qos.LATCHED)
        self._map = node.create_publisher(GaussianMap, "/cogs/gaussians", qos.LATCHED)
        self._view = node.create_publisher(Image, "/cogs/view", qos.LATCHED)
        self._of_robots: dict[tuple[str, str], Publisher] = {}

    @property
    def gaussians(self) -> int:
        merged = self.merged
        return len(merged[1].gaussians) if merged else 0

    def publish_poses(self, store: Store) -> None:
        """Publish the poses and markers, which are small enough to follow every merge."""
        self.published = self._frame_tree.arrange(read_components(store))
        self._frame_tree.save(store)
        self.keyframes = Counter(
            k.robot for each in self.published for k in each.component.keyframes
        )
        self.robots = locate_robots(self.published, self.live_sessions)
        self._markers.publish(markers.draw(self.published, self.robots, store.constraints("loop")))

    def publish_map(self, store: Store) -> None:
        self.publish_poses(store)
        for published in self.published:
            here = [robot for robot, where in self.robots.items() if where.published is published]
            if here or published.frame == self.map_frame:
                self._publish_component(store, published, here)

    def clear(self) -> None:
        self._frame_tree, self.published, self.robots = FrameTree(self.map_frame), [], {}
        self.keyframes, self.merged, header = Counter(), None, self.header(self.map_frame)
        self._markers.publish(markers.draw([], {}, []))
        self._cloud.publish(self._no_cloud())
        self._map.publish(GaussianMap(header=header))
        for publisher in self._of_robots.values():
            self._node.destroy_publisher(publisher)
        self._of_robots = {}

    def header(self, frame: str) -> Header:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=frame)

    def _publish_component(
        self, store: Store, published: PublishedComponent, robots: list[str]
    ) -> None:
        scene, anchors = read_scene(store, published.component, CPU)
        header, tracks = self.header(published.frame), read_tracks(store, published.component)
        cloud = map_messages.cloud(header, scene, published.frame_from_world, self._most)
        if merged := published.frame == self.map_frame:
            self.merged = published, scene
            self._cloud.publish(cloud)
            self._map.publish(map_messages.gaussian_map(header, published, scene, anchors))
        for robot in robots:
            own = [track for track in tracks if track.robot == robot]
            self._publish(robot, "corrected_path", map_messages.path(header, published, own))
            self._publish(robot, "unjoined_cloud", self._no_cloud() if merged else cloud)
        views = []
        for robot, keyframe in sorted({each.robot: each for each in anchors}.items()):
            color, _ = render_view(
                scene, published.component.poses_of([keyframe])[0], keyframe.lens
            )
            views.append(color)
            if robot in robots:
                self._publish(robot, "view", map_messages.image(header, color, "rgb8"))
        if merged and views:
            self._view.publish(map_messages.image(header, _side_by_side(views), "rgb8"))

    def _no_cloud(self) -> PointCloud2:
        return map_messages.cloud(self.header(self.map_frame), Scene(CPU), np.eye(4), 0)

    def _publish(self, robot: str, name: str, message: Message) -> None:
        if (robot, name) not in self._of_robots:
            topic = robot_topic(as_robot_name(robot), name)
            self._of_robots[robot, name] = self._node.create_publisher(
                type(message), topic, qos.LATCHED
            )
        self._of_robots[robot, name].publish(message)


def _side_by_side(views: list[Bytes]) -> Bytes:
    tiles = [cv2.resize(view, _TILE, interpolation=cv2.INTER_AREA) for view in views]
    return np.asarray(
        montage(
            tiles, (0, 0, 0), grid_shape=(-(-len(tiles) // 2), min(len(tiles), 2)), channel_axis=-1
        )
    )
