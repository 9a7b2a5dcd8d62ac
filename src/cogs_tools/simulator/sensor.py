"""A real camera's flaws, and a passer-by, added to the ideal renders."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from cogs_core.arrays import Array, Float32, Float64
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_tools.simulator.room import Room

FRAME_RATE = 30.0  # Hz
_STRIPS, _BLUR_SAMPLES = 15, 5
_STEREO_NOISE = 0.002  # of inverse depth, per metre, as in a D455
_JUMP_PERIOD, _DROPOUT_PERIOD = 11, 13  # frames
_CROSSING = 1.5  # seconds that a passer-by takes from one side to the other
_AHEAD, _ASIDE = 1.1, 1.4  # metres from the camera


@dataclass(frozen=True)
class Flaws:
    distortion: tuple[float, ...] = (0.0,) * 5  # OpenCV's order
    pinhole_depth: bool = False  # only colour is distorted, as with a RealSense's aligned depth
    depth_delay: float = 0.0  # seconds, not reflected in the stamps
    readout: float = 0.0  # seconds from the first row to the last
    exposure_time: float = 0.0  # seconds, over which colour is blurred
    exposure_jump: float = 1.0  # the factor by which brightness jumps up and down
    noise: bool = False
    dropouts: bool = False  # now and then, depth is gone from most of a frame or all of it
    passer_by: bool = False


class Sensor:
    """Films the room along poses [N, 4, 4], which are those of the colour frames' middle rows."""

    def __init__(self, room: Room, camera: Camera, path: Pose, flaws: Flaws) -> None:
        self._room, self._camera, self._flaws = room, camera, flaws
        self.stamps = np.arange(len(path)) / FRAME_RATE
        self._positions = CubicSpline(self.stamps, path[:, :3, 3])
        self._rotations = RotationSpline(self.stamps, Rotation.from_matrix(path[:, :3, :3]))
        self._wide, self._wide_pixels = _undistorted(camera, flaws.distortion)
        self._depth_pixels = self._wide_pixels
        if flaws.pinhole_depth:
            v, u = np.mgrid[: camera.height, : camera.width].astype(np.float32)
            self._depth_pixels = u + (self._wide.cx - camera.cx), v + (self._wide.cy - camera.cy)

    def capture(self, number: int) -> Frame:
        flaws, stamp, rng = self._flaws, float(self.stamps[number]), np.random.default_rng(number)
        moments = np.unique(np.linspace(-0.5, 0.5, _BLUR_SAMPLES) * flaws.exposure_time)
        views = {time: self._scan(stamp + time) for time in {*moments, flaws.depth_delay}}
        color: Any = np.mean([views[time].color for time in moments], axis=0, dtype=np.float32)
        color *= flaws.exposure_jump ** (number // _JUMP_PERIOD % 2 - 0.5)
        depth = views[flaws.depth_delay].depth
        if any(flaws.distortion):
            color = cv2.remap(color, *self._wide_pixels, cv2.INTER_CUBIC)
            depth = np.asarray(cv2.remap(depth, *self._depth_pixels, cv2.INTER_NEAREST), np.float32)
        if flaws.noise:
            color += rng.normal(0, 2, color.shape)
            depth = _with_stereo_noise(depth, rng)
        if flaws.dropouts and number % _DROPOUT_PERIOD >= _DROPOUT_PERIOD - 3:
            depth[:, depth.shape[1] // 3 * (number % _DROPOUT_PERIOD % 2 == 0) :] = 0
        return Frame(stamp, np.rint(color).clip(0, 255).astype(np.uint8), depth)

    def _scan(self, time: float) -> Frame:
        """Render a rolling shutter's image, each strip at its own time."""
        camera, strips = self._wide, []
        cuts = np.linspace(0, camera.height, _STRIPS + 1 if self._flaws.readout else 2).astype(int)
        for top, bottom in pairwise(cuts.tolist()):
            now = time + self._flaws.readout * ((top + bottom) / 2 / camera.height - 0.5)
            strip = replace(camera, cy=camera.cy - top, height=bottom - top)
            walker = self._passer_by(now) if self._flaws.passer_by else None
            strips.append(self._room.render_frame(strip, self._pose(now), passer_by=walker))
        color, depth = np.vstack([s.color for s in strips]), np.vstack([s.depth for s in strips])
        return Frame(time, color, depth)

    def _pose(self, time: float) -> Pose:
        return poses.from_parts(self._rotations(time).as_matrix(), self._positions(time))

    def _passer_by(self, time: float) -> Float64:
        """Return where on the floor [2] someone is who keeps crossing the view."""
        aside = _ASIDE * np.cos(np.pi * time / _CROSSING)
        return poses.transform(self._pose(time), np.array([aside, 0, _AHEAD]))[:2]


def _undistorted(
    camera: Camera, distortion: tuple[float, ...]
) -> tuple[Camera, tuple[Array, Array]]:
    """Return a pinhole camera that sees all that the lens does, and where the lens's pixels are."""
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)))
    matrix, listed = camera.matrix, pixels.reshape(-1, 1, 2).astype(np.float32)
    ideal = cv2.undistortPoints(listed, matrix, np.array(distortion), P=matrix).reshape(
        pixels.shape
    )
    margin = int(np.ceil(abs(ideal - pixels).max() - 1e-3))
    width, height = camera.width + 2 * margin, camera.height + 2 * margin
    wide = Camera(width, height, camera.fx, camera.fy, camera.cx + margin, camera.cy + margin)
    return wide, (ideal[..., 0] + margin, ideal[..., 1] + margin)


def _with_stereo_noise(depth: Float32, rng: np.random.Generator) -> Float32:
    error = cv2.GaussianBlur(rng.standard_normal(depth.shape, np.float32), (0, 0), 1)
    return np.asarray(depth / (1 + depth * _STEREO_NOISE * error / error.std()), np.float32)
