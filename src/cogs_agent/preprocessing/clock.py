"""Monotonic time from a camera's stamps, which may repeat or jump back."""

_FIRST_PERIOD, _LONGEST_PERIOD = 1 / 30, 0.5  # seconds
_BREAK = 1.0  # seconds that a jump back counts as, since anything may have happened meanwhile


class MonotonicClock:
    def __init__(self) -> None:
        self.irregular_stamps = 0  # how many were no later than the one before
        self._stamp: float | None = None
        self._now, self._period = 0.0, _FIRST_PERIOD

    def tick(self, stamp: float) -> float:
        """Return the seconds since the first frame, given the next frame's stamp."""
        if self._stamp is not None:
            if (step := stamp - self._stamp) > 0:
                self._period = step if step < _LONGEST_PERIOD else self._period
            else:
                self.irregular_stamps += 1
                step = self._period if step > -self._period else _BREAK
            self._now += step
        self._stamp = stamp
        return self._now
