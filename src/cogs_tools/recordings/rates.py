"""Catching stamps that are not the times, in seconds, at which the images were taken."""

from itertools import islice

import numpy as np

from cogs_tools.recordings.recording import Recording

_SAMPLES = 90  # frames
_SLOWEST, _FASTEST = 0.1, 400  # Hz; a RealSense reaches 300


def check_rate(recording: Recording) -> None:
    """Note a frame rate that no RGB-D camera has."""
    stamps = np.unique([each.stamp for each in islice(recording.reader.captures(), _SAMPLES)])
    if len(stamps) < 3:
        return
    rate = 1 / np.median(np.diff(stamps))
    if not _SLOWEST <= rate <= _FASTEST:
        recording.reader.problems.append(
            f"the stamps imply {rate:.4g} Hz, which is no camera's rate, and tracking relies on "
            "them. Give the times at which the images were taken, in seconds."
        )
