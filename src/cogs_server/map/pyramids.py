"""Keyframes prepared for alignment, without what moved in them, behind a bounded cache."""

import threading

from cachetools import LRUCache, cached

from cogs_core.arrays import Mask
from cogs_core.registration.dynamic_mask import Relief, find_intruders, without
from cogs_core.registration.pyramid import Level, Surface
from cogs_server.map.records import Keyframe, odometry
from cogs_server.map.store import Store

_CACHED_BYTES = 500e6  # a keyframe takes about 3 MB
_WITNESSES = 10  # keyframes before and after, along the segment, that may show what moved


class Surfaces:
    """Threads may share it between calls of `know`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keyframes: dict[tuple[int, int], Keyframe] = {}
        self._reliefs: dict[int, Relief] = {}
        # These depend on a keyframe's witnesses, and are dropped when it gains one.
        self._intruders: dict[int, Mask] = {}
        self._coarsest: dict[int, Level] = {}
        self._cache = LRUCache[object, Surface](_CACHED_BYTES, lambda surface: surface.nbytes)
        shared = cached(self._cache, lambda *key: key, condition=threading.Condition())
        self._surface = shared(self._prepare)

    def know(self, keyframes: dict[int, Keyframe]) -> None:
        """Note which keyframes there are."""
        before = self._keyframes
        self._keyframes = {(each.segment, each.number): each for each in keyframes.values()}
        for key in self._keyframes.keys() - before.keys():
            for each in self.around(self._keyframes[key], _WITNESSES):
                self._intruders.pop(each.id, None)
                self._coarsest.pop(each.id, None)
                self._cache.pop((each, True), None)

    def release(self) -> None:
        """Free the cache's memory."""
        self._cache.clear()

    def around(self, keyframe: Keyframe, reach: int) -> list[Keyframe]:
        """Return a keyframe with those that were taken up to `reach` before and after it."""
        numbers = range(keyframe.number - reach, keyframe.number + reach + 1)
        found = (self._keyframes.get((keyframe.segment, number)) for number in numbers)
        return [each for each in found if each is not None]

    def neighbours(self, keyframe: Keyframe, reach: int = _WITNESSES) -> list[Keyframe]:
        return [each for each in self.around(keyframe, reach) if each.id != keyframe.id]

    def full(self, keyframe: Keyframe) -> Surface:
        return self._surface(keyframe, bool(self.intruders(keyframe).any()))

    def coarsest(self, keyframe: Keyframe) -> Level:
        """Return the smallest level, which is kept for every keyframe."""
        if (level := self._coarsest.get(keyframe.id)) is None:
            level = self._coarsest[keyframe.id] = self.full(keyframe).levels[-1]
        return level

    def intruders(self, keyframe: Keyframe) -> Mask:
        """Return a small image of where the keyframe shows something that moved."""
        if (found := self._intruders.get(keyframe.id)) is None:
            others = [(self._relief(k), odometry(k, keyframe)) for k in self.neighbours(keyframe)]
            found = self._intruders[keyframe.id] = find_intruders(self._relief(keyframe), others)
        return found

    def _relief(self, keyframe: Keyframe) -> Relief:
        if keyframe.id not in self._reliefs:
            self._reliefs[keyframe.id] = Relief.of(self._surface(keyframe, False))
        return self._reliefs[keyframe.id]

    def _prepare(self, keyframe: Keyframe, cleared: bool) -> Surface:
        if cleared:
            return without(self._surface(keyframe, False), self.intruders(keyframe))
        return Surface.of(self._store.images(keyframe.id), keyframe.lens.pinhole)
