"""Keyframes prepared for alignment, behind a bounded cache."""

from functools import lru_cache

from cogs_core.alignment.surface import Level, Surface
from cogs_server.model import Keyframe
from cogs_server.store import Store

_CACHED = 160  # of about 3 MB each


class Surfaces:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._coarsest: dict[int, Level] = {}
        self.full = lru_cache(_CACHED)(self._prepare)

    def coarsest(self, keyframe: Keyframe) -> Level:
        """Return the smallest level, which is kept for every keyframe."""
        if keyframe.id not in self._coarsest:
            self.full(keyframe)
        return self._coarsest[keyframe.id]

    def _prepare(self, keyframe: Keyframe) -> Surface:
        surface = Surface.of(self._store.images(keyframe.id), keyframe.lens.pinhole)
        self._coarsest[keyframe.id] = surface.levels[-1]
        return surface
