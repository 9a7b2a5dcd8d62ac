"""A bounded cache of the keyframes' RGB-D pyramids, with their dynamic pixels removed."""

import threading

from cachetools import LRUCache, cached

from cogs_core.arrays import Mask
from cogs_core.registration.dynamic_mask import CoarseDepth, find_dynamic_pixels, without_pixels
from cogs_core.registration.pyramid import Level, Pyramid
from cogs_server.map.records import Keyframe, odometry
from cogs_server.map.store import Store

_CACHED_BYTES = 500e6  # a keyframe takes about 3 MB
_NEIGHBOURS = 10  # keyframes before and after, along the segment, that may show what moved


class PyramidCache:
    """Threads may share it between calls of `know`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keyframes: dict[tuple[int, int], Keyframe] = {}
        self._coarse_depths: dict[int, CoarseDepth] = {}
        # These depend on a keyframe's neighbours, and are dropped when it gains one.
        self._dynamic_masks: dict[int, Mask] = {}
        self._coarsest: dict[int, Level] = {}
        self._cache = LRUCache[object, Pyramid](_CACHED_BYTES, lambda pyramid: pyramid.nbytes)
        shared = cached(self._cache, lambda *key: key, condition=threading.Condition())
        self._surface = shared(self._prepare)

    def know(self, keyframes: dict[int, Keyframe]) -> None:
        """Note which keyframes there are."""
        before = self._keyframes
        self._keyframes = {(each.segment, each.number): each for each in keyframes.values()}
        for key in self._keyframes.keys() - before.keys():
            for each in self.around(self._keyframes[key], _NEIGHBOURS):
                self._dynamic_masks.pop(each.id, None)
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

    def neighbours(self, keyframe: Keyframe, reach: int = _NEIGHBOURS) -> list[Keyframe]:
        return [each for each in self.around(keyframe, reach) if each.id != keyframe.id]

    def full(self, keyframe: Keyframe) -> Pyramid:
        return self._surface(keyframe, bool(self.dynamic_mask(keyframe).any()))

    def coarsest(self, keyframe: Keyframe) -> Level:
        """Return the smallest level, which is kept for every keyframe."""
        if (level := self._coarsest.get(keyframe.id)) is None:
            level = self._coarsest[keyframe.id] = self.full(keyframe).levels[-1]
        return level

    def dynamic_mask(self, keyframe: Keyframe) -> Mask:
        """Return a small image of where the keyframe shows something that moved."""
        if (found := self._dynamic_masks.get(keyframe.id)) is None:
            others = [
                (self._coarse_depth(k), odometry(k, keyframe)) for k in self.neighbours(keyframe)
            ]
            found = self._dynamic_masks[keyframe.id] = find_dynamic_pixels(
                self._coarse_depth(keyframe), others
            )
        return found

    def _coarse_depth(self, keyframe: Keyframe) -> CoarseDepth:
        if keyframe.id not in self._coarse_depths:
            self._coarse_depths[keyframe.id] = CoarseDepth.of(self._surface(keyframe, False))
        return self._coarse_depths[keyframe.id]

    def _prepare(self, keyframe: Keyframe, cleared: bool) -> Pyramid:
        if cleared:
            return without_pixels(self._surface(keyframe, False), self.dynamic_mask(keyframe))
        return Pyramid.of(self._store.images(keyframe.id), keyframe.lens.pinhole)
