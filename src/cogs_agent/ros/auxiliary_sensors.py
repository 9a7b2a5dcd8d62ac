"""Auxiliary sensors, from TF and the IMU: the camera's mount, wheel odometry and gravity."""

import time
from collections.abc import Iterator

import numpy as np
from rclpy.node import Node

from cogs_agent.odometry.odom_frame import AuxiliaryReadings
from cogs_agent.ros.settings import AgentSettings
from cogs_agent.ros.streams import IMU, InputTopic
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import BODY_FROM_OPTICAL, Pose
from cogs_core.ros.health import Problem, Recent
from cogs_core.ros.images import Message
from cogs_core.ros.names import ACCELEROMETER
from cogs_core.ros.process import every
from cogs_core.ros.tf import Listener

_SMOOTHING = 0.1  # an accelerometer sample's weight
_STALE = 1.0  # seconds
_TF_GRACE = 200  # samples, after which a missing transform is reported
_GRAVITY, _GRAVITY_TOLERANCE = 9.81, 1.5  # m/s^2; further off, motion dominates a reading
_MAX_LAG, _BASELINE = 0.3, 0.1  # seconds: longest extrapolation, and its velocity's baseline


class AuxiliarySensors:
    def __init__(self, node: Node, settings: AgentSettings) -> None:
        self._node, self._settings = node, settings
        # Listening to a busy /tf is costly, so the listener starts only when it is needed.
        self._tf = Listener(node) if settings.base_frame else None
        self._acceleration: tuple[str, Float64] | None = None  # with its frame
        self._faults = Recent()
        self._imu_received_at, self._imu_faults = 0.0, Recent()
        self._imu = InputTopic(
            node, "imu_topic", settings.under_camera(settings.imu_topic), IMU, self._on_imu
        )
        every(node, 0.5, self._imu.connect)

    def readings(self, camera_frame: str, stamp: float) -> AuxiliaryReadings | None:
        """Return None while TF lacks what the settings call for."""
        mount, wheels, settings = BODY_FROM_OPTICAL, None, self._settings
        if settings.base_frame and self._tf:
            if not (found := self._tf.lookup(settings.base, camera_frame)):
                self._faults.note(
                    f"TF does not connect {settings.base} to {camera_frame}. Publish the camera's "
                    "mounting transform, or correct `base_frame`."
                )
                return None
            mount = found[1]
            if settings.external_odometry:
                if (odom_from_base := self._wheels(self._tf, stamp)) is None:
                    self._faults.note(
                        f"TF has no {settings.odom} -> {settings.base} at the images' stamps. "
                        "Check the odometry source, its clock and `odom_frame`."
                    )
                    return None
                wheels = odom_from_base @ mount
        return AuxiliaryReadings(mount, wheels, self._up(camera_frame))

    def problems(self) -> Iterator[Problem]:
        yield from (*self._faults, *self._imu_faults)
        if self._imu.publishers or self._settings.imu_topic != ACCELEROMETER:
            yield from (each._replace(stops_work=False) for each in self._imu.problems())

    def _wheels(self, tf: Listener, stamp: float) -> Pose | None:
        frames = self._settings.odom, self._settings.base
        if exact := tf.lookup(*frames, stamp):
            return exact[1]
        # Tracking does not wait for odometry that lags behind the images.
        if not (latest := tf.lookup(*frames)) or abs(stamp - latest[0]) > _MAX_LAG:
            return None
        earlier = tf.lookup(*frames, latest[0] - _BASELINE) or latest
        return poses.interpolate(
            earlier[1], latest[1], np.array(1 + (stamp - latest[0]) / _BASELINE)
        )

    def _up(self, camera_frame: str) -> Float64 | None:
        if (
            not (self._acceleration and self._tf)
            or time.monotonic() - self._imu_received_at > _STALE
        ):
            return None
        imu_frame, acceleration = self._acceleration
        if not abs(np.linalg.norm(acceleration) - _GRAVITY) < _GRAVITY_TOLERANCE:
            return None
        if found := self._tf.lookup(camera_frame, imu_frame):
            return found[1][:3, :3] @ acceleration  # at rest it points up (REP 145)
        if self._imu.count > _TF_GRACE:
            text = f"Gravity is unused. Publish a transform from {imu_frame} to {camera_frame}."
            self._imu_faults.note(text, stops_work=False)
        return None

    def _on_imu(self, imu: Message) -> None:
        self._tf = self._tf or Listener(self._node)
        sample = np.array([getattr(imu.linear_acceleration, axis) for axis in "xyz"])
        if np.isfinite(sample).all():
            self._imu_received_at = time.monotonic()
            before = self._acceleration[1] if self._acceleration else sample
            self._acceleration = imu.header.frame_id, before + _SMOOTHING * (sample - before)
