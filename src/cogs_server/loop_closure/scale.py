"""Whether two cameras measure the same scene at the same size.

If they do not, one has the wrong depth unit or focal length, and no rigid pose fits their maps
together. Nothing tells which one is wrong, so they are kept apart and the difference is reported.
"""

import math
import threading
from collections.abc import Iterable
from itertools import permutations

from msgspec import Struct, convert, to_builtins

from cogs_core.arrays import Float64
from cogs_core.calibration.rigidity import Estimate, combine, estimate_scale
from cogs_server.map.records import Keyframe
from cogs_server.map.store import Store

_NOTE = "scales"
_SIGNIFICANT = 2.0  # standard deviations
_MIN_ESTIMATES, _MAX_ESTIMATES = 3, 15  # for two sessions


class ScaleComparison(Struct):
    """Of two sessions, each of which has one camera."""

    sessions: tuple[str, str]
    robots: tuple[str, str]
    estimates: list[Estimate]  # of the second one's scale over the first one's


class ScaleCheck:
    """Threads may share `measure`."""

    def __init__(self, store: Store, tolerance: float) -> None:
        self._store, self._tolerance, self._lock = store, tolerance, threading.Lock()
        stored = convert(store.note(_NOTE) or [], list[ScaleComparison])
        self._comparisons = {each.sessions: each for each in stored}

    def measure(self, a: Keyframe, b: Keyframe, in_a: Float64, in_b: Float64) -> None:
        """Take in two keyframes' matched points [N, 3], whether or not they make a loop."""
        if a.session > b.session:
            a, b, in_a, in_b = b, a, in_b, in_a
        sessions = a.session, b.session
        known = self._comparisons.get(sessions)
        if a.session == b.session or (known and self._is_settled(known)):
            return
        if estimate := estimate_scale(in_a, in_b):
            with self._lock:
                new = ScaleComparison(sessions, (a.robot, b.robot), [])
                estimates = self._comparisons.setdefault(sessions, new).estimates
                estimates[:] = [*estimates, estimate][-_MAX_ESTIMATES:]

    def save(self) -> None:
        self._store.set_note(_NOTE, to_builtins(list(self._comparisons.values())))

    def agree(self, a: Iterable[Keyframe], b: Iterable[Keyframe]) -> bool:
        """Tell whether no camera of one set of keyframes differs in scale from one of the other."""
        if not (conflicts := [each.sessions for each in self._conflicts()]):
            return True
        ours, theirs = ({each.session for each in side} for side in (a, b))
        return not any(
            x in ours and y in theirs for each in conflicts for x, y in permutations(each)
        )

    def problems(self) -> list[str]:
        return [_describe(each) for each in self._conflicts()]

    def _conflicts(self) -> list[ScaleComparison]:
        return [each for each in list(self._comparisons.values()) if self._differs(each)]

    def _differs(self, comparison: ScaleComparison) -> bool:
        if len(comparison.estimates) < _MIN_ESTIMATES:
            return False
        difference, deviation = combine(comparison.estimates)
        return abs(difference) - _SIGNIFICANT * deviation > math.log1p(self._tolerance)

    def _is_settled(self, comparison: ScaleComparison) -> bool:
        """A conflict is never settled, as later views may show that a look-alike caused it."""
        return len(comparison.estimates) == _MAX_ESTIMATES and not self._differs(comparison)


def _describe(comparison: ScaleComparison) -> str:
    difference = combine(comparison.estimates).log_factor
    smaller, larger = comparison.robots if difference > 0 else comparison.robots[::-1]
    return (
        f"{larger} measures the scene {math.exp(abs(difference)):.2f} times as large as {smaller} "
        "does, so they are not joined. One of them has the wrong depth unit or focal length. Check "
        "both against a known distance, or raise loops.scale_tolerance."
    )
