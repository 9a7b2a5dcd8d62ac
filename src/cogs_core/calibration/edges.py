"""Whether depth is registered to colour: an object's outline must be an edge in both images.

Depth that was never aligned differs from colour by a scale about the image's centre, by the
parallax between the two cameras, and by a small shift. Each such displacement is scored by the
colour gradient across the displaced outlines.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from cogs_core.arrays import Array, Float32, Float64
from cogs_core.kernels.compiling import kernel
from cogs_core.registration.pyramid import ImagePair

_SCALES = np.exp(np.linspace(-0.8, 0.8, 65))  # the colour's focal length over the depth's
_BASELINES = np.linspace(-0.08, 0.08, 17)  # metres
_STEP = 0.0075  # image widths
_DOWN, _ACROSS = np.arange(-3, 4), np.arange(-4, 5)  # steps
_GRID = np.meshgrid(_SCALES, _BASELINES, _DOWN * _STEP, _ACROSS * _STEP, indexing="ij")
_DISPLACEMENTS, _NONE = np.reshape(_GRID, (4, -1)).T, np.array([1.0, 0, 0, 0])
_TOLERANCE = 0.0125  # image widths, RMS; a Kinect's own registration is this far off
_LAGS = np.linspace(-0.04, 0.04, 9)  # seconds by which depth may be late; tracking makes up for it
_DISTINCT = 0.03  # image widths between displacements that explain the outlines differently
_JUMP = 0.12  # relative difference in depth that marks an outline
_MIN_POINTS, _MAX_POINTS = 50, 200  # of the outlines in one frame
_UNKNOWN = 99.0  # an inverse depth that is nearer than any
_SHADOW = np.ones((11, 11), np.uint8)
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class EdgeScores(NamedTuple):
    """Of one frame."""

    displaced: Float32  # a score for each displacement
    delayed: Float32  # and for each lag of aligned depth, with each small shift
    points: Float64  # [N, 3]: x, y and the parallax for 1 m, in image widths from the centre


class Registration(NamedTuple):
    """The displacement that fits best, and how clearly."""

    scale: float
    baseline: float  # metres
    offset: float  # image widths by which it moves the outlines, RMS
    aligned: float  # score of the best one within the tolerance, relative to its own
    harmless: float  # the same if depth may also be late, which looks like parallax during a pan
    rival: float  # the same of the best distinct one; near 1 if the outlines are all parallel
    significance: float  # of its lead over the harmless one, in standard errors over the frames


def score_edges(images: ImagePair, flow: Float64) -> EdgeScores | None:
    """`flow` [2] is the image's motion in pixels a second. None means too few outlines."""
    camera, intensity, inverse_depth = images
    v, u, orientations = _outlines(inverse_depth)
    if len(v) < _MIN_POINTS:
        return None
    some = np.linspace(0, len(v) - 1, min(len(v), _MAX_POINTS)).astype(int)
    points = np.column_stack([u - camera.cx, v - camera.cy, camera.fx * inverse_depth[v, u]])[some]
    score = partial(_score, points, orientations[some], _edge_strength(intensity))
    centre, step = np.array([camera.cx, camera.cy]), _STEP * camera.width
    displaced = score(centre, _SCALES, _BASELINES, _DOWN * step, _ACROSS * step)
    near = np.array([-step, 0, step])
    delayed = [score(centre + lag * flow, np.ones(1), np.zeros(1), near, near) for lag in _LAGS]
    return EdgeScores(displaced.ravel(), np.ravel(delayed), points / camera.width)


