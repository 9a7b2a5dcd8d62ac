"""Judging a loop by the keyframes around its two ends."""

from functools import lru_cache, partial

import numpy as np

from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_server.loop_closure.multi_view import FROM_AFAR, FROM_NEAR, Stretch, Verdict, try_out
from cogs_server.map.pyramids import Surfaces
from cogs_server.map.records import Constraint, Keyframe

_REACH = 8  # keyframes along a segment; further ones have drifted too far to be held rigid
_CACHED = 4096


class Jury:
    """A loop is judged anew as keyframes come in around it, so a verdict can be overturned."""

    def __init__(self, surfaces: Surfaces) -> None:
        self._surfaces = surfaces
        self._try = lru_cache(_CACHED)(self._try_out)

    def judge(self, loop: Constraint, keyframes: dict[int, Keyframe]) -> Verdict:
        return self.judge_guess(
            keyframes[loop.source], keyframes[loop.target], loop.target_from_source
        )

    def judge_guess(self, source: Keyframe, target: Keyframe, target_from_source: Pose) -> Verdict:
        reach = _REACH
        if source.segment == target.segment:
            reach = min(reach, (abs(source.number - target.number) - 1) // 2)
        sources, targets = (tuple(self._surfaces.around(end, reach)) for end in (source, target))
        guess = (
            target.segment_from_camera
            @ target_from_source
            @ poses.invert(source.segment_from_camera)
        )
        return self._try(sources, targets, tuple(poses.to_twist(guess).tolist()))

    def _try_out(self, sources: Stretch, targets: Stretch, twist: tuple[float, ...]) -> Verdict:
        trial = partial(
            try_out, sources, targets, poses.from_twist(np.array(twist)), self._surfaces
        )
        # The coarse stages mend a poor guess, but may spoil a good one where views differ much.
        if (near := trial(FROM_NEAR)).is_proven:
            return near
        return max(
            near, trial(FROM_AFAR), key=lambda each: each.patches.alike - each.patches.unlike
        )
