"""From each Gaussian's anchor frame to the camera frame, and the gradients back, in Triton.

A program takes a batch of B Gaussians. Triton's shapes are powers of two, so vectors are [B, 4] and
matrices [B, 4, 4], padded with zeros.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from cogs_core.gaussians import COLOR, LOG_SCALE, LOGIT_OPACITY, MEAN, ROTATION
from cogs_core.rendering.outputs import ALPHA, CHANNELS, DEPTH

_BATCH = tl.constexpr(64)
_MEAN, _LOG_SCALE, _ROTATION, _COLOR = (
    tl.constexpr(each.start) for each in (MEAN, LOG_SCALE, ROTATION, COLOR)
)
_OPACITY, _DEPTH, _ALPHA, _CHANNELS = map(tl.constexpr, (LOGIT_OPACITY, DEPTH, ALPHA, CHANNELS))
_NO_ANCHOR = tl.constexpr(2**31 - 1)


def to_camera_frame(gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor) -> Any:
    """Return means [N, 3], upper covariances [N, 6], opacities [1, N] and features [1, N, 5].

    The features are colour, depth and 1, which blend into a `Rendering`'s planes.
    """
    given = gaussians, anchors, camera_from_anchors
    return _Anchoring.apply(*(each.contiguous() for each in given))


class _Anchoring(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gaussians: Tensor, anchors: Tensor, poses: Tensor) -> Any:
        count, columns = gaussians.shape
        shapes = (count, 3), (count, 6), (1, count), (1, count, CHANNELS)
        outputs = tuple(gaussians.new_empty(shape) for shape in shapes)
        _forward[_grid(count)](gaussians, anchors, poses, *outputs, count, columns)
        context.save_for_backward(gaussians, anchors, poses)
        return outputs

    @staticmethod
    def backward(context: Any, *d_outputs: Tensor) -> tuple[Tensor, None, Tensor]:
        gaussians, anchors, poses = context.saved_tensors
        d_gaussians, d_poses = torch.zeros_like(gaussians), torch.zeros_like(poses)
        _backward[_grid(len(gaussians))](
            gaussians, anchors, poses, *(each.contiguous() for each in d_outputs),
            d_gaussians, d_poses, *gaussians.shape,
        )  # fmt: skip
        return d_gaussians, None, d_poses


def _grid(count: int) -> tuple[int]:
    return (-(-count // _BATCH.value),)


@triton.jit(do_not_specialize=["count"])
def _forward(
    gaussians: tl.tensor, anchors: tl.tensor, poses: tl.tensor,
    means: tl.tensor, covariances: tl.tensor, opacities: tl.tensor, features: tl.tensor,
    count: int, columns: tl.constexpr,
) -> None:  # fmt: skip
    index, is_real = _batch(count)
    row = gaussians + index * columns
    rotation, translation = _pose(poses, tl.load(anchors + index))
    point = tl.sum(rotation * _load_vector(row + _MEAN)[:, None, :], 2) + translation
    w, skew, _ = _quaternion(row)
    axes = _product(rotation, _rotation(w, skew)) * _scales(row)[:, None, :]
    i, j = _indices()
    at = covariances + 6 * index[:, None, None] + _upper_index(i, j)
    tl.store(at, _product(axes, _transposed(axes)), is_real[:, None, None] & (i <= j) & (j < 3))
    _store_vector(means + 3 * index, point, is_real)
    tl.store(opacities + index, tl.sigmoid(tl.load(row + _OPACITY)), is_real)
    feature = features + _CHANNELS * index
    _store_vector(feature, _load_vector(row + _COLOR), is_real)
    tl.store(feature + _DEPTH, tl.sum(point * _unit_z(), 1), is_real)
    tl.store(feature + _ALPHA, 1.0, is_real)


@triton.jit(do_not_specialize=["count"])
def _backward(
    gaussians: tl.tensor, anchors: tl.tensor, poses: tl.tensor,
    d_means: tl.tensor, d_covariances: tl.tensor, d_opacities: tl.tensor, d_features: tl.tensor,
    d_gaussians: tl.tensor, d_poses: tl.tensor, count: int, columns: tl.constexpr,
) -> None:  # fmt: skip
    index, is_real = _batch(count)
    row, d_row = gaussians + index * columns, d_gaussians + index * columns
    anchor, d_feature = tl.load(anchors + index), d_features + _CHANNELS * index
    rotation, _ = _pose(poses, anchor)
    opacity = tl.sigmoid(tl.load(row + _OPACITY))
    tl.store(d_row + _OPACITY, tl.load(d_opacities + index) * opacity * (1 - opacity), is_real)
    _store_vector(d_row + _COLOR, _load_vector(d_feature), is_real)
    d_point = _load_vector(d_means + 3 * index) + tl.load(d_feature + _DEPTH)[:, None] * _unit_z()
    _store_vector(d_row + _MEAN, tl.sum(rotation * d_point[:, :, None], 1), is_real)

    w, skew, inverse_length = _quaternion(row)
    own_axes = _rotation(w, skew) * _scales(row)[:, None, :]
    i, j = _indices()
    at = d_covariances + 6 * index[:, None, None] + _upper_index(i, j)
    # An entry off the diagonal stands for two, so its gradient already holds the factor of 2.
    d_covariance = tl.load(at, (i < 3) & (j < 3), 0.0) * tl.where(i == j, 2.0, 1.0)
    d_axes = _product(d_covariance, _product(rotation, own_axes))
    d_own_axes = _product(_transposed(rotation), d_axes)
    _store_vector(d_row + _LOG_SCALE, tl.sum(d_own_axes * own_axes, 1), is_real)
    torque = _axial(_product(d_own_axes, _transposed(own_axes)))  # in the anchor frame
    torque *= 2 * inverse_length[:, None]
    axis = _load_vector(row + _ROTATION + 1) * inverse_length[:, None]
    tl.store(d_row + _ROTATION, -tl.sum(axis * torque, 1), is_real)
    d_axis = w[:, None] * torque - tl.sum(skew * torque[:, None, :], 2)
    _store_vector(d_row + _ROTATION + 1, d_axis, is_real)

    homogeneous_mean = _load_vector(row + _MEAN)[:, None, :] + tl.where(j == 3, 1.0, 0.0)
    d_pose = _product(d_axes, _transposed(own_axes)) + d_point[:, :, None] * homogeneous_mean
    _add_by_anchor(d_poses, tl.where(is_real, anchor, _NO_ANCHOR), d_pose)


@triton.jit
def _add_by_anchor(d_poses: tl.tensor, anchor: tl.tensor, d_pose: tl.tensor) -> None:
    """A batch has few anchors, so summing each one's first spares most of the atomic additions."""
    entry = 4 * tl.arange(0, 4)[:, None] + tl.arange(0, 4)[None, :]
    current = tl.min(anchor, 0)
    while current != _NO_ANCHOR:
        total = tl.sum(tl.where((anchor == current)[:, None, None], d_pose, 0.0), 0)
        tl.atomic_add(d_poses + 16 * current + entry, total, sem="relaxed")
        current = tl.min(tl.where(anchor > current, anchor, _NO_ANCHOR), 0)


