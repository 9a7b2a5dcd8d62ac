"""Gradients of splats back to the Gaussians and to the poses that they were seen through."""

import numpy as np

from cogs_core.arrays import Float32, Float64, Indices
from cogs_core.gaussians import LOGIT_OPACITY, Gaussians
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, gather, scatter
from cogs_core.kernels.threads import share
from cogs_core.kernels.vectors import Vector, add, cross, dot, multiply, rotate, scale, unrotate
from cogs_core.rendering.conventions import NEAR_PLANE
from cogs_core.rendering.cpu.batches import (
    COLOR,
    LOG_SCALE,
    MEAN,
    ROTATION,
    batch_rows,
    gather3,
    scatter3,
)
from cogs_core.rendering.cpu.projection import CameraParameters, Projected, project_batch
from cogs_core.rendering.cpu.splats import (
    CONIC,
    FEATURES,
    GRADIENT_SIZE,
    OPACITY,
    SPLAT_DEPTH,
    U,
    V,
)

_BATCH_ROWS = tuple(range(0, WIDTH * GRADIENT_SIZE, GRADIENT_SIZE))


@kernel
def project_backward(
    worker: int,
    workers: int,
    gaussians: Gaussians,
    anchors: Indices,
    camera_from_anchors: Float32,
    parameters: CameraParameters,
    first_slots: Indices,
    slot_gradients: Float32,
    gradients: Gaussians,
) -> Float64:
    """Fill in `gradients`, and return this worker's part of those of `camera_from_anchors`."""
    pose_gradients = np.zeros(camera_from_anchors.shape)
    d_splat = np.empty((WIDTH, GRADIENT_SIZE), np.float32)
    start, end = share(worker, workers, len(gaussians))
    for first in range(start, end, WIDTH):
        p = project_batch(gaussians, anchors, camera_from_anchors, parameters, first, end)
        _sum_slots(first_slots, slot_gradients, first, end, d_splat)
        d_log_scales, d_rotation, d_du, d_dv = _shape_backward(
            p, gather3(d_splat, _BATCH_ROWS, CONIC)
        )
        rotation = p.camera_from_anchor
        d_point = _point_backward(
            p, parameters, d_splat, rotate(rotation, d_du), rotate(rotation, d_dv)
        )

        rows = batch_rows(first, end, gradients.shape[1])
        scatter3(gradients, rows, MEAN, unrotate(rotation, d_point))
        scatter3(gradients, rows, LOG_SCALE, d_log_scales)
        w, axis, d_axis = p.quaternion[0], p.quaternion[1:], scale(d_rotation, 2 * p.inverse_length)
        scatter(gradients, rows, ROTATION, 0 - dot(axis, d_axis))
        scatter3(gradients, rows, ROTATION + 1, add(scale(d_axis, w), cross(axis, d_axis)))
        d_opacity = gather(d_splat, _BATCH_ROWS, OPACITY)
        scatter(gradients, rows, LOGIT_OPACITY, d_opacity * p.opacity * (1 - p.opacity))
        scatter3(gradients, rows, COLOR, gather3(d_splat, _BATCH_ROWS, FEATURES))

        for i in range(3):
            via_jacobian = add(scale(d_du, p.jacobian[0][i]), scale(d_dv, p.jacobian[1][i]))
            row = (*add(via_jacobian, scale(p.mean, d_point[i])), d_point[i])
            _add_to_anchors(pose_gradients, anchors, first, end, i, row)
    return pose_gradients


@inline
def _sum_slots(
    first_slots: Indices, slot_gradients: Float32, first: int, end: int, d_splat: Float32
) -> None:
    """Sum each splat's gradients over its tiles, for one batch."""
    tail = GRADIENT_SIZE - WIDTH  # two overlapping loads cover a row
    for i in range(WIDTH):
        index = min(first + i, end - 1)
        low = high = lanes.broadcast(0)
        for slot in range(first_slots[index], first_slots[index + 1]):
            low += lanes.load(slot_gradients, slot * GRADIENT_SIZE)
            high += lanes.load(slot_gradients, slot * GRADIENT_SIZE + tail)
        lanes.store(d_splat, i * GRADIENT_SIZE, low)
        lanes.store(d_splat, i * GRADIENT_SIZE + tail, high)


@inline
def _shape_backward(p: Projected, d_conic: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Return gradients of the log scales, a local rotation, and the Jacobian's two rows.

    The last two are in the anchor frame.
    """
    a, b, c = p.conic
    d_xx = 0 - dot(d_conic, (a * a, a * b, b * b))
    d_xy = 0 - dot(d_conic, (2 * a * b, a * c + b * b, 2 * b * c))
    d_yy = 0 - dot(d_conic, (b * b, b * c, c * c))
    own_du, own_dv = p.own_jacobian
    variances = multiply(p.scales, p.scales)
    d_own_du = multiply(add(scale(own_du, 2 * d_xx), scale(own_dv, d_xy)), variances)
    d_own_dv = multiply(add(scale(own_dv, 2 * d_yy), scale(own_du, d_xy)), variances)
    return (
        add(multiply(d_own_du, own_du), multiply(d_own_dv, own_dv)),
        add(cross(d_own_du, own_du), cross(d_own_dv, own_dv)),
        rotate(p.anchor_from_own, d_own_du),
        rotate(p.anchor_from_own, d_own_dv),
    )


@inline
def _point_backward(
    p: Projected, parameters: CameraParameters, d_splat: Float32, d_du: Vector, d_dv: Vector
) -> Vector:
    """Return the gradient of the camera-frame mean, through the splat's centre, depth and shape."""
    inverse_z = 1 / lanes.maximum(p.point[2], NEAR_PLANE)
    x, y = p.point[0] * inverse_z, p.point[1] * inverse_z
    through_x = lanes.where(lanes.absolute(x - p.slope[0]) < 1e-6, d_du[2] * inverse_z, 0)
    through_y = lanes.where(lanes.absolute(y - p.slope[1]) < 1e-6, d_dv[2] * inverse_z, 0)
    d_x = parameters[0] * inverse_z * (gather(d_splat, _BATCH_ROWS, U) - through_x)
    d_y = parameters[1] * inverse_z * (gather(d_splat, _BATCH_ROWS, V) - through_y)
    via_scale = (dot(d_du, p.jacobian[0]) + dot(d_dv, p.jacobian[1])) * inverse_z
    return d_x, d_y, gather(d_splat, _BATCH_ROWS, SPLAT_DEPTH) - d_x * x - d_y * y - via_scale


@inline
def _add_to_anchors(
    pose_gradients: Float64, anchors: Indices, first: int, end: int, i: int, row: tuple[Lanes, ...]
) -> None:
    for lane in range(min(WIDTH, end - first)):
        for j in range(4):
            pose_gradients[anchors[first + lane], i, j] += lanes.lane(row[j], lane)
