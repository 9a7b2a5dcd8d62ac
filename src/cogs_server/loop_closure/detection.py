"""Loop detection: each new keyframe is verified against its nearest neighbours in appearance."""

from collections import Counter
from functools import lru_cache

import numpy as np
import torch

from cogs_core.arrays import Float32
from cogs_core.kernels.threads import parallel_map
from cogs_core.registration.features import Features, detect_features, match_features, ransac
from cogs_core.settings import Loops
from cogs_server.loop_closure.place_recognition import PlaceRecogniser
from cogs_server.loop_closure.scale import ScaleCheck
from cogs_server.loop_closure.two_view import verify
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe
from cogs_server.map.store import Store

_POOLS = 3  # joined segments, and other components, that are searched besides a keyframe's own
_NEIGHBOURS = 10  # keyframes along a segment that odometry already constrains
_BATCH = 16  # candidates verified side by side
_CACHED_FEATURES = 512


class LoopFinder:
    def __init__(
        self,
        store: Store,
        pyramids: PyramidCache,
        scales: ScaleCheck,
        settings: Loops,
        device: torch.device,
    ) -> None:
        self._store, self._pyramids, self._settings = store, pyramids, settings
        self._scales, self.descriptors = scales, store.descriptors(settings.model)
        self._places = PlaceRecogniser(settings.model, device)
        self._features = lru_cache(_CACHED_FEATURES)(self._detect)

    def find(
        self, new: list[Keyframe], keyframes: dict[int, Keyframe], group_of: dict[int, int]
    ) -> list[Constraint]:
        """Return verified loops. `group_of` gives the segments of a component one number."""
        descriptors = self._descriptors(keyframes)
        waiting = self._candidates(new, list(keyframes.values()), descriptors, group_of)
        # Once two submaps have enough loops, more between them would only cost time.
        enough = 2 * self._settings.loops_to_join
        found: Counter[frozenset[object]] = Counter()
        loops = []
        while waiting := [pair for pair in waiting if found[_submaps(*pair)] < enough]:
            batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
            parallel_map(self._features, {end for pair in batch for end in pair})  # each just once
            for pair, loop in zip(batch, parallel_map(self._verify, batch), strict=True):
                if loop is not None:
                    loops.append(loop)
                    found[_submaps(*pair)] += 1
        return loops

    def _descriptors(self, keyframes: dict[int, Keyframe]) -> Float32:
        """Return [K, D], in the order of `keyframes`."""
        missing = [key for key in keyframes if key not in self.descriptors]
        found = parallel_map(
            lambda key: self._places.describe(self._store.images(key).color), missing
        )
        added = dict(zip(missing, found, strict=True))
        with self._store.transaction():
            self._store.add_descriptors(self._settings.model, added)
        self.descriptors |= added
        return np.array([self.descriptors[key] for key in keyframes])

    def _candidates(
        self,
        new: list[Keyframe],
        keyframes: list[Keyframe],
        descriptors: Float32,
        group_of: dict[int, int],
    ) -> list[tuple[Keyframe, Keyframe]]:
        """Return pairs to verify, the likeliest first. Only rank is trusted, never the score."""
        row_of = {each.id: row for row, each in enumerate(keyframes)}
        segments, numbers, groups = np.array(
            [(k.segment, k.number, group_of[k.segment]) for k in keyframes]
        ).T
        scores = {}
        for keyframe in new:
            row = row_of[keyframe.id]
            similarity = descriptors @ descriptors[row]
            near = (segments == keyframe.segment) & (abs(numbers - keyframe.number) <= _NEIGHBOURS)
            ranked = np.flatnonzero(~near)[np.argsort(-similarity[~near])]
            # Joined segments are searched apart, or one would crowd out the loops with another
            # that could undo a wrong merge. Other components are searched whole.
            pools = np.where(groups == groups[row], segments, -groups)[ranked]  # apart if negative
            others = [each for each in dict.fromkeys(pools.tolist()) if each != keyframe.segment]
            joined, apart = ([p for p in others if (p > 0) == side] for side in (True, False))
            for pool in keyframe.segment, *joined[:_POOLS], *apart[:_POOLS]:
                for match in ranked[pools == pool][: self._settings.candidates]:
                    scores[max(row, match), min(row, match)] = similarity[match]
        return [
            (keyframes[a], keyframes[b]) for a, b in sorted(scores, key=lambda pair: -scores[pair])
        ]

    def _verify(self, pair: tuple[Keyframe, Keyframe]) -> Constraint | None:
        source, target = pair
        matches = match_features(self._features(source), self._features(target))
        self._scales.measure(source, target, *matches)
        if (guess := ransac(*matches)) is None:
            return None
        found = verify(self._pyramids.full(source), self._pyramids.full(target), guess)
        if found is None:
            return None
        return Constraint("loop", source.id, target.id, found.world_from_source, found.information)

    def _detect(self, keyframe: Keyframe) -> Features:
        return detect_features(self._pyramids.full(keyframe))


def _submaps(a: Keyframe, b: Keyframe) -> frozenset[object]:
    return frozenset([a.submap_key, b.submap_key])
