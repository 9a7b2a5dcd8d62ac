"""Photometric-only tracking of a frame without depth, against a keyframe that has depth."""

import numpy as np

from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.correlation import cross_correlation
from cogs_core.registration.pyramid import INVERSE_DEPTH, NORMAL, Level, Pyramid
from cogs_core.registration.solver import COARSE, FINE, Alignment, Target, align

_NO_GATE = 1e3  # a gate that any depth passes
_STAGES = [stage._replace(gate=_NO_GATE) for stage in COARSE + FINE]
_LEVEL, _MIN_OVERLAP, _MIN_CORRELATION = 1, 0.3, 0.6


def align_photometrically(
    pyramid: Pyramid, keyframe: Target, guess: Pose, exposure: float, prior: Float64 | None
) -> Alignment | None:
    """Return the frame's alignment, or None if overlap or cross-correlation is too low.

    Only a source needs depth, so the keyframe is aligned to the frame and the result inverted.
    """
    dummy = Pyramid(tuple(map(_with_dummy_depth, pyramid.levels)))
    start, frame = keyframe.world_from_camera, Target(dummy, guess, exposure)
    found = align(keyframe.pyramid, [frame], start, keyframe.exposure, prior, _STAGES)
    frame_from_keyframe, counts = poses.invert(guess) @ found.world_from_source, found.counts[0]
    texture = cross_correlation(
        keyframe.pyramid.levels[_LEVEL], dummy.levels[_LEVEL], frame_from_keyframe, _NO_GATE
    )
    if counts.matched < _MIN_OVERLAP * counts.sampled or texture.correlation < _MIN_CORRELATION:
        return None
    keyframe_from_frame = poses.invert(frame_from_keyframe)
    adjoint = poses.adjoint(keyframe_from_frame)
    return Alignment(
        start @ keyframe_from_frame,
        exposure * keyframe.exposure / found.exposure,
        adjoint.T @ found.information @ adjoint,
        found.noise,
        found.counts,
    )


def _with_dummy_depth(level: Level) -> Level:
    """Give every pixel a dummy depth and no normal, which leaves only photometric residuals."""
    pixels = level.pixels.copy()
    pixels[..., INVERSE_DEPTH], pixels[..., NORMAL : NORMAL + 3] = 1, np.nan
    return Level(level.camera, pixels)
