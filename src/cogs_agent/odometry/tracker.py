"""Frame-to-model tracking through one segment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cogs_agent.odometry.local_map import LocalMap, PreprocessedFrame, TrackedFrame, share_seen
from cogs_agent.odometry.motion_prior import ConstantVelocity
from cogs_agent.odometry.motion_segmentation import prefer_background
from cogs_agent.odometry.photometric import align_by_colour
from cogs_agent.odometry.temporal_calibration import TemporalCalibration
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.correlation import cross_correlation
from cogs_core.registration.features import estimate_pose
from cogs_core.registration.pyramid import ImagePair
from cogs_core.registration.solver import COARSE, FINE, Alignment, Target, align
from cogs_core.settings import Tracking

_MIN_OVERLAP = 0.15  # share of a frame's points that must lie on the model
_MIN_AGREEMENT = 0.6  # the same, of those that land where the model has depth
_LEVEL, _MIN_CORRELATION = 1, 0.6
_SURE_CORRELATION = 0.75  # such texture vouches for a fit even if something blocks most of the view
_PLAIN = 0.01  # contrast under which sensor noise may hide that two views are alike
_GAP = 0.05  # seconds since the last tracked frame
_DROPOUT = 0.5  # of the keyframe's depth coverage; a frame with less is tracked by its colour
_MAX_SKEW_ERROR = 2e-3  # radians by which the predicted velocity may have bent a frame wrongly
_MAX_DEAD_RECKONING = (
    0.5  # seconds for which constant velocity may stand in for what images do not show
)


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
    degenerate: Float64  # [N, 3]: directions on which the images say nothing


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
        self._settings, self._temporal_calibration, self._local_map = (
            settings,
            temporal_calibration,
            LocalMap(settings),
        )
        self.motion = ConstantVelocity(stamp, np.eye(4))
        self.latest = TrackingResult(np.eye(4), 1.0, 1.0)
        self.reference = TrackedFrame(first, Target(first.pyramid, np.eye(4)), np.zeros(6))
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
        """Locate a frame, or return None if it does not fit the model.

        Wheel odometry's `odom_from_camera`, if there is one, gives the motion prior.
        """
        predicted, prior = self.motion.predict(stamp)
        if on_wheels := odom_from_camera is not None and self._odom_from_latest is not None:
            moved = poses.invert(self._odom_from_latest) @ odom_from_camera
            predicted = self.latest.segment_from_camera @ moved
        timed_out = not on_wheels and stamp - self._constrained_at > _MAX_DEAD_RECKONING
        first = Attempt(predicted, self._local_map.keyframes, prior)
        fit = self._fit(stamp, images, preprocessed, first, timed_out)
        if fit is None or (timed_out and len(fit.degenerate)):
            return None
        if on_wheels or not len(fit.degenerate):
            self._constrained_at = stamp
        found = _dead_reckon(fit.found, predicted, fit.degenerate)

        pose = poses.rigid(found.world_from_source)
        self.motion.update(stamp, pose)
        self._settle_velocity()
        self.stamp, self._odom_from_latest = stamp, odom_from_camera
        target = Target(fit.preprocessed.pyramid, pose, found.exposure)
        self.reference, self._last_fit = (
            TrackedFrame(fit.preprocessed, target, self.motion.velocity),
            fit,
        )
        self.latest = TrackingResult(pose, found.exposure, fit.overlap, found.information + prior)
        return self.latest

    def add_keyframe(self) -> None:
        """Make the frame last tracked a keyframe."""
        self._local_map.add(self.reference)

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
            if found := align_by_colour(pyramid, keyframe.target, predicted, exposure, prior):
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
            if _is_sound(deskewed, reference.target, found, in_doubt, timed_out):
                return _with_degeneracy(deskewed, found, reference, overlap)
        return None

    def _attempts(self, preprocessed: PreprocessedFrame, first: Attempt) -> Iterator[Attempt]:
        """Yield ways to start the alignment, the cheapest and likeliest first."""
        local_map, last = self._local_map.keyframes, self.reference
        yield first
        # The prediction may be what is wrong, as after a bump or a gap in the stream.
        yield Attempt(last.target.world_from_camera, local_map)
        for references in [local_map] if last is local_map[0] else [local_map, [last]]:
            if references is not local_map:
                yield first._replace(references=references)
            # Features reach further than dense alignment.
            relative = estimate_pose(preprocessed.features, references[0].preprocessed.features)
            if relative is not None:
                yield Attempt(references[0].target.world_from_camera @ relative, references)

    def _align(
        self, stamp: float, images: ImagePair, preprocessed: PreprocessedFrame, attempt: Attempt
    ) -> tuple[PreprocessedFrame, Alignment]:
        targets = [each.target for each in attempt.references]
        pose, exposure = attempt.guess, self.latest.exposure
        if not preprocessed.shutter.takes_time:
            return preprocessed, align(preprocessed.pyramid, targets, pose, exposure, attempt.prior)
        # The frame was steadied by the predicted velocity, and a coarse fit tells a better one.
        rough = align(preprocessed.pyramid, targets, pose, exposure, attempt.prior, COARSE)
        pose, exposure = rough.world_from_source, rough.exposure
        shutter = replace(preprocessed.shutter, velocity=self.motion.velocity_to(stamp, pose))
        if shutter.bends(shutter.velocity - preprocessed.shutter.velocity) > _MAX_SKEW_ERROR:
            preprocessed = PreprocessedFrame.of(images, shutter, preprocessed.depth_lag)
        return preprocessed, align(
            preprocessed.pyramid, targets, pose, exposure, attempt.prior, FINE
        )

    def _overlap(
        self, preprocessed: PreprocessedFrame, attempt: Attempt, found: Alignment
    ) -> float:
        """Look both ways, as a camera that drives forward sees nothing the keyframe did not."""
        if attempt.references is not self._local_map.keyframes:
            return 0.0
        counts, keyframe = found.counts[0], attempt.references[0].target
        here = Target(preprocessed.pyramid, found.world_from_source)
        unoccluded = counts.matched / max(counts.compared, 1)
        return min(share_seen(keyframe, here) * unoccluded, share_seen(here, keyframe))

    def _settle_velocity(self) -> None:
        """Give the frame before the mean of the steps to and from it, and learn from that."""
        before, fit, onwards = self.reference, self._last_fit, self.motion.velocity
        before.velocity = (before.velocity + onwards) / 2 if fit else onwards
        if fit and fit.aligned_to and not len(fit.degenerate):
            self._temporal_calibration.learn(before, fit.aligned_to, fit.found.noise)


def _is_sound(
    preprocessed: PreprocessedFrame,
    target: Target,
    found: Alignment,
    in_doubt: bool,
    timed_out: bool,
) -> bool:
    """Judge a fit by its geometry and, if there is any doubt, by its texture."""
    counts = found.counts[0]
    if counts.matched <= _MIN_OVERLAP * counts.sampled:
        return False
    agrees = counts.matched > _MIN_AGREEMENT * counts.compared
    if agrees and not in_doubt:
        return True
    relative = poses.invert(target.world_from_camera) @ found.world_from_source
    alike = cross_correlation(
        preprocessed.pyramid.levels[_LEVEL], target.pyramid.levels[_LEVEL], relative
    )
    if alike.contrast <= _PLAIN and not timed_out:  # by then, any wall would fit any other
        return agrees
    return alike.correlation > (_MIN_CORRELATION if agrees else _SURE_CORRELATION)


def _with_degeneracy(
    preprocessed: PreprocessedFrame, found: Alignment, reference: TrackedFrame, overlap: float
) -> Fit:
    if len(reference.preprocessed.degenerate) <= len(preprocessed.degenerate):
        return Fit(preprocessed, found, reference, overlap, preprocessed.degenerate)
    # New texture grips nothing until it is in a keyframe, which no overlap makes it.
    relative = poses.invert(reference.target.world_from_camera) @ found.world_from_source
    return Fit(
        preprocessed, found, reference, 0.0, reference.preprocessed.degenerate @ relative[:3, :3]
    )


def _dead_reckon(found: Alignment, predicted: Pose, degenerate: Float64) -> Alignment:
    """Follow the prediction along the slippery directions."""
    if not len(degenerate):
        return found
    along = np.zeros((6, 6))
    along[3:, 3:] = degenerate.T @ degenerate
    if len(degenerate) == 2:  # a blank plane does not show a turn about its normal either
        along[:3, :3] = np.eye(3) - along[3:, 3:]
    short = poses.to_twist(poses.invert(found.world_from_source) @ predicted)
    rest = np.eye(6) - along
    return replace(
        found,
        world_from_source=found.world_from_source @ poses.from_twist(along @ short),
        information=rest @ found.information @ rest,
    )
