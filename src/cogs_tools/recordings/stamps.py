"""Validating the stamps of a folder's images, and pairing depth with colour."""

import numpy as np
from natsort import index_natsorted
from scipy.stats import rankdata

from cogs_core.arrays import Array, Float64
from cogs_core.errors import InputError
from cogs_tools.recordings.layouts import Stream, stamp_in_name

_RESET = 0.25  # seconds; a smaller step back is jitter
# Share of the steps that may go back. Resets and jitter cause a few; unordered stamps, half.
_BACKWARD_SHARE = 0.2


def timed(stream: Stream, problems: list[str]) -> Stream:
    """Return the stream, stamped from its file names if its own stamps are unusable."""
    if (order := _order_by_name(stream)) is not None:
        return stream._replace(stamps=stream.stamps[order], files=[stream.files[i] for i in order])
    steps = np.diff(stream.stamps)
    if (backwards := int((steps < 0).sum())) > max(_BACKWARD_SHARE * len(steps), 1):
        finding = f"the stamps of {stream.origin} go back {backwards} times in {len(steps)} steps"
    elif len(steps) and not steps.any():
        finding = f"the stamps of {stream.origin} never advance"
    else:
        return stream
    named = np.array([stamp_in_name(file) for file in stream.files])
    if not (np.diff(named) > 0).all():
        raise InputError(
            f"The frames' order is in doubt: {finding}. Sort the lines if they are out of order, "
            "or else give each the time at which its image was taken, in seconds."
        )
    problems.append(f"{finding}, so the file names give the times instead.")
    return stream._replace(stamps=named)


def _order_by_name(stream: Stream) -> Array | None:
    """Return the true order [N] of a list that was sorted as text, as in 1, 10, 100, 2.

    After a reset of the clock, sorted stamps would have a gap, or lie closer than in the list.
    """
    steps, order = np.diff(stream.stamps), np.array(index_natsorted(stream.files))
    if not ((steps < -_RESET).any() and (steps > 0).any()):
        return None
    even = np.diff(stream.stamps[order])
    period = np.median(even)
    is_regular = even.min() > period / 2 and even.max() < -steps.min() / 2
    return order if is_regular and period > 0.75 * np.quantile(steps[steps > 0], 0.25) else None


def nearest_depths(color: Stream, depth: Stream) -> Array:
    """Return the index [N] of each colour image's depth, between the same resets of the clock."""
    colors, depths = (
        np.split(np.arange(len(stamps)), np.flatnonzero(np.diff(stamps) < -_RESET) + 1)
        for stamps in (color.stamps, depth.stamps)
    )
    if len(colors) != len(depths):
        raise InputError(
            f"The clock is set back {len(colors) - 1} times in {color.origin} and "
            f"{len(depths) - 1} times in {depth.origin.name}, so they cannot be paired. Correct "
            "the stamps, or the order of the lines."
        )
    return np.concatenate(
        [
            theirs[_nearest(color.stamps[ours], depth.stamps[theirs])]
            for ours, theirs in zip(colors, depths, strict=True)
        ]
    )


def _nearest(wanted: Float64, stamps: Float64) -> Array:
    """Return the index of the stamp nearest to each wanted one. Repeats are matched in order."""
    distinct, counts = np.unique(stamps, return_counts=True)
    nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, wanted)
    repeat = rankdata(wanted, "ordinal") - rankdata(wanted, "min")
    first = np.cumsum(counts) - counts
    rank = first[nearest] + np.minimum(repeat, counts[nearest] - 1).astype(int)
    return np.asarray(np.argsort(stamps, kind="stable")[rank])
