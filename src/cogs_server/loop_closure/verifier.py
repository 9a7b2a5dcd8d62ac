"""Multi-view verification of a loop, on the keyframe windows around its two ends."""

from functools import lru_cache, partial

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.loop_closure.multi_view import (
    COARSE_TO_FINE,
    FINE_ONLY,
    KeyframeWindow,
    Verification,
    verify_windows,
)
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe

_REACH = 8  # keyframes along a segment; further ones have drifted too far to be held rigid
_CACHED = 4096


class MultiViewVerifier:
    """Results are cached by window, so a loop is verified again when its windows gain keyframes."""

    def __init__(self, pyramids: PyramidCache) -> None:
        self._pyramids = pyramids
        self._cached = lru_cache(_CACHED)(self._verify_windows)

    def verify_loop(self, loop: Constraint, keyframes: dict[int, Keyframe]) -> Verification:
        return self.verify_hypothesis(
            keyframes[loop.source], keyframes[loop.target], loop.target_from_source
        )

    def verify_hypothesis(
        self, source: Keyframe, target: Keyframe, target_from_source: Pose
    ) -> Verification:
        reach = _REACH
        if source.segment == target.segment:
            reach = min(reach, (abs(source.number - target.number) - 1) // 2)
        sources, targets = (tuple(self._pyramids.around(end, reach)) for end in (source, target))
        guess = (
            target.segment_from_camera
            @ target_from_source
            @ poses.invert(source.segment_from_camera)
        )
        return self._cached(sources, targets, tuple(poses.to_twist(guess).tolist()))

    def _verify_windows(
        self, sources: KeyframeWindow, targets: KeyframeWindow, twist: tuple[float, ...]
    ) -> Verification:
        verify = partial(
            verify_windows, sources, targets, poses.from_twist(np.array(twist)), self._pyramids
        )
        # Coarse stages correct a poor guess, but can degrade a good one across a wide baseline.
        if (fine := verify(FINE_ONLY)).is_accepted:
            return fine
        return max(
            fine,
            verify(COARSE_TO_FINE),
            key=lambda each: each.patches.matching - each.patches.differing,
        )
