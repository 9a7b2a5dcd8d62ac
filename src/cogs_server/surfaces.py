"""Keyframes prepared for alignment, without what moved in them, behind a bounded cache."""

from functools import lru_cache

from cogs_core.alignment.intruders import Relief, find_intruders, without
from cogs_core.alignment.surface import Level, Surface
from cogs_core.arrays import Mask
from cogs_server.model import Keyframe, odometry
from cogs_server.store import Store

_CACHED, _CACHED_RAW = 160, 32  # of about 3 MB each
_WITNESSES = 10  # keyframes before and after, along the segment, that may show what moved


class Surfaces:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keyframes: dict[tuple[int, int], Keyframe] = {}
        self._coarsest: dict[int, Level] = {}
        self._reliefs: dict[int, Relief] = {}
        self._raw = lru_cache(_CACHED_RAW)(self._decode)
        self._full = lru_cache(_CACHED)(self._prepare)

    def know(self, keyframes: dict[int, Keyframe]) -> None:
        """Note which keyframes there are."""
        before = self._keyframes
        self._keyframes = {(each.segment, each.number): each for each in keyframes.values()}
        for key in self._keyframes.keys() - before.keys():
            for neighbour in self.around(self._keyframes[key], _WITNESSES):
                self._coarsest.pop(neighbour.id, None)

    def around(self, keyframe: Keyframe, reach: int) -> list[Keyframe]:
        """Return a keyframe with those that were taken up to `reach` before and after it."""
        numbers = range(keyframe.number - reach, keyframe.number + reach + 1)
        found = (self._keyframes.get((keyframe.segment, number)) for number in numbers)
        return [each for each in found if each is not None]

    def witnesses(self, keyframe: Keyframe) -> int:
        """Count the neighbours that have come. What is derived from them is redone as they grow."""
        return len(self.around(keyframe, _WITNESSES))

    def full(self, keyframe: Keyframe) -> Surface:
        return self._full(keyframe, self.witnesses(keyframe))

    def coarsest(self, keyframe: Keyframe) -> Level:
        """Return the smallest level, which is kept for every keyframe."""
        if (level := self._coarsest.get(keyframe.id)) is None:
            level = self._coarsest[keyframe.id] = self.full(keyframe).levels[-1]
        return level

    def intruders(self, keyframe: Keyframe) -> Mask:
        """Return a small image of where the keyframe shows something that moved."""
        others = [each for each in self.around(keyframe, _WITNESSES) if each != keyframe]
        witnesses = [(self._relief(other), odometry(other, keyframe)) for other in others]
        return find_intruders(self._relief(keyframe), witnesses)

    def _prepare(self, keyframe: Keyframe, _witnesses: int) -> Surface:
        return without(self._raw(keyframe), self.intruders(keyframe))

    def _relief(self, keyframe: Keyframe) -> Relief:
        if keyframe.id not in self._reliefs:
            self._reliefs[keyframe.id] = Relief.of(self._raw(keyframe))
        return self._reliefs[keyframe.id]

    def _decode(self, keyframe: Keyframe) -> Surface:
        return Surface.of(self._store.images(keyframe.id), keyframe.lens.pinhole)
