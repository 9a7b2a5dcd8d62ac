"""Showing a result folder, and reading again only the blocks that change in its store."""

import sqlite3
from contextlib import closing
from pathlib import Path

from cogs_core.errors import InputError
from cogs_core.geometry import poses
from cogs_server.export.folder import STORE
from cogs_server.map.components import anchors_of
from cogs_server.map.floor import rough_up
from cogs_server.map.map_copy import ComponentFrame, MapCopy, keyframe_states
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Block, Store
from cogs_tools.maps import choose_component
from cogs_tools.viewer.display import Viewer


class StoreFollower:
    def __init__(self, result: Path, component: int, viewer: Viewer) -> None:
        self._result, self._component, self._viewer = result, component, viewer
        self._file_version: object = None
        self._blocks: dict[tuple[Keyframe, int], Block] = {}  # by anchor and version

    def follow(self) -> None:
        """Redraw if the store has changed."""
        try:
            status = (self._result / STORE).stat()
            if (version := (status.st_mtime_ns, status.st_size)) != self._file_version:
                with closing(Store(self._result / STORE)) as store:
                    self._show(store)
                self._file_version = version
        except (InputError, OSError, KeyError, sqlite3.Error) as error:
            # A server may have no map yet, or be halfway through a merge or a reset.
            self._viewer.wait(str(error))

    def _show(self, store: Store) -> None:
        component, tracks = choose_component(store, self._result, self._component)
        versions = store.block_versions()
        keys = [(anchor, versions[anchor.id]) for anchor in anchors_of(store, component)]
        self._blocks = {key: self._blocks.get(key) or store.block(key[0]) for key in keys}
        up = rough_up(component.keyframes, component.poses_of(component.keyframes))
        copy = MapCopy(
            [ComponentFrame(component.id, "level", poses.levelling(up))],
            keyframe_states(component, store.constraints("loop")),
            {anchor.id: block for (anchor, _), block in self._blocks.items()},
        )
        paths = {t.keyframes[0].segment: t.world_from_cameras[:, :3, 3] for t in tracks}
        self._viewer.show(copy, paths=paths)
