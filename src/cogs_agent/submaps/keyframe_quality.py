"""Rejecting frames as keyframes if their depth or exposure is poor."""

import math

from cogs_core.frame import MAX_DEPTH_OFFSET
from cogs_core.registration.pyramid import INTENSITY, Pyramid

_MIN_COVERAGE = 0.1  # share of the image that needs depth
_DROPOUT = 0.6  # of the recent coverage; a frame with less is a depth dropout
_SMOOTHING = 0.2  # a frame's weight in the recent coverage
_DARK, _WARM_UP = 0.1, 0.5  # mean intensity, and the seconds that auto-exposure may need at first


class KeyframeQuality:
    def __init__(self) -> None:
        self._recent_coverage, self._last_lag = 0.0, math.inf

    def accepts(self, seconds: float, pyramid: Pyramid, depth_lag: float) -> bool:
        """Check the next frame, which comes `seconds` after the first."""
        coverage, recent = pyramid.coverage, self._recent_coverage
        self._recent_coverage += _SMOOTHING * (coverage - recent)
        # A jump in the lag means that the frame was paired with a neighbouring frame's depth.
        last_lag, self._last_lag = self._last_lag, abs(depth_lag)
        if abs(depth_lag) > last_lag + MAX_DEPTH_OFFSET:
            return False
        # The first keyframe sets the scale of the map's colours.
        if seconds < _WARM_UP and pyramid.levels[-1].pixels[..., INTENSITY].mean() < _DARK:
            return False
        return coverage > max(_MIN_COVERAGE, _DROPOUT * recent)
