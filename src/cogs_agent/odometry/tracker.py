"""Frame-to-model tracking through one segment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cogs_agent.odometry.local_map import LocalMap, PreprocessedFrame, TrackedFrame, share_seen
from cogs_agent.odometry.motion_prior import ConstantVelocity
from cogs_agent.odometry.motion_segmentation import prefer_background
from cogs_agent.odometry.photometric import align_photometrically
from cogs_agent.odometry.temporal_calibration import TemporalCalibration
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.correlation import cross_correlation
from cogs_core.registration.features import estimate_pose
from cogs_core.registration.pyramid import ImagePair
from cogs_core.registration.solver import COARSE, FINE, Alignment, Target, align
from cogs_core.settings import Tracking

_MIN_OVERLAP = 0.15  # share of a frame's points that must lie on the last keyframe's surface
_MIN_AGREEMENT = 0.6  # the same, of those that project onto a pixel with depth
_LEVEL, _MIN_CORRELATION = 1, 0.6
_SURE_CORRELATION = 0.75  # accepts a fit even if most of the view is occluded
_MIN_CONTRAST = 0.01  # under this, sensor noise dominates the correlation
_GAP = 0.05  # seconds since the last tracked frame, from which texture is checked too
_DROPOUT = 0.5  # of the keyframe's depth coverage; a frame with less is tracked photometrically
_MAX_SKEW_ERROR = 2e-3  # radians of deskew error, above which a frame is deskewed again
_MAX_DEAD_RECKONING = 0.5  # seconds on constant velocity along degenerate directions


@dataclass(frozen=True)
class TrackingResult:
    segment_from_camera: Pose
    exposure: float
    overlap: float  # with the last keyframe
    information: Float64 | None = None  # [6, 6]; None for the frame that begins a segment


class Attempt(NamedTuple):
    guess: Pose
    references: list[TrackedFrame]
    prior: Float64 | None = None  # [6, 6]: the guess's information, if it is a prediction


class Fit(NamedTuple):
    preprocessed: PreprocessedFrame
    found: Alignment
    aligned_to: TrackedFrame | None  # None if the frame had no depth to align
    overlap: float  # with the last keyframe
    degenerate: Float64  # [N, 3]: translations that the images do not constrain


class Tracker:
    def __init__(
        self,
        settings: Tracking,
        temporal_calibration: TemporalCalibration,
        stamp: float,
        first: PreprocessedFrame,
        odom_from_camera: Pose | None,
    ) -> None:
        """Begin a segment at the present frame, which must then be made a keyframe."""
        self._settings, self._temporal_calibration = settings, temporal_calibration
        self._local_map = LocalMap(settings)
        self.motion = ConstantVelocity(stamp, np.eye(4))
        self.latest = TrackingResult(np.eye(4), 1.0, 1.0)
        self.last_frame = TrackedFrame(first, Target(first.pyramid, np.eye(4)), np.zeros(6))
        self._last_fit: Fit | None = None
        self.stamp = self._constrained_at = stamp
        self._odom_from_latest = odom_from_camera

    def track(
        self,
        stamp: float,
        images: ImagePair,
        preprocessed: PreprocessedFrame,
        odom_from_camera: Pose | None,
    ) -> TrackingResult | None:
        """Locate a frame, or return None if it does not fit the local map.

        Wheel odometry's `odom_from_camera`, if there is one, gives the motion prior.
        """
        predicted, prior = self.motion.predict(stamp)
        if has_wheels := odom_from_camera is not None and self._odom_from_latest is not None:
            moved = poses.invert(self._odom_from_latest) @ odom_from_camera
            predicted = self.latest.segment_from_camera @ moved
        timed_out = not has_wheels and stamp - self._constrained_at > _MAX_DEAD_RECKONING
        first = Attempt(predicted, self._local_map.keyframes, prior)
        fit = self._fit(stamp, images, preprocessed, first, timed_out)
        if fit is None or (timed_out and len(fit.degenerate)):
            return None
        if has_wheels or not len(fit.degenerate):
            self._constrained_at = stamp
        found = _dead_reckon(fit.found, predicted, fit.degenerate)

        pose = poses.rigid(found.world_from_source)
        self.motion.update(stamp, pose)
        self._refine_velocity()
        self.stamp, self._odom_from_latest = stamp, odom_from_camera
        target = Target(fit.preprocessed.pyramid, pose, found.exposure)
        self.last_frame = TrackedFrame(fit.preprocessed, target, self.motion.velocity)
        self._last_fit = fit
        self.latest = TrackingResult(pose, found.exposure, fit.overlap, found.information + prior)
        return self.latest

    def add_keyframe(self) -> None:
        """Make the frame last tracked a keyframe."""
        self._local_map.add(self.last_frame)

    def _fit(
        self,
        stamp: float,
        images: ImagePair,
        preprocessed: PreprocessedFrame,
        first: Attempt,
        timed_out: bool,
    ) -> Fit | None:
        predicted, (keyframe, *_), prior = first
        if preprocessed.pyramid.coverage < _DROPOUT * keyframe.preprocessed.pyramid.coverage:
            pyramid, exposure = preprocessed.pyramid, self.latest.exposure
            if found := align_photometrically(pyramid, keyframe.target, predicted, exposure, prior):
                counts = found.counts[0]
                return Fit(
                    preprocessed, found, None, counts.matched / counts.sampled, np.empty((0, 3))
                )
        for attempt in self._attempts(preprocessed, first):
            deskewed, found = self._align(stamp, images, preprocessed, attempt)
            found = prefer_background(
                deskewed.pyramid, [r.target for r in attempt.references], found
            )
            overlap, reference = self._overlap(deskewed, attempt, found), attempt.references[0]
            in_doubt = attempt.prior is None or stamp - self.stamp >= _GAP
            in_doubt |= overlap < self._settings.keyframe_overlap
            if _is_valid(deskewed, reference.target, found, in_doubt, timed_out):
                return _with_degeneracy(deskewed, found, reference, overlap)
        return None

    def _attempts(self, preprocessed: PreprocessedFrame, first: Attempt) -> Iterator[Attempt]:
        """Yield ways to start the alignment, the cheapest and likeliest first."""
        local_map, last = self._local_map.keyframes, self.last_frame
        yield first
        # The prediction may be what is wrong, as after a bump or a gap in the stream.
        yield Attempt(last.target.world_from_camera, local_map)
        for references in [local_map] if last is local_map[0] else [local_map, [last]]:
            if references is not local_map:
                yield first._replace(references=references)
            # Feature matching handles larger motions than dense alignment.
            relative = estimate_pose(preprocessed.features, references[0].preprocessed.features)
            if relative is not None:
                yield Attempt(references[0].target.world_from_camera @ relative, references)

    def _align(
        self, stamp: float, images: ImagePair, preprocessed: PreprocessedFrame, attempt: Attempt
    ) -> tuple[PreprocessedFrame, Alignment]:
        targets = [each.target for each in attempt.references]
        pose, exposure = attempt.guess, self.latest.exposure
        if not preprocessed.shutter.needs_deskew:
            return preprocessed, align(preprocessed.pyramid, targets, pose, exposure, attempt.prior)
        # The frame was deskewed with the predicted velocity. A coarse fit gives a better one.
        rough = align(preprocessed.pyramid, targets, pose, exposure, attempt.prior, COARSE)
        pose, exposure = rough.world_from_source, rough.exposure
        shutter = replace(preprocessed.shutter, velocity=self.motion.velocity_to(stamp, pose))
        if shutter.skew(shutter.velocity - preprocessed.shutter.velocity) > _MAX_SKEW_ERROR:
            preprocessed = PreprocessedFrame.of(images, shutter, preprocessed.depth_lag)
        return preprocessed, align(
            preprocessed.pyramid, targets, pose, exposure, attempt.prior, FINE
        )

    def _overlap(
        self, preprocessed: PreprocessedFrame, attempt: Attempt, found: Alignment
    ) -> float:
        """Return the smaller of the overlaps in both directions with the last keyframe.

        A camera that drives forward stays inside the keyframe's view, so one is not enough.
        """
        if attempt.references is not self._local_map.keyframes:
            return 0.0
        counts, keyframe = found.counts[0], attempt.references[0].target
        here = Target(preprocessed.pyramid, found.world_from_source)
        unoccluded = counts.matched / max(counts.compared, 1)
        return min(share_seen(keyframe, here) * unoccluded, share_seen(here, keyframe))

    def _refine_velocity(self) -> None:
        """Refine the previous frame's velocity by central difference, and calibrate with it."""
        before, fit, next_velocity = self.last_frame, self._last_fit, self.motion.velocity
        before.velocity = (before.velocity + next_velocity) / 2 if fit else next_velocity
        if fit and fit.aligned_to and not len(fit.degenerate):
            self._temporal_calibration.learn(before, fit.aligned_to, fit.found.noise)


