"""Noticing that a camera has stopped, so that its open submap need not wait for it to move on."""

_SECONDS = 10.0
_PROGRESS = 0.01  # of the view; a camera that sways about one pose soon makes no more


class Standstill:
    """It is reported once between two keyframes, however long it lasts or often it recurs."""

    def __init__(self, now: float) -> None:
        """Begin at a keyframe."""
        self._least_overlap, self._progress_at, self._reported = 1.0, now, False

    def begins(self, now: float, overlap: float | None) -> bool:
        """Take a frame's overlap with the keyframe, or None if it is lost."""
        if overlap is not None and overlap < self._least_overlap - _PROGRESS:
            self._least_overlap, self._progress_at = overlap, now
        if self._reported or now - self._progress_at < _SECONDS:
            return False
        self._reported = True
        return True
