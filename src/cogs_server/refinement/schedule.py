"""The order in which keyframes are optimised, and the learning-rate schedule.

Each keyframe has its own progress, and those furthest behind go first. New keyframes in a finished
map therefore cost only their own steps, and a stored map carries on where it stopped.
"""

import math
from typing import NamedTuple

import numpy as np

from cogs_core.arrays import Float64, Mask
from cogs_core.settings import Refinement

_STEPS = {"fast": (200, 5), "normal": (1000, 12), "best": (2500, 50)}  # in all, and per keyframe
_FINAL_RATE_SCALE = 0.02  # of the learning rates
_CONVERGED = 0.003  # share by which a round must lower the loss for `best` to repeat it
_ROUNDING = 1e-6  # of a stride


def planned_steps(settings: Refinement, keyframes: int) -> int:
    """Return the steps that take a map of this many keyframes from start to finish."""
    if settings.mode == "none" or keyframes == 0:
        return 0
    # The base steps are capped for a map of few keyframes, which has few surfaces to fit.
    base, per_keyframe = _STEPS[settings.effort]
    return settings.steps or min(base + per_keyframe * keyframes, 8 * per_keyframe * keyframes)


class Round(NamedTuple):
    """One visit to each of the keyframes that are furthest behind."""

    members: Mask  # [K]
    order: list[int]
    start: float  # progress
    stride: float  # the progress that one visit adds

    def passes(self, shares: tuple[float, ...]) -> bool:
        """Tell whether this is the first round at or past any of the given values of progress."""
        return any(0 <= (self.start - share) / self.stride + _ROUNDING < 1 for share in shares)

    def rate_scale(self, visited: int) -> float:
        """Return the learning-rate scale, which decays linearly with progress."""
        progress = min(self.start + self.stride * visited / self.members.sum(), 1)
        return float(1 - (1 - _FINAL_RATE_SCALE) * progress)


class Schedule:
    def __init__(self, progress: Float64, settings: Refinement, steps: int | None = None) -> None:
        """`progress` [K] runs from 0 to 1. `steps`, if given, is the budget for what remains."""
        self.progress, left = progress, float((1 - progress).sum())
        planned = planned_steps(settings, len(progress))
        self.visits = (
            steps / left if steps and left and planned else planned / max(len(progress), 1)
        )
        self.steps_left = round(left * self.visits)
        self._converges = settings.effort == "best" and not (steps or settings.steps)
        self._last = np.zeros(0, bool), math.inf  # a round's members, and its loss
        self._rng = np.random.default_rng(len(progress))

    @property
    def whole_rounds_end(self) -> float:
        """The progress up to which all must come before any takes the steps that are left over."""
        end = 1 - (1 - _ROUNDING) / self.visits
        return end if self.progress.min() < end else 1

    def next_round(self, window: Mask | bool = True) -> Round:
        """Return a round of those in `window` [K] that are furthest behind."""
        progress = np.where(window, self.progress, np.inf)
        start, stride = float(progress.min()), 1 / self.visits
        members = progress < min(start + stride * (1 - _ROUNDING), 1)
        members[progress.argmin()] = True
        order = self._rng.permutation(np.flatnonzero(members))[: self.steps_left]
        return Round(members, order.tolist(), start, stride)

    def note_visit(self, keyframe: int) -> None:
        self.progress[keyframe] += 1 / self.visits
        self.steps_left -= 1

    def note_end(self, ended: Round, loss: float) -> bool:
        """Record a round's mean loss, and tell whether it fell enough to repeat the round."""
        (members, before), self._last = self._last, (ended.members, loss)
        gained = np.array_equal(members, ended.members) and loss < (1 - _CONVERGED) * before
        if repeated := self._converges and gained:
            self.progress[ended.order] -= ended.stride
            self.steps_left += len(ended.order)
        elif self.steps_left == 0 or self.progress.min() >= 1:
            self.progress[:], self.steps_left = 1, 0
        return repeated
