"""The robot's pose in a frame that drifts but never jumps, across segments too (REP 105)."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cogs_agent.odometry.tracker import TrackingResult
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import BODY_FROM_OPTICAL, Pose
from cogs_core.wire.messages import OdometryPriors

# Covariances of a step that the images did not measure: with wheel odometry, and without.
_WHEEL_STEP, _UNKNOWN_STEP = np.eye(6) * 0.01**2, np.eye(6) * 0.5**2
_SLIP_METRES, _SLIP_RADIANS = 0.25, np.radians(15)


@dataclass(frozen=True)
class AuxiliaryReadings:
    """The auxiliary sensors' readings at a frame."""

    base_from_camera: Pose = field(default_factory=BODY_FROM_OPTICAL.copy)
    odom_from_camera: Pose | None = None  # by wheel odometry or an EKF
    gravity_up: Float64 | None = None  # [3], in the camera frame


class OdometryEstimate(NamedTuple):
    """Twists and covariances have rotation first, as everywhere in `poses`."""

    odom_from_base: Pose
    pose_covariance: Float64  # [6, 6], along the axes of odom
    velocity: Float64  # [6], in the base frame
    velocity_covariance: Float64


class Odometry:
    def __init__(self, frame: str) -> None:
        self.is_current = False  # it has a pose for the last frame
        self._frame, self._readings, self._started = frame, AuxiliaryReadings(), False
        self._now = self._before = 0.0, np.eye(4)  # a stamp and `odom_from_camera`
        self._odom_from_segment: Pose | None = None
        self._wheels_from_odom: Pose | None = None  # at the last keyframe
        self._step = _WHEEL_STEP  # the last step's covariance, in the camera frame
        self._drift = np.zeros((6, 6))  # up to the last keyframe, in the odom frame

    def update(
        self, stamp: float, tracked: TrackingResult | None, readings: AuxiliaryReadings
    ) -> None:
        """Follow tracking or, where it has a gap, wheel odometry."""
        self.is_current = tracked is not None or readings.odom_from_camera is not None
        if not self.is_current:
            return
        if tracked and tracked.information is not None and self._odom_from_segment is not None:
            pose = self._odom_from_segment @ tracked.segment_from_camera
            self._step = np.linalg.inv(tracked.information).astype(float)
        else:
            pose = self._dead_reckon(readings) if self._started else _initial_pose(readings)
            self._odom_from_segment = (
                pose @ poses.invert(tracked.segment_from_camera) if tracked else None
            )
        self._before = self._now if self._started else (stamp - 1, pose)
        self._now, self._readings, self._started = (stamp, pose), readings, True

    def wheels_have_slipped(self) -> bool:
        """Tell whether wheel odometry has drifted from tracking since the last keyframe.

        The server corrects that drift only at keyframes, so a new one is then needed.
        """
        external = self._readings.odom_from_camera
        if external is None or self._wheels_from_odom is None:
            return False
        metres, radians = poses.distance_and_angle(external, self._wheels_from_odom @ self._now[1])
        return bool(metres > _SLIP_METRES or radians > _SLIP_RADIANS)

    def note_keyframe(self) -> None:
        """Note that the last frame is a keyframe, whose error later frames inherit."""
        pose, external = self._now[1], self._readings.odom_from_camera
        self._drift = self._drift + _transform_covariance(pose, self._step)
        self._wheels_from_odom = None if external is None else external @ poses.invert(pose)

    def priors(self) -> OdometryPriors:
        """Return the last frame's odometry and gravity priors."""
        pose, external = self._now[1], self._readings.odom_from_camera
        return OdometryPriors(
            odom_frame=self._frame,
            odom_from_camera=poses.to_tum(pose if external is None else external).tolist(),
            odom_is_external=external is not None,
            up=_up(self._readings).tolist(),
            up_is_gravity=self._readings.gravity_up is not None,
        )

    def estimate(self) -> OdometryEstimate:
        (then, before), (now, pose) = self._before, self._now
        base_from_camera = self._readings.base_from_camera
        before, odom_from_base = np.array([before, pose]) @ poses.invert(base_from_camera)
        to_base = poses.from_parts(np.eye(3), -odom_from_base[:3, 3])
        elapsed = max(now - then, 1e-3)
        return OdometryEstimate(
            odom_from_base,
            _transform_covariance(to_base, self._drift + _transform_covariance(pose, self._step)),
            poses.to_twist(poses.invert(before) @ odom_from_base) / elapsed,
            2 * _transform_covariance(base_from_camera, self._step) / elapsed**2,
        )

    def _dead_reckon(self, readings: AuxiliaryReadings) -> Pose:
        pose, before, now = self._now[1], self._readings.odom_from_camera, readings.odom_from_camera
        self._step = _UNKNOWN_STEP
        if before is not None and now is not None:
            pose, self._step = pose @ poses.invert(before) @ now, _WHEEL_STEP
        self._drift = self._drift + _transform_covariance(pose, self._step)
        return pose


def _initial_pose(readings: AuxiliaryReadings) -> Pose:
    """Return `odom_from_camera` as wheel odometry has it, or with the base at the origin, z up."""
    if readings.odom_from_camera is not None:
        return readings.odom_from_camera
    mount = readings.base_from_camera
    return poses.levelling(mount[:3, :3] @ _up(readings)) @ mount


def _up(readings: AuxiliaryReadings) -> Float64:
    up = readings.base_from_camera[2, :3] if readings.gravity_up is None else readings.gravity_up
    return np.asarray(up / np.linalg.norm(up))


def _transform_covariance(a_from_b: Pose, covariance_in_b: Float64) -> Float64:
    adjoint = poses.adjoint(a_from_b)
    return adjoint @ covariance_in_b @ adjoint.T
