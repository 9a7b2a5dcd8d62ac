"""Anchored 3D Gaussians to splats, eight at a time."""

import math
from typing import NamedTuple

from cogs_core.arrays import Float32, Indices
from cogs_core.gaussians import LOGIT_OPACITY, Gaussians
from cogs_core.kernels import lanes
from cogs_core.kernels.compiling import inline, kernel
from cogs_core.kernels.lanes import WIDTH, Lanes, gather, scatter
from cogs_core.kernels.threads import share
from cogs_core.kernels.vectors import (
    Matrix,
    Vector,
    add,
    cross,
    dot,
    multiply,
    rotate,
    scale,
    unrotate,
)
from cogs_core.rendering.conventions import BLUR, FRUSTUM_MARGIN, MIN_ALPHA, NEAR_PLANE
from cogs_core.rendering.cpu.batches import (
    COLOR,
    LOG_SCALE,
    MEAN,
    ROTATION,
    batch_rows,
    gather3,
    gather_poses,
    scatter3,
)
from cogs_core.rendering.cpu.splats import (
    BOTTOM,
    CONIC,
    FEATURES,
    LEFT,
    OPACITY,
    RIGHT,
    SPLAT_DEPTH,
    SPLAT_SIZE,
    TOP,
    U,
    V,
)

CameraParameters = tuple[float, float, float, float, float, float]  # fx, fy, cx, cy, width, height


class Projected(NamedTuple):
    """The intermediate values of a projection, which the backward pass needs too."""

    mean: Vector  # in the anchor frame
    camera_from_anchor: Matrix
    point: Vector  # the mean in the camera frame
    quaternion: tuple[Lanes, Lanes, Lanes, Lanes]  # normalised
    inverse_length: Lanes  # of the stored quaternion
    anchor_from_own: Matrix
    scales: Vector
    slope: tuple[Lanes, Lanes]  # x/z and y/z, clamped to the frustum's margin
    jacobian: tuple[Vector, Vector]  # d(u, v) / d(point)
    own_jacobian: tuple[Vector, Vector]  # the same along the Gaussian's own axes
    covariance: Vector  # xx, xy, yy in pixels squared
    conic: Vector
    opacity: Lanes


@inline
def _clamped_slope(slope: Lanes, focal: float, centre: float, size: float) -> Lanes:
    before, after = centre + 0.5 + FRUSTUM_MARGIN * size, (1 + FRUSTUM_MARGIN) * size - centre - 0.5
    return lanes.minimum(lanes.maximum(slope, -before / focal), after / focal)


@inline
def project_batch(
    gaussians: Gaussians,
    anchors: Indices,
    poses: Float32,
    parameters: CameraParameters,
    first: int,
    end: int,
) -> Projected:
    fx, fy, cx, cy, width, height = parameters
    rows = batch_rows(first, end, gaussians.shape[1])
    rotation, translation = gather_poses(poses, anchors, first, end)
    mean = gather3(gaussians, rows, MEAN)
    px, py, pz = add(rotate(rotation, mean), translation)
    inverse_z = 1 / lanes.maximum(pz, NEAR_PLANE)

    w, axis = gather(gaussians, rows, ROTATION), gather3(gaussians, rows, ROTATION + 1)
    inverse_length = 1 / lanes.sqrt(w * w + dot(axis, axis) + 1e-24)
    w, (x, y, z) = w * inverse_length, scale(axis, inverse_length)
    own = (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )
    logs = gather3(gaussians, rows, LOG_SCALE)
    scales = lanes.exp(logs[0]), lanes.exp(logs[1]), lanes.exp(logs[2])

    slope_x = _clamped_slope(px * inverse_z, fx, cx, width)
    slope_y = _clamped_slope(py * inverse_z, fy, cy, height)
    zero = lanes.broadcast(0)
    du = fx * inverse_z, zero, -fx * slope_x * inverse_z
    dv = zero, fy * inverse_z, -fy * slope_y * inverse_z
    own_du, own_dv = unrotate(own, unrotate(rotation, du)), unrotate(own, unrotate(rotation, dv))
    across, down = multiply(own_du, scales), multiply(own_dv, scales)
    xx, xy, yy = dot(across, across) + BLUR, dot(across, down), dot(down, down) + BLUR
    # Written as a sum of squares, the determinant cannot cancel to zero for a thin Gaussian.
    area = cross(across, down)
    conic = scale((yy, 0 - xy, xx), 1 / (dot(area, area) + BLUR * (xx + yy - BLUR)))
    opacity = 1 / (1 + lanes.exp(0 - gather(gaussians, rows, LOGIT_OPACITY)))
    return Projected(
        mean, rotation, (px, py, pz), (w, x, y, z), inverse_length, own, scales,
        (slope_x, slope_y), (du, dv), (own_du, own_dv), (xx, xy, yy), conic, opacity,
    )  # fmt: skip


@inline
def _pixel_range(centre: Lanes, reach: Lanes, size: float) -> tuple[Lanes, Lanes]:
    first = lanes.maximum(0 - lanes.floor(reach - centre), 0)
    return first, lanes.minimum(lanes.floor(centre + reach), size - 1)


@kernel
def project(
    worker: int,
    workers: int,
    gaussians: Gaussians,
    anchors: Indices,
    camera_from_anchors: Float32,
    parameters: CameraParameters,
    splats: Float32,
) -> None:
    fx, fy, cx, cy, width, height = parameters
    start, end = share(worker, workers, len(gaussians))
    for first in range(start, end, WIDTH):
        p = project_batch(gaussians, anchors, camera_from_anchors, parameters, first, end)
        rows, (x, y, z) = batch_rows(first, end, SPLAT_SIZE), p.point
        inverse_z = 1 / lanes.maximum(z, NEAR_PLANE)
        u, v = fx * x * inverse_z + cx, fy * y * inverse_z + cy
        scatter(splats, rows, U, u)
        scatter(splats, rows, V, v)
        scatter3(splats, rows, CONIC, p.conic)
        scatter(splats, rows, OPACITY, p.opacity)
        color = gather3(gaussians, batch_rows(first, end, gaussians.shape[1]), COLOR)
        scatter3(splats, rows, FEATURES, color)
        scatter(splats, rows, SPLAT_DEPTH, z)

        # Alpha falls to MIN_ALPHA at this many variances; log(r) < 2(r - 1)/(r + 1) for r < 1.
        root = lanes.sqrt(lanes.sqrt(p.opacity))
        variances = lanes.maximum(16 * (root - 1) / (root + 1) - 2 * math.log(MIN_ALPHA), 0)
        left, right = _pixel_range(u, lanes.sqrt(variances * p.covariance[0]), width)
        top, bottom = _pixel_range(v, lanes.sqrt(variances * p.covariance[2]), height)
        overlap = lanes.minimum(right - left, bottom - top) + 1
        drawn = lanes.minimum(overlap, lanes.minimum(z - NEAR_PLANE, p.opacity - MIN_ALPHA)) > 0
        scatter(splats, rows, LEFT, lanes.where(drawn, left, 0))
        scatter(splats, rows, TOP, lanes.where(drawn, top, 0))
        scatter(splats, rows, RIGHT, lanes.where(drawn, right, -1))
        scatter(splats, rows, BOTTOM, lanes.where(drawn, bottom, -1))
