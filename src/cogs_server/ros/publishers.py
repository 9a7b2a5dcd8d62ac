"""Publishing the map: its changes, and whole-map topics for as long as they have subscribers."""

from collections import Counter
from functools import partial

import cv2
import numpy as np
from cogs_msgs.msg import GaussianMap
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from skimage.util import montage
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from cogs_core.arrays import Bytes
from cogs_core.ros.names import as_robot_name, robot_topic
from cogs_server.map.components import read_tracks
from cogs_server.map.frame_tree import FrameTree, MapToOdom, PublishedComponent, locate_robots
from cogs_server.map.records import Keyframe
from cogs_server.map.resident import Map
from cogs_server.map.store import Store
from cogs_server.ros import map_messages, markers
from cogs_server.ros.block_index import IndexedComponent, index_blocks
from cogs_server.ros.cloud_sampler import CloudSampler
from cogs_server.ros.lazy_publisher import Build, LazyPublisher
from cogs_server.ros.paged_rendering import render_paged
from cogs_server.ros.settings import ServerSettings
from cogs_server.ros.update_publisher import UpdatePublisher

_TILE = 480, 360  # of each robot's view in the overview


class Publishers:
    """Other threads may read the public attributes, which are replaced and never changed."""

    def __init__(self, node: Node, settings: ServerSettings, store: Store) -> None:
        self.map_frame = settings.map_frame
        self.published: list[PublishedComponent] = []
        self.robots: dict[str, MapToOdom] = {}
        self.indexed: list[IndexedComponent] = []  # as last published, the merged map first
        self.gaussians = 0  # in that merged map
        self.live_sessions: set[str] = set()
        self.keyframes = Counter[str]()  # by robot
        self.updates = UpdatePublisher(node)
        self._node, self._most = node, settings.cloud_points
        self._frame_tree = FrameTree.restore(settings.map_frame, store)
        self._markers = LazyPublisher(node, MarkerArray, "/cogs/markers")
        self._cloud = LazyPublisher(node, PointCloud2, "/cogs/cloud")
        self._map = LazyPublisher(node, GaussianMap, "/cogs/gaussians")
        self._overview = LazyPublisher(node, Image, "/cogs/view")
        self._of_robots: dict[str, LazyPublisher] = {}  # by topic
        self._samplers: dict[str, CloudSampler] = {}  # by frame

    def publish_poses(self, map_: Map) -> None:
        """Update TF, the status and the markers, which are small enough to follow every merge."""
        self.published = self._frame_tree.arrange(map_.components())
        self._frame_tree.save(map_.store)
        self.keyframes = Counter(
            k.robot for each in self.published for k in each.component.keyframes
        )
        self.robots = locate_robots(self.published, self.live_sessions)
        version = (
            [(p.frame, p.poses_of(p.component.keyframes).tobytes()) for p in self.published],
            [where.keyframe for where in self.robots.values()],
        )
        self._markers.offer(version, self._draw_markers)
        self._markers.serve(map_.store)

    def publish_map(self, map_: Map) -> None:
        self.publish_poses(map_)
        store = map_.store
        self.indexed = index_blocks(store, self.published, self.indexed)
        self.gaussians = sum(b.gaussians for c in self.indexed[:1] for b in c.blocks.values())
        self.updates.publish(store, self.indexed)
        by_frame = {each.published.frame: each for each in self.indexed}
        self._samplers = {key: each for key, each in self._samplers.items() if key in by_frame}
        self._offer_merged_map(by_frame.get(self.map_frame))
        for robot, where in self.robots.items():
            self._offer_robot(robot, by_frame[where.published.frame])
        self.serve(store)

    def serve(self, store: Store) -> None:
        """Publish the topics that have gained a subscriber, and free those that have none left."""
        shared = self._markers, self._cloud, self._map, self._overview
        for publisher in *shared, *self._of_robots.values():
            publisher.serve(store)

    def clear(self, map_: Map) -> None:
        """Forget the map, and publish the new one."""
        self._frame_tree, self.indexed = FrameTree(self.map_frame), []
        self.updates.begin_epoch()
        for publisher in self._of_robots.values():
            publisher.close()
        self._of_robots = {}
        self.publish_map(map_)

    def header(self, frame: str) -> Header:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=frame)

    def _offer_merged_map(self, merged: IndexedComponent | None) -> None:
        version = self.updates.version
        overview = partial(self._render_overview, merged) if merged and merged.blocks else None
        self._cloud.offer(version, partial(self._sample_cloud, merged))
        self._map.offer(version, partial(self._read_map, merged))
        self._overview.offer(version, overview)

    def _offer_robot(self, robot: str, component: IndexedComponent) -> None:
        def offer(name: str, kind: type, build: Build | None) -> None:
            if (topic := robot_topic(as_robot_name(robot), name)) not in self._of_robots:
                self._of_robots[topic] = LazyPublisher(self._node, kind, topic)
            self._of_robots[topic].offer(self.updates.version, build)

        anchor = _last_anchors(component).get(robot)
        unjoined = None if component is self.indexed[0] else component
        offer("corrected_path", Path, partial(self._read_path, component.published, robot))
        offer("unjoined_cloud", PointCloud2, partial(self._sample_cloud, unjoined))
        offer("view", Image, partial(self._render_view, component, anchor) if anchor else None)

    def _draw_markers(self, store: Store) -> MarkerArray:
        return markers.draw(self.published, self.robots, store.constraints("loop"))

    def _sample_cloud(self, component: IndexedComponent | None, store: Store) -> PointCloud2:
        if component is None:
            return map_messages.cloud(self.header(self.map_frame), np.empty((0, 6), np.float32))
        frame = component.published.frame
        points = self._samplers.setdefault(frame, CloudSampler(self._most)).sample(store, component)
        return map_messages.cloud(self.header(frame), points)

    def _read_map(self, merged: IndexedComponent | None, store: Store) -> GaussianMap:
        submaps = map_messages.submaps(store, merged.published, merged.blocks) if merged else []
        return GaussianMap(header=self.header(self.map_frame), submaps=submaps)

    def _read_path(self, published: PublishedComponent, robot: str, store: Store) -> Path:
        tracks = [each for each in read_tracks(store, published.component) if each.robot == robot]
        return map_messages.path(self.header(published.frame), published, tracks)

    def _render_view(self, component: IndexedComponent, anchor: Keyframe, store: Store) -> Image:
        color = _render_at(store, component, anchor)
        return map_messages.image(self.header(component.published.frame), color, "rgb8")

    def _render_overview(self, merged: IndexedComponent, store: Store) -> Image:
        views = [_render_at(store, merged, anchor) for anchor in _last_anchors(merged).values()]
        return map_messages.image(self.header(self.map_frame), _side_by_side(views), "rgb8")


def _last_anchors(component: IndexedComponent) -> dict[str, Keyframe]:
    return dict(sorted({each.robot: each for each in component.blocks}.items()))


def _render_at(store: Store, component: IndexedComponent, anchor: Keyframe) -> Bytes:
    return render_paged(store, component, component.published.poses_of([anchor])[0], anchor.lens)[0]


def _side_by_side(views: list[Bytes]) -> Bytes:
    tiles = [cv2.resize(view, _TILE, interpolation=cv2.INTER_AREA) for view in views]
    return np.asarray(
        montage(
            tiles, (0, 0, 0), grid_shape=(-(-len(tiles) // 2), min(len(tiles), 2)), channel_axis=-1
        )
    )
