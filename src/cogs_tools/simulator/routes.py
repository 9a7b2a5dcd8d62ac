"""Where cameras go in the room. Every pose is a `world_from_camera`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from cogs_core.geometry.poses import Pose, from_parts, from_twist

# Evenly timed x, y, z in metres, then heading (from east towards north) and pitch in degrees.
# Robots 0 and 1 sweep the west and the east and end at the sofa; robot 2 stays with the east.
_WAYPOINTS = (
    [
        (0.90, -0.05, 1.35, 210, -12),
        (0.45, -0.55, 1.40, 168, -11),
        (0.10, -1.05, 1.40, 122, -13),
        (-0.45, -1.00, 1.35, 86, -16),
        (-0.60, -0.50, 1.30, 72, -18),
    ],
    [
        (-0.95, -0.85, 1.30, -28, -13),
        (-0.45, -0.35, 1.35, 14, -12),
        (0.25, -0.25, 1.40, 60, -14),
        (0.65, -0.65, 1.35, 98, -16),
        (0.40, -1.05, 1.35, 110, -13),
    ],
    [
        (0.50, -1.00, 1.30, 38, -14),
        (0.00, -0.65, 1.35, 8, -12),
        (0.05, -0.05, 1.40, -26, -13),
        (0.60, 0.20, 1.40, -64, -15),
        (1.20, 0.00, 1.35, -100, -15),
    ],
)
_WOBBLE = np.array([0.007, 0.007, 0.012, 0.006, 0.008, 0.006])  # a twist's amplitudes
_WOBBLE_CYCLES = np.array([4.3, 3.1, 2.6, 3.7, 5.2, 2.2])  # per route


def look_at(position: ArrayLike, target: ArrayLike) -> Pose:
    """Return level cameras at positions [..., 3] that face targets not straight above or below."""
    ahead = np.subtract(target, position)
    right = np.cross(ahead, [0.0, 0.0, 1.0])
    axes = np.stack([right, np.cross(ahead, right), ahead], axis=-1)
    return from_parts(axes / np.linalg.norm(axes, axis=-2, keepdims=True), np.asarray(position))


def route(robot: int, frames: int) -> Pose:
    """Return poses [frames, 4, 4] along the whole hand-held path of robot 0, 1 or 2."""
    waypoints, progress = _WAYPOINTS[robot], np.linspace(0, 1, frames)
    path = CubicSpline(np.linspace(0, 1, len(waypoints)), waypoints, bc_type="natural")(progress)
    position, (heading, pitch) = path[:, :3], np.radians(path[:, 3:].T)
    ahead = np.stack([np.cos(heading), np.sin(heading), np.tan(pitch)], axis=-1)
    wobble = _WOBBLE * np.sin(2 * np.pi * np.outer(progress + robot, _WOBBLE_CYCLES))
    return look_at(position, position + ahead) @ from_twist(wobble)


# Sofa, table and window; robots 0 and 1 between them see all that it does.
OVERVIEW: Pose = look_at((0.42, -0.95, 1.38), (-0.6, 1.5, 0.62))
