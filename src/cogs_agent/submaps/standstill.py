"""Detecting that the camera has stopped, so that the open submap can be closed and sent."""

_SECONDS = 10.0
_PROGRESS = 0.01  # fall in overlap, below its minimum so far, that counts as motion


class Standstill:
    """Reports at most one standstill between two keyframes."""

    def __init__(self, now: float) -> None:
        """Begin at a keyframe."""
        self._least_overlap, self._progress_at, self._reported = 1.0, now, False

    def begins(self, now: float, overlap: float | None) -> bool:
        """Tell whether one begins, given the overlap with the keyframe (None if lost)."""
        if overlap is not None and overlap < self._least_overlap - _PROGRESS:
            self._least_overlap, self._progress_at = overlap, now
        if self._reported or now - self._progress_at < _SECONDS:
            return False
        self._reported = True
        return True