def _is_valid(
    preprocessed: PreprocessedFrame,
    target: Target,
    found: Alignment,
    in_doubt: bool,
    timed_out: bool,
) -> bool:
    """Check a fit's geometric inliers and, if there is any doubt, its cross-correlation."""
    counts = found.counts[0]
    if counts.matched <= _MIN_OVERLAP * counts.sampled:
        return False
    agrees = counts.matched > _MIN_AGREEMENT * counts.compared
    if agrees and not in_doubt:
        return True
    relative = poses.invert(target.world_from_camera) @ found.world_from_source
    texture = cross_correlation(
        preprocessed.pyramid.levels[_LEVEL], target.pyramid.levels[_LEVEL], relative
    )
    # Without texture, geometry decides, unless dead reckoning has run so long that any wall fits.
    if texture.contrast <= _MIN_CONTRAST and not timed_out:
        return agrees
    return texture.correlation > (_MIN_CORRELATION if agrees else _SURE_CORRELATION)


def _with_degeneracy(
    preprocessed: PreprocessedFrame, found: Alignment, reference: TrackedFrame, overlap: float
) -> Fit:
    if len(reference.preprocessed.degenerate) <= len(preprocessed.degenerate):
        return Fit(preprocessed, found, reference, overlap, preprocessed.degenerate)
    # Report zero overlap to force a keyframe: new texture constrains the pose only once it is in
    # the local map.
    relative = poses.invert(reference.target.world_from_camera) @ found.world_from_source
    return Fit(
        preprocessed, found, reference, 0.0, reference.preprocessed.degenerate @ relative[:3, :3]
    )


def _dead_reckon(found: Alignment, predicted: Pose, degenerate: Float64) -> Alignment:
    """Follow the prediction along the degenerate directions."""
    if not len(degenerate):
        return found
    along = np.zeros((6, 6))
    along[3:, 3:] = degenerate.T @ degenerate
    if len(degenerate) == 2:  # on a blank plane, rotation about the normal is degenerate too
        along[:3, :3] = np.eye(3) - along[3:, 3:]
    to_prediction = poses.to_twist(poses.invert(found.world_from_source) @ predicted)
    rest = np.eye(6) - along
    return replace(
        found,
        world_from_source=found.world_from_source @ poses.from_twist(along @ to_prediction),
        information=rest @ found.information @ rest,
    )
