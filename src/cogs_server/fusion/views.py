"""Keyframes as refinement sees them: without what moved, and with a guess at missing depth."""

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
from cogs_server.map.pyramids import Surfaces
from cogs_server.map.records import Keyframe, odometry
from cogs_server.map.store import Store

_CACHED_BYTES = 600e6
_LEVEL, _STEREO_WITNESSES = 1, 3  # keyframes before and after


class _Findings(NamedTuple):
    """What a keyframe's neighbours tell of it. It is small and slow to find, so it is all kept."""

    witnesses: int
    intruders: Mask
    guessed_depth: Float32


class Views:
    def __init__(self, store: Store, surfaces: Surfaces, device: torch.device) -> None:
        self._store, self._surfaces, self._device = store, surfaces, device
        self._findings: dict[int, _Findings] = {}
        self._cached = cached(LRUCache(_CACHED_BYTES, lambda view: view.nbytes))(self._load)

    def __call__(self, keyframe: Keyframe) -> View:
        return self._cached(keyframe, self._find(keyframe).witnesses)

    def prepare(self, keyframes: list[Keyframe]) -> None:
        """Do the slow part for many keyframes side by side."""
        parallel_map(self._find, keyframes)

    def _find(self, keyframe: Keyframe) -> _Findings:
        surfaces, found = self._surfaces, self._findings.get(keyframe.id)
        witnesses = len(surfaces.neighbours(keyframe))
        if found is None or found.witnesses != witnesses:
            others = surfaces.neighbours(keyframe, _STEREO_WITNESSES)
            levels = [(surfaces.full(k).levels[_LEVEL], odometry(k, keyframe)) for k in others]
            guess = guess_depth(surfaces.full(keyframe).levels[_LEVEL], levels)
            found = _Findings(witnesses, surfaces.intruders(keyframe), guess)
            self._findings[keyframe.id] = found
        return found

    def _load(self, keyframe: Keyframe, _witnesses: int) -> View:
        frame, (_, intruders, guess) = self._store.images(keyframe.id), self._find(keyframe)
        view = View.of(frame, keyframe.lens, self._device, enlarge(intruders, frame.depth))
        return replace(view, guessed_depth=upload(guess, self._device))
