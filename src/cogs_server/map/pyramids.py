"""A bounded cache of the keyframes' RGB-D pyramids, with their dynamic pixels removed."""

import threading

from cachetools import LRUCache, cached

from cogs_core.arrays import Mask
from cogs_core.registration.dynamic_mask import CoarseDepth, find_dynamic_pixels, without_pixels
from cogs_core.registration.pyramid import Level, Pyramid
from cogs_server.map.records import Keyframe, odometry
from cogs_server.map.shared_cache import SharedCache
from cogs_server.map.store import Store

_CACHED_BYTES = 250e6  # a keyframe takes about 3 MB
_CACHED_SMALL = 1000  # keyframes whose small images are kept, at about 0.1 MB
_NEIGHBOURS = 10  # keyframes before and after, along the segment, that may show what moved


class PyramidCache:
    """Threads may share it between calls of `know`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keyframes: dict[tuple[int, int], Keyframe] = {}
        self._coarse_depths = SharedCache[CoarseDepth](_CACHED_SMALL)
        # These depend on a keyframe's neighbours, and are dropped when it gains one.
        self._dynamic_masks = SharedCache[Mask](_CACHED_SMALL)
        self._coarsest = SharedCache[Level](_CACHED_SMALL)
        self._cache = LRUCache[object, Pyramid](_CACHED_BYTES, lambda pyramid: pyramid.nbytes)
        shared = cached(self._cache, lambda *key: key, condition=threading.Condition())
        self._pyramid = shared(self._prepare)

    def know(self, keyframes: dict[int, Keyframe]) -> None:
        """Note which keyframes there are."""
        before = self._keyframes
        self._keyframes = {(each.segment, each.number): each for each in keyframes.values()}
        for key in self._keyframes.keys() - before.keys():
            for each in self.around(self._keyframes[key], _NEIGHBOURS):
                self._dynamic_masks.discard(each.id)
                self._coarsest.discard(each.id)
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
        return self._pyramid(keyframe, bool(self.dynamic_mask(keyframe).any()))

    def coarsest(self, keyframe: Keyframe) -> Level:
        """Return the smallest level, which is kept for many more keyframes."""
        return self._coarsest.get(keyframe.id, lambda: self.full(keyframe).levels[-1])

    def dynamic_mask(self, keyframe: Keyframe) -> Mask:
        """Return a small image of where the keyframe shows something that moved."""

        def find() -> Mask:
            others = [
                (self._coarse_depth(k), odometry(k, keyframe)) for k in self.neighbours(keyframe)
            ]
            return find_dynamic_pixels(self._coarse_depth(keyframe), others)

        return self._dynamic_masks.get(keyframe.id, find)

    def _coarse_depth(self, keyframe: Keyframe) -> CoarseDepth:
        return self._coarse_depths.get(
            keyframe.id, lambda: CoarseDepth.of(self._pyramid(keyframe, False))
        )

    def _prepare(self, keyframe: Keyframe, cleared: bool) -> Pyramid:
        if cleared:
            return without_pixels(self._pyramid(keyframe, False), self.dynamic_mask(keyframe))
        return Pyramid.of(self._store.images(keyframe.id), keyframe.lens.pinhole)
