"""Publishing the map's changes, and answering subscribers that are late or have missed some."""

from cogs_msgs.msg import MapUpdate
from rclpy.node import Node

from cogs_core.ros import names, qos
from cogs_server.map.store import Store
from cogs_server.ros.block_index import IndexedComponent
from cogs_server.ros.change_log import ChangeLog, Page
from cogs_server.ros.update_messages import to_block, to_component_frame, to_keyframe_state


class UpdatePublisher:
    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(MapUpdate, names.MAP_UPDATES, qos.MAP_UPDATES)
        self._log = ChangeLog()
        self._sent: int | None = None  # revision

    @property
    def version(self) -> tuple[str, int]:
        """It changes whenever the published map does."""
        return self._log.epoch, self._log.revision

    def publish(self, store: Store, components: list[IndexedComponent]) -> None:
        self._log.record(components, store.constraints("loop"))
        if self._sent != self._log.revision:
            for page in self._pages():
                self._publisher.publish(self._message(store, page))
            self._sent = self._log.revision

    def begin_epoch(self) -> None:
        self._log, self._sent = ChangeLog(), None

    def update_after(self, store: Store, epoch: str, revision: int) -> MapUpdate:
        is_ours = epoch == self._log.epoch and revision <= self._log.revision
        return self._message(store, self._log.page(revision if is_ours else 0))

    def _pages(self) -> list[Page]:
        """Return the changes to send, or else an empty page, which tells subscribers to ask.

        The topic would drop more pages than its queue holds. The service goes at the caller's pace.
        """
        latest = self._log.revision
        if self._publisher.get_subscription_count():
            pages = [self._log.page(self._sent or 0)]
            while pages[-1].revision < latest and len(pages) < qos.MAP_UPDATES.depth:
                pages.append(self._log.page(pages[-1].revision))
            if pages[-1].revision == latest:
                return pages
        return [Page(latest, latest)]

    def _message(self, store: Store, page: Page) -> MapUpdate:
        """A block that has changed since it was recorded is sent as it is now, and again later."""
        return MapUpdate(
            epoch=self._log.epoch,
            since=page.since,
            revision=page.revision,
            latest=self._log.revision,
            components=list(map(to_component_frame, self._log.components)),
            keyframes=list(map(to_keyframe_state, page.keyframes)),
            blocks=[to_block(anchor.id, store.block(anchor)) for anchor in page.anchors],
            removed_keyframes=page.removed_keyframes,
            removed_blocks=page.removed_blocks,
        )