@triton.jit
def _batch(count: int) -> tuple[tl.tensor, tl.tensor]:
    """Return the rows [B], with the last repeated past the end, and which are not repeats."""
    index = tl.program_id(0).to(tl.int64) * _BATCH + tl.arange(0, _BATCH)
    return tl.minimum(index, count - 1), index < count


@triton.jit
def _pose(poses: tl.tensor, anchor: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    i, j = _indices()
    pose = tl.load(poses + 16 * anchor[:, None, None] + 4 * i + j, i < 3, 0.0)
    return tl.where(j < 3, pose, 0.0), tl.sum(tl.where(j == 3, pose, 0.0), 2)


@triton.jit
def _quaternion(row: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the unit quaternion's w, its axis as a skew matrix, and 1 / the stored length."""
    w, axis = tl.load(row + _ROTATION), _load_vector(row + _ROTATION + 1)
    inverse_length = tl.rsqrt(w * w + tl.sum(axis * axis, 1) + 1e-24)
    i, j = _indices()
    sign = _skew_sign(i, j)
    skew = sign * tl.load(row[:, None, None] + _ROTATION + 4 - i - j, sign != 0, 0.0)
    return w * inverse_length, skew * inverse_length[:, None, None], inverse_length


@triton.jit
def _rotation(w: tl.tensor, skew: tl.tensor) -> tl.tensor:
    i, j = _indices()
    identity = tl.where((i == j) & (i < 3), 1.0, 0.0)
    return identity + 2 * (w[:, None, None] * skew + _product(skew, skew))


@triton.jit
def _axial(matrix: tl.tensor) -> tl.tensor:
    """Return (m21 - m12, m02 - m20, m10 - m01)."""
    i, j = _indices()
    is_component = (3 - i - j)[:, :, :, None] == tl.arange(0, 4)[None, None, None, :]
    terms = tl.where(is_component, (matrix * _skew_sign(i, j))[:, :, :, None], 0.0)
    return tl.sum(tl.sum(terms, 2), 1)


@triton.jit
def _skew_sign(i: tl.tensor, j: tl.tensor) -> tl.tensor:
    """Return the sign with which component 3 - i - j stands at (i, j) of a skew matrix."""
    sign = tl.where((j + 1) % 3 == i, 1.0, -1.0)
    return tl.where((i != j) & (i < 3) & (j < 3), sign, 0.0)


@triton.jit
def _upper_index(i: tl.tensor, j: tl.tensor) -> tl.tensor:
    """Return where (i, j) of a symmetric matrix lies in xx, xy, xz, yy, yz, zz."""
    return i + j + tl.where(tl.minimum(i, j) > 0, 1, 0)


@triton.jit
def _scales(row: tl.tensor) -> tl.tensor:
    return tl.exp(_load_vector(row + _LOG_SCALE))


@triton.jit
def _indices() -> tuple[tl.tensor, tl.tensor]:
    return tl.arange(0, 4)[None, :, None], tl.arange(0, 4)[None, None, :]


@triton.jit
def _unit_z() -> tl.tensor:
    return tl.where(tl.arange(0, 4)[None, :] == 2, 1.0, 0.0)


@triton.jit
def _product(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.sum(a[:, :, None, :] * _transposed(b)[:, None, :, :], 3)


@triton.jit
def _transposed(matrix: tl.tensor) -> tl.tensor:
    return tl.permute(matrix, (0, 2, 1))


@triton.jit
def _load_vector(start: tl.tensor) -> tl.tensor:
    i = tl.arange(0, 4)[None, :]
    return tl.load(start[:, None] + i, i < 3, 0.0)


@triton.jit
def _store_vector(start: tl.tensor, vector: tl.tensor, is_real: tl.tensor) -> None:
    i = tl.arange(0, 4)[None, :]
    tl.store(start[:, None] + i, vector, is_real[:, None] & (i < 3))
