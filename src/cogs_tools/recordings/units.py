"""Catching depth in the wrong unit, which would give a map that looks right at the wrong size."""

from contextlib import suppress
from itertools import islice

import numpy as np

from cogs_core.arrays import Array
from cogs_core.errors import InputError
from cogs_tools.recordings.recording import Recording

_SAMPLES, _EVERY = 6, 15  # frames
# Metres, for the median depth. Millimetres and TUM's units differ by a factor of five.
_USUAL, _PLAUSIBLE = (0.9, 4.0), (0.4, 7.0)


def check_depth_unit(recording: Recording) -> None:
    """Refuse a median depth that is implausible indoors, and warn of an unusual one."""
    stated = recording.selection.depth_scale or recording.reader.scale_is_stated
    median = _median_depth(recording)
    if median is None or _USUAL[0] <= median <= _USUAL[1]:
        return
    finding = f"the median depth is {median:.3g} m"
    remedy = "Give the units to a metre with --depth-scale [ROBOT=]UNITS, such as 1000 or 5000."
    if stated and _PLAUSIBLE[0] <= median <= _PLAUSIBLE[1]:
        return
    if not (stated or _PLAUSIBLE[0] <= median <= _PLAUSIBLE[1]):
        raise InputError(f"{recording.path}: {finding}, so its unit is in doubt. {remedy}")
    recording.reader.problems.append(f"{finding}. If that is wrong: {remedy}")


def _median_depth(recording: Recording) -> float | None:
    depths: list[Array] = [np.empty(0)]
    for capture in islice(recording.captures(), 0, _SAMPLES * _EVERY, _EVERY):
        with suppress(InputError):  # damage is counted when the frames are read
            depth = recording.decode(capture).depth[::8, ::8]
            depths.append(depth[depth > 0])
    return float(np.median(known)) if len(known := np.concatenate(depths)) else None
