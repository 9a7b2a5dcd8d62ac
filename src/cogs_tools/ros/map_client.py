"""A copy of a running server's map, kept up to date from its updates."""

import time

from cogs_msgs.msg import MapUpdate
from cogs_msgs.srv import GetMapUpdate
from rclpy.node import Node
from rclpy.task import Future

from cogs_core.ros import names, qos
from cogs_core.ros.process import every
from cogs_server.map.map_copy import MapCopy
from cogs_server.ros.update_messages import from_block, from_component_frame, from_keyframe_state

_POLL = 0.2  # seconds
_MIN_TIMEOUT, _MAX_TIMEOUT = 3.0, 60.0  # seconds after which a request is made again


class MapClient:
    """It works while `node` spins. Any thread may read `map`, which each update replaces."""

    def __init__(self, node: Node) -> None:
        self.map = MapCopy()
        self._epoch, self._revision, self._latest = "", 0, 0
        self._must_ask = True
        self._request: Future | None = None
        self._asked_at, self._timeout = 0.0, _MIN_TIMEOUT
        self._service = node.create_client(GetMapUpdate, names.GET_MAP_UPDATE)
        node.create_subscription(MapUpdate, names.MAP_UPDATES, self._on_update, qos.MAP_UPDATES)
        every(node, _POLL, self._catch_up)

    @property
    def has_heard(self) -> bool:
        """Whether any server has answered."""
        return bool(self._epoch)

    @property
    def is_current(self) -> bool:
        """Whether `map` is whole, and has every change that was announced."""
        return not (self._must_ask or self._request) and self._revision >= self._latest

    def _on_update(self, update: MapUpdate) -> None:
        if update.epoch == self._epoch and update.since <= self._revision:
            self._apply(update)
        else:  # only an answer begins an epoch, since this may be an earlier server's message
            self._must_ask = True

    def _catch_up(self) -> None:
        if self._request and time.monotonic() - self._asked_at > self._timeout:
            self._service.remove_pending_request(self._request)
            self._must_ask, self._request = True, None
            self._timeout = min(2 * self._timeout, _MAX_TIMEOUT)
        if self._must_ask and not self._request and self._service.service_is_ready():
            request = GetMapUpdate.Request(epoch=self._epoch, revision=self._revision)
            self._request, self._asked_at = self._service.call_async(request), time.monotonic()
            self._must_ask = False
            self._request.add_done_callback(self._on_answer)

    def _on_answer(self, answer: Future) -> None:
        response = answer.result()  # None if it was cancelled
        if answer is not self._request or not (update := response.update).epoch:
            return  # a request that failed is made again when it times out
        if update.epoch != self._epoch:
            self.map, self._epoch, self._revision, self._latest = MapCopy(), update.epoch, 0, 0
        self._apply(update)
        self._must_ask |= self._revision < self._latest
        self._request, self._timeout = None, _MIN_TIMEOUT + 2 * (time.monotonic() - self._asked_at)
        self._catch_up()

    def _apply(self, update: MapUpdate) -> None:
        self._latest = max(self._latest, update.latest)
        if update.revision <= self._revision:
            return
        keyframes = self.map.keyframes | {k.id: from_keyframe_state(k) for k in update.keyframes}
        blocks = self.map.blocks | {each.keyframe: from_block(each) for each in update.blocks}
        for key in update.removed_keyframes:
            keyframes.pop(key, None)
        for key in update.removed_blocks:
            blocks.pop(key, None)
        self.map = MapCopy(list(map(from_component_frame, update.components)), keyframes, blocks)
        self._revision = update.revision
