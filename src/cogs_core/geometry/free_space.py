"""The free-space test: does a point lie on a measured surface, in front of it, or behind it?

The point is projected into a depth image. If it is in front of the surface there, it lies where
the camera saw free space, which contradicts the image. If it is behind, it is occluded, and the
image says nothing about it.

Offsets and tolerances are fractions of the depth. Where the depth is unknown the offset is NaN, and
all three tests fail. The functions take numbers, arrays or lanes, in Python and in kernels.
"""

from typing import Any

from cogs_core.kernels.compiling import jitable


@jitable
def sensor_tolerance(depth: Any) -> Any:
    """Return the offset by which two measurements of one surface at `depth` metres may differ."""
    return 0.03 + 0.008 * depth


@jitable
def surface_offset(depth: Any, surface_inverse_depth: Any) -> Any:
    """Return how far a point at `depth` metres lies behind the surface; negative in front."""
    return depth * surface_inverse_depth - 1


@jitable
def is_on_surface(offset: Any, tolerance: Any) -> Any:
    return abs(offset) < tolerance


@jitable
def is_in_front(offset: Any, tolerance: Any) -> Any:
    return offset < -tolerance


@jitable
def is_behind(offset: Any, tolerance: Any) -> Any:
    return offset > tolerance
