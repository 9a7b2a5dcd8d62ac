"""3-vectors and 3x3 matrices as tuples, which stay in registers. Elements are numbers or lanes."""

from typing import Any

from cogs_core.kernels.compiling import inline

Vector = tuple[Any, Any, Any]
Matrix = tuple[Vector, Vector, Vector]  # rows


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def scale(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def rotate(rotation: Matrix, a: Vector) -> Vector:
    return dot(rotation[0], a), dot(rotation[1], a), dot(rotation[2], a)


@inline
def unrotate(rotation: Matrix, a: Vector) -> Vector:
    return add(add(scale(rotation[0], a[0]), scale(rotation[1], a[1])), scale(rotation[2], a[2]))


@inline
def place(poses: Any, index: int, a: Vector) -> Vector:
    """Move a point by one of some poses [K, 4, 4]."""
    return _along(poses, index, 0, a), _along(poses, index, 1, a), _along(poses, index, 2, a)


@inline
def _along(poses: Any, index: int, axis: int, a: Vector) -> Any:
    row = poses[index, axis, 0], poses[index, axis, 1], poses[index, axis, 2]
    return dot(row, a) + poses[index, axis, 3]
