"""Keyframes as refinement sees them: without dynamic pixels, and with missing depth filled in."""

from dataclasses import replace
from typing import NamedTuple

import torch
from cachetools import LRUCache, cached

from cogs_core.arrays import Float32, Mask
from cogs_core.kernels.threads import parallel_map
from cogs_core.optimisation.view import View
from cogs_core.registration.dynamic_mask import enlarge
from cogs_core.transfer import upload
from cogs_server.fusion.plane_sweep import guess_depth
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Keyframe, odometry
from cogs_server.map.shared_cache import SharedCache
from cogs_server.map.store import Store

_CACHED_BYTES = 500e6
_CACHED_DERIVED = 2000  # keyframes
_LEVEL, _STEREO_NEIGHBOURS = 1, 3  # keyframes before and after


class _Derived(NamedTuple):
    """Derived from a keyframe's neighbours. It is small and slow to compute, so it is kept."""

    dynamic_mask: Mask
    guessed_depth: Float32


class Views:
    def __init__(self, store: Store, pyramids: PyramidCache, device: torch.device) -> None:
        self._store, self._pyramids, self._device = store, pyramids, device
        self._derived = SharedCache[_Derived](_CACHED_DERIVED)
        self._cached = cached(LRUCache(_CACHED_BYTES, lambda view: view.nbytes))(self._load)

    def __call__(self, keyframe: Keyframe) -> View:
        return self._cached(keyframe, len(self._pyramids.neighbours(keyframe)))

    def prepare(self, keyframes: list[Keyframe]) -> None:
        """Do the slow part for many keyframes side by side."""
        parallel_map(self._derive, keyframes[:_CACHED_DERIVED])

    def _derive(self, keyframe: Keyframe) -> _Derived:
        pyramids = self._pyramids

        def derive() -> _Derived:
            others = pyramids.neighbours(keyframe, _STEREO_NEIGHBOURS)
            levels = [(pyramids.full(k).levels[_LEVEL], odometry(k, keyframe)) for k in others]
            guess = guess_depth(pyramids.full(keyframe).levels[_LEVEL], levels)
            return _Derived(pyramids.dynamic_mask(keyframe), guess)

        return self._derived.get((keyframe.id, len(pyramids.neighbours(keyframe))), derive)

    def _load(self, keyframe: Keyframe, _neighbours: int) -> View:
        frame, (dynamic_mask, guess) = self._store.images(keyframe.id), self._derive(keyframe)
        view = View.of(frame, keyframe.lens, self._device, enlarge(dynamic_mask, frame.depth))
        return replace(view, guessed_depth=upload(guess, self._device))