def estimate_registration(frames: Sequence[EdgeScores]) -> Registration:
    displaced = np.array([each.displaced for each in frames])
    points, mean = np.vstack([each.points for each in frames]), displaced.mean(axis=0)
    offsets, best = _distances(points, _NONE), mean.argmax()
    aligned = displaced[:, offsets < _TOLERANCE]
    harmless = np.hstack([aligned, [each.delayed for each in frames]])
    gains = displaced[:, best] - harmless[:, harmless.mean(axis=0).argmax()]
    top = max(mean[best], 1e-6)
    return Registration(
        scale=float(_DISPLACEMENTS[best, 0]),
        baseline=float(_DISPLACEMENTS[best, 1]),
        offset=float(offsets[best]),
        aligned=float(aligned.mean(axis=0).max() / top),
        harmless=float(1 - gains.mean() / top),
        rival=float(mean[_distances(points, _DISPLACEMENTS[best]) > _DISTINCT].max() / top),
        significance=float(gains.mean() * np.sqrt(len(gains) - 1) / (gains.std() + 1e-6)),
    )


def _distances(points: Float64, displacement: Float64) -> Float64:
    """Return how far each displacement puts the points [N, 3] from where one [4] does, RMS."""
    extended = np.column_stack([points, np.ones(len(points))])
    moments = extended.T @ extended / len(points)
    apart = _as_matrices(_DISPLACEMENTS) - _as_matrices(displacement[None])
    return np.asarray(np.sqrt((apart * (moments @ apart)).sum(axis=(0, 1)).clip(0)))


def _as_matrices(displacements: Float64) -> Float64:
    """Return the matrices [2, 4, D] that take (x, y, parallax, 1) to the displaced (x, y)."""
    scale, baseline, down, across = displacements.T
    zero = np.zeros_like(scale)
    return np.array([[scale, zero, scale * baseline, across], [zero, scale, zero, down]])


def _outlines(inverse_depth: Float32) -> tuple[Array, Array, Array]:
    """Return row, column and orientation, in steps of 45 degrees, of each jump's near side."""
    known = inverse_depth > 0
    # A hole beside an object is its shadow, so it takes the farthest depth around it.
    filled = np.where(known, inverse_depth, np.float32(_UNKNOWN))
    filled = np.where(known, filled, cv2.erode(filled, _SHADOW))
    # A floor seen at a grazing angle gets farther on one side, but as much nearer on the other.
    farther = inverse_depth - cv2.erode(filled, _NEIGHBOURS)
    nearer = cv2.dilate(inverse_depth, _SHADOW) - inverse_depth
    v, u = np.nonzero(known & (farther - nearer > _JUMP * inverse_depth))
    down, across = np.gradient(cv2.GaussianBlur(filled * (filled < _UNKNOWN), (0, 0), 1.5))
    return v, u, np.rint(np.arctan2(down[v, u], across[v, u]) / (np.pi / 4)).astype(int) % 4


def _edge_strength(intensity: Float32) -> Float32:
    """Return [4, H, W]: the gradient along each orientation, above its local mean."""
    down, across = np.gradient(cv2.GaussianBlur(intensity, (0, 0), 0.8))
    images = []
    for angle in np.arange(4) * np.pi / 4:
        # The root keeps a few strong edges from deciding.
        strength = np.sqrt(abs(np.cos(angle) * across + np.sin(angle) * down), dtype=np.float32)
        images.append(strength - cv2.blur(strength, (15, 15)))
    return np.asarray(images / (np.std(images) + 1e-6), np.float32)


@kernel
def _score(
    points: Float64,
    orientations: Array,
    strength: Float32,
    centre: Float64,
    scales: Array,
    baselines: Array,
    down: Array,
    across: Array,
) -> Float32:
    """Return the mean strength at the points [N, 3], in pixels, under each displacement."""
    _, height, width = strength.shape
    scores = np.zeros((len(scales), len(baselines), len(down), len(across)), np.float32)
    for i, b, n in np.ndindex(len(scales), len(baselines), len(points)):
        u = centre[0] + 0.5 + scales[i] * (points[n, 0] + baselines[b] * points[n, 2])
        v = centre[1] + 0.5 + scales[i] * points[n, 1]
        for j in range(len(down)):
            for k in range(len(across)):
                if 0 <= v + down[j] < height and 0 <= u + across[k] < width:
                    scores[i, b, j, k] += strength[
                        orientations[n], int(v + down[j]), int(u + across[k])
                    ]
    return scores / np.float32(len(points))
