"""Locating a frame that has lost its depth, by the colour of a keyframe that has it."""

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.correlation import cross_correlation
from cogs_core.registration.pyramid import INVERSE_DEPTH, NORMAL, Level, Pyramid
from cogs_core.registration.solver import COARSE, FINE, Alignment, Target, align

_OPEN = 1e3  # a gate that any depth passes
_STAGES = [stage._replace(gate=_OPEN) for stage in COARSE + FINE]
_LEVEL, _MIN_OVERLAP, _MIN_CORRELATION = 1, 0.3, 0.6


def align_by_colour(
    pyramid: Pyramid, keyframe: Target, guess: Pose, exposure: float, prior: Float64 | None
) -> Alignment | None:
    """Return the frame's alignment, if its texture leaves no doubt.

    Only a source needs depth, so the keyframe is aligned to the frame and the result turned round.
    """
    flat = Pyramid(tuple(map(_flattened, pyramid.levels)))
    start, frame = keyframe.world_from_camera, Target(flat, guess, exposure)
    found = align(keyframe.pyramid, [frame], start, keyframe.exposure, prior, _STAGES)
    frame_from_keyframe, counts = poses.invert(guess) @ found.world_from_source, found.counts[0]
    alike = cross_correlation(
        keyframe.pyramid.levels[_LEVEL], flat.levels[_LEVEL], frame_from_keyframe, _OPEN
    )
    if counts.matched < _MIN_OVERLAP * counts.sampled or alike.correlation < _MIN_CORRELATION:
        return None
    keyframe_from_frame = poses.invert(frame_from_keyframe)
    carry = poses.adjoint(keyframe_from_frame)
    return Alignment(
        start @ keyframe_from_frame,
        exposure * keyframe.exposure / found.exposure,
        carry.T @ found.information @ carry,
        found.noise,
        found.counts,
    )


def _flattened(level: Level) -> Level:
    """Give every pixel a depth, so that it is compared, but no normal, so that only colour is."""
    pixels = level.pixels.copy()
    pixels[..., INVERSE_DEPTH], pixels[..., NORMAL : NORMAL + 3] = 1, np.nan
    return Level(level.camera, pixels)
