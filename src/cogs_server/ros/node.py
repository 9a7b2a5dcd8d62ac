"""The server's main thread: it merges, refines and publishes in turn, and answers services."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from cogs_msgs.srv import GetMapUpdate, Refine, Render, Reset, Save
from rclpy.node import Node

from cogs_core.devices import set_up_device
from cogs_core.errors import InputError
from cogs_core.ros import names
from cogs_core.ros.conversions import from_pose
from cogs_core.ros.images import Message, lens_of
from cogs_core.ros.parameters import configured_node
from cogs_core.ros.process import Process, executor_of
from cogs_server.export.folder import STAGING, STORE, occupying, refuse_to_overwrite
from cogs_server.loop_closure.place_recognition import load_model
from cogs_server.map.store.checksums import DamagedStoreError
from cogs_server.pose_graph.solver import GraphSolver, solver_process
from cogs_server.ros import map_messages
from cogs_server.ros.map_session import MapSession, choose_folder
from cogs_server.ros.paged_rendering import render_paged
from cogs_server.ros.publishers import Publishers
from cogs_server.ros.receiver import Receiver
from cogs_server.ros.settings import ServerSettings

_BETWEEN_MERGES = 0.25  # seconds that refinement gets while keyframes keep coming
_PUBLISHING_SHARE = 0.1  # of the time, at most
_QUIET, _MAX_LINGER = 2.0, 15.0  # seconds; agents that stop with the server send their last submaps
_RETRY = 3.0  # seconds after a failure of the disk
_EMPTY = "The map is empty. Wait for a robot's first keyframes."


def run() -> None:
    with solver_process() as solver:
        _serve(solver)


def _serve(solver: GraphSolver) -> None:
    process = Process()
    node, settings = configured_node("cogs_server", ServerSettings)
    folder = choose_folder(settings.out)
    if not (folder / STORE).exists():
        refuse_to_overwrite(folder, remedy=f"Its {STORE} is lost. Choose another `out`.")
    if (folder / STAGING / STORE).exists():  # finishing it later would drop what robots send now
        raise InputError(
            f"{folder} holds an interrupted run. Finish that, or remove {folder / STAGING}."
        )
    device = set_up_device(settings.device, settings.threads)
    load_model(settings.loops.model)  # before there is a store to leave behind
    with occupying(folder, marks_failure=True):
        map_session, log = MapSession(folder, settings, device, solver), node.get_logger()
        if keyframes := len(map_session.store.keyframes()):
            log.info(f"Carrying on from {keyframes} stored keyframes.")
        publishers = Publishers(node, settings, map_session.store)
        receiver_node = Node("cogs_server_link", start_parameter_services=False)
        receiver = Receiver(receiver_node, map_session, publishers)
        server = ServerNode(node, process, map_session, publishers, receiver, settings)
        log.info(f"Waiting for robots. The map goes to {folder}")
        with process.spinning(receiver_node), process.repeating(receiver.storage.work):
            executor = executor_of(node)
            while process.running:
                executor.spin_once(timeout_sec=0 if server.work() else 0.05)
            log.info("Saving, once the robots have sent the rest.")
            receiver.wait_for_quiet(_QUIET, _MAX_LINGER)
        log.info(f"Saved {folder}" if map_session.close() else "There was no map to save.")


class ServerNode:
    def __init__(
        self,
        node: Node,
        process: Process,
        map_session: MapSession,
        publishers: Publishers,
        receiver: Receiver,
        settings: ServerSettings,
    ) -> None:
        self._process, self._map_session = process, map_session
        self._publishers, self._receiver = publishers, receiver
        self._period, self._log = settings.publish_period, node.get_logger()
        self._merge_at = self._publish_at = self._retry_at = 0.0
        self._steps, self._map_changed = 0, True
        node.create_service(Refine, "/cogs/refine", self._refine)
        node.create_service(Save, "/cogs/save", self._save)
        node.create_service(Reset, "/cogs/reset", self._reset)
        node.create_service(Render, "/cogs/render", self._render)
        node.create_service(GetMapUpdate, names.GET_MAP_UPDATE, self._get_map_update)

    def work(self) -> bool:
        """Do the most urgent job, and tell whether there was one."""
        server, now = self._map_session.server, time.monotonic()
        if now < self._retry_at:
            return False
        with self._retrying_on_disk_error():
            if now >= self._publish_at and self._map_changed:
                self._publish()
                return True
            self._publishers.serve(self._map_session.store)
            if server.has_news and (now >= self._merge_at or not server.steps_left):
                self._merge()
            elif server.refine():
                self._steps, self._map_changed = self._steps + 1, True
            else:
                return False
        return True

    @contextmanager
    def _retrying_on_disk_error(self) -> Iterator[None]:
        """What failed was rolled back, and is tried again."""
        try:
            yield
        except sqlite3.OperationalError as error:
            self._receiver.note_disk_fault(error)
        except DamagedStoreError:
            self._map_session.repair()
        else:
            return
        self._map_changed, self._retry_at = True, time.monotonic() + _RETRY

    def _merge(self, final: bool = False) -> None:
        before, self._receiver.merging = self._joined(), True
        try:
            self._map_session.server.place_keyframes()
            self._publishers.publish_poses(self._map_session.server.map)
            self._map_session.server.fuse_submaps(final)
        except sqlite3.Error:
            self._map_session.server.has_news = True
            raise
        finally:
            self._receiver.merging, self._merge_at = False, time.monotonic() + _BETWEEN_MERGES
        self._map_changed = True
        if (joined := self._joined()) != before:
            self._log.info(f"In the map: {', '.join(joined)}")

    def _joined(self) -> list[str]:
        frame, robots = self._publishers.map_frame, self._publishers.robots
        return sorted(robot for robot, where in robots.items() if where.published.frame == frame)

    def _publish(self) -> None:
        start, self._map_changed = time.monotonic(), False
        self._map_session.server.commit()
        self._publishers.publish_map(self._map_session.server.map)
        self._publish_at = start + max(self._period, (time.monotonic() - start) / _PUBLISHING_SHARE)

    def _refine(self, request: Refine.Request, response: Refine.Response) -> Refine.Response:
        start = self._steps
        with self._retrying_on_disk_error():
            self._merge()
            if request.steps:
                self._map_session.server.refine_further(request.steps)
            # The count is fixed here, since robots that keep driving would add steps for ever.
            end = start + self._map_session.server.steps_left
            while self._steps < end and self._process.running and self.work():
                pass
            self._publish()
        response.steps_taken = self._steps - start
        return response

    def _save(self, request: Save.Request, response: Save.Response) -> Save.Response:
        with _answering(response):
            self._merge(final=True)
            if not self._publishers.published:
                raise InputError(_EMPTY)
            self._map_session.save()
            response.folder = str(self._map_session.folder)
        return response

    def _reset(self, request: Reset.Request, response: Reset.Response) -> Reset.Response:
        with _answering(response):
            response.folder = str(self._map_session.reset() or "")
            self._publishers.clear(self._map_session.server.map)
        return response

    def _render(self, request: Render.Request, response: Render.Response) -> Render.Response:
        with _answering(response):
            if not self._publishers.indexed:
                raise InputError(_EMPTY)
            published, _ = merged = self._publishers.indexed[0]
            lens = (
                lens_of(request.camera)
                if request.camera.width
                else published.component.keyframes[0].lens
            )
            store, pose = self._map_session.store, from_pose(request.pose)
            color, depth = render_paged(store, merged, pose, lens)
            header = self._publishers.header(published.frame)
            response.color = map_messages.image(header, color, "rgb8")
            response.depth = map_messages.image(header, np.where(depth > 0, depth, np.nan), "32FC1")
        return response

    def _get_map_update(
        self, request: GetMapUpdate.Request, response: GetMapUpdate.Response
    ) -> GetMapUpdate.Response:
        with self._retrying_on_disk_error():
            store, updates = self._map_session.store, self._publishers.updates
            response.update = updates.update_after(store, request.epoch, request.revision)
        return response


@contextmanager
def _answering(response: Message) -> Iterator[None]:
    """A request that cannot be met gets the reason, and does not end the server."""
    try:
        yield
        response.success = True
    except (InputError, OSError, sqlite3.Error) as error:
        response.message = str(error)
