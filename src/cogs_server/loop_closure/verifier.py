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
    relative,
    verify_windows,
)
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Constraint, Keyframe, disagreeing

REACH = 8  # keyframes along a segment; further ones have drifted too far to be held rigid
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

    def rejects(self, loop: Constraint, keyframes: dict[int, Keyframe]) -> bool:
        """Tell whether a loop's windows do not fit, or fit only at a pose far from the loop's."""
        verification = self.verify_loop(loop, keyframes)
        ends = keyframes[loop.source], keyframes[loop.target]
        fitted = {
            loop.source: relative(ends, verification.target_from_source),
            loop.target: np.eye(4),
        }
        return verification.is_rejected or bool(disagreeing([loop], fitted))

    def count_views(self, loop: Constraint, keyframes: dict[int, Keyframe]) -> int:
        return sum(map(len, self._windows(keyframes[loop.source], keyframes[loop.target])))

    def verify_hypothesis(
        self, source: Keyframe, target: Keyframe, target_from_source: Pose
    ) -> Verification:
        sources, targets = self._windows(source, target)
        guess = (
            target.segment_from_camera
            @ target_from_source
            @ poses.invert(source.segment_from_camera)
        )
        return self._cached(sources, targets, tuple(poses.to_twist(guess).tolist()))

    def _windows(self, source: Keyframe, target: Keyframe) -> list[KeyframeWindow]:
        reach = REACH
        if source.segment == target.segment:
            reach = min(reach, (abs(source.number - target.number) - 1) // 2)
        return [tuple(self._pyramids.around(end, reach)) for end in (source, target)]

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
