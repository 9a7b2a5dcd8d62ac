"""Frame-to-model tracking through one segment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cogs_agent.odometry.local_map import Glance, Model, Reference, share_seen
from cogs_agent.odometry.motion_prior import ConstantVelocity
from cogs_agent.odometry.motion_segmentation import prefer_background
from cogs_agent.odometry.photometric import align_by_colour
from cogs_agent.odometry.temporal_calibration import Timing
from cogs_core.arrays import Float64
from cogs_core.geometry import poses
from cogs_core.geometry.poses import Pose
from cogs_core.registration.correlation import likeness
from cogs_core.registration.features import estimate_pose
from cogs_core.registration.pyramid import Planes
from cogs_core.registration.solver import COARSE, FINE, Alignment, Target, align
from cogs_core.settings import Tracking

_MIN_OVERLAP = 0.15  # share of a frame's points that must lie on the model
_MIN_AGREEMENT = 0.6  # the same, of those that land where the model has depth
_LEVEL, _MIN_LIKENESS = 1, 0.6
_SURE_LIKENESS = 0.75  # such texture vouches for a fit even if something blocks most of the view
_PLAIN = 0.01  # contrast under which sensor noise may hide that two views are alike
_GAP = 0.05  # seconds since the last tracked frame
_DROPOUT = 0.5  # of the keyframe's depth coverage; a frame with less is tracked by its colour
_RESTEADY = 2e-3  # radians by which the predicted velocity may have bent a frame wrongly
_MAX_COAST = 0.5  # seconds for which constant velocity may stand in for what images do not show


@dataclass(frozen=True)
class Tracked:
    segment_from_camera: Pose
    exposure: float
    overlap: float  # with the last keyframe
    information: Float64 | None = None  # [6, 6]; None for the frame that begins a segment


class Attempt(NamedTuple):
    guess: Pose
    references: list[Reference]
    prior: Float64 | None = None  # [6, 6]: the guess's information, if it is a prediction


class Fit(NamedTuple):
    glance: Glance
    found: Alignment
    aligned_to: Reference | None  # None if the frame had no depth to align
    overlap: float  # with the last keyframe
    slippery: Float64  # [N, 3]: directions on which the images say nothing


class Tracker:
    def __init__(
        self,
        settings: Tracking,
        timing: Timing,
        stamp: float,
        first: Glance,
        odom_from_camera: Pose | None,
    ) -> None:
        """Begin a segment at the present frame, which must then be made a keyframe."""
        self._settings, self._timing, self._model = settings, timing, Model(settings)
        self.motion = ConstantVelocity(stamp, np.eye(4))
        self.latest = Tracked(np.eye(4), 1.0, 1.0)
        self.reference = Reference(first, Target(first.surface, np.eye(4)), np.zeros(6))
        self._last_fit: Fit | None = None
        self.stamp = self._gripped_at = stamp
        self._odom_from_latest = odom_from_camera

    def track(
        self, stamp: float, planes: Planes, glance: Glance, odom_from_camera: Pose | None
    ) -> Tracked | None:
        """Locate a frame, or return None if it does not fit the model.

        Wheel odometry's `odom_from_camera`, if there is one, gives the motion prior.
        """
        predicted, prior = self.motion.predict(stamp)
        if on_wheels := odom_from_camera is not None and self._odom_from_latest is not None:
            moved = poses.invert(self._odom_from_latest) @ odom_from_camera
            predicted = self.latest.segment_from_camera @ moved
        adrift = not on_wheels and stamp - self._gripped_at > _MAX_COAST
        first = Attempt(predicted, self._model.keyframes, prior)
        fit = self._fit(stamp, planes, glance, first, adrift)
        if fit is None or (adrift and len(fit.slippery)):
            return None
        if on_wheels or not len(fit.slippery):
            self._gripped_at = stamp
        found = _coast(fit.found, predicted, fit.slippery)

        pose = poses.rigid(found.world_from_source)
        self.motion.update(stamp, pose)
        self._settle_velocity()
        self.stamp, self._odom_from_latest = stamp, odom_from_camera
        target = Target(fit.glance.surface, pose, found.exposure)
        self.reference, self._last_fit = Reference(fit.glance, target, self.motion.velocity), fit
        self.latest = Tracked(pose, found.exposure, fit.overlap, found.information + prior)
        return self.latest

    def add_keyframe(self) -> None:
        """Make the frame last tracked a keyframe."""
        self._model.add(self.reference)

    def _fit(
        self, stamp: float, planes: Planes, glance: Glance, first: Attempt, adrift: bool
    ) -> Fit | None:
        predicted, (keyframe, *_), prior = first
        if glance.surface.coverage < _DROPOUT * keyframe.glance.surface.coverage:
            surface, exposure = glance.surface, self.latest.exposure
            if found := align_by_colour(surface, keyframe.target, predicted, exposure, prior):
                counts = found.counts[0]
                return Fit(glance, found, None, counts.matched / counts.sampled, np.empty((0, 3)))
        for attempt in self._attempts(glance, first):
            steadied, found = self._align(stamp, planes, glance, attempt)
            found = prefer_background(
                steadied.surface, [r.target for r in attempt.references], found
            )
            overlap, reference = self._overlap(steadied, attempt, found), attempt.references[0]
            in_doubt = attempt.prior is None or stamp - self.stamp >= _GAP
            in_doubt |= overlap < self._settings.keyframe_overlap
            if _is_sound(steadied, reference.target, found, in_doubt, adrift):
                return _with_grip(steadied, found, reference, overlap)
        return None

    def _attempts(self, glance: Glance, first: Attempt) -> Iterator[Attempt]:
        """Yield ways to start the alignment, the cheapest and likeliest first."""
        model, last = self._model.keyframes, self.reference
        yield first
        # The prediction may be what is wrong, as after a bump or a gap in the stream.
        yield Attempt(last.target.world_from_camera, model)
        for references in [model] if last is model[0] else [model, [last]]:
            if references is not model:
                yield first._replace(references=references)
            # Features reach further than dense alignment.
            relative = estimate_pose(glance.features, references[0].glance.features)
            if relative is not None:
                yield Attempt(references[0].target.world_from_camera @ relative, references)

    def _align(
        self, stamp: float, planes: Planes, glance: Glance, attempt: Attempt
    ) -> tuple[Glance, Alignment]:
        targets = [each.target for each in attempt.references]
        pose, exposure = attempt.guess, self.latest.exposure
        if not glance.shutter.takes_time:
            return glance, align(glance.surface, targets, pose, exposure, attempt.prior)
        # The frame was steadied by the predicted velocity, and a coarse fit tells a better one.
        rough = align(glance.surface, targets, pose, exposure, attempt.prior, COARSE)
        pose, exposure = rough.world_from_source, rough.exposure
        shutter = replace(glance.shutter, velocity=self.motion.velocity_to(stamp, pose))
        if shutter.bends(shutter.velocity - glance.shutter.velocity) > _RESTEADY:
            glance = Glance.of(planes, shutter, glance.depth_lag)
        return glance, align(glance.surface, targets, pose, exposure, attempt.prior, FINE)

    def _overlap(self, glance: Glance, attempt: Attempt, found: Alignment) -> float:
        """Look both ways, as a camera that drives forward sees nothing the keyframe did not."""
        if attempt.references is not self._model.keyframes:
            return 0.0
        counts, keyframe = found.counts[0], attempt.references[0].target
        here = Target(glance.surface, found.world_from_source)
        unoccluded = counts.matched / max(counts.compared, 1)
        return min(share_seen(keyframe, here) * unoccluded, share_seen(here, keyframe))

    def _settle_velocity(self) -> None:
        """Give the frame before the mean of the steps to and from it, and learn from that."""
        before, fit, onwards = self.reference, self._last_fit, self.motion.velocity
        before.velocity = (before.velocity + onwards) / 2 if fit else onwards
        if fit and fit.aligned_to and not len(fit.slippery):
            self._timing.learn(before, fit.aligned_to, fit.found.noise)


def _is_sound(
    glance: Glance, target: Target, found: Alignment, in_doubt: bool, adrift: bool
) -> bool:
    """Judge a fit by its geometry and, if there is any doubt, by its texture."""
    counts = found.counts[0]
    if counts.matched <= _MIN_OVERLAP * counts.sampled:
        return False
    agrees = counts.matched > _MIN_AGREEMENT * counts.compared
    if agrees and not in_doubt:
        return True
    relative = poses.invert(target.world_from_camera) @ found.world_from_source
    alike = likeness(glance.surface.levels[_LEVEL], target.surface.levels[_LEVEL], relative)
    if alike.contrast <= _PLAIN and not adrift:  # by then, any wall would fit any other
        return agrees
    return alike.correlation > (_MIN_LIKENESS if agrees else _SURE_LIKENESS)


def _with_grip(glance: Glance, found: Alignment, reference: Reference, overlap: float) -> Fit:
    if len(reference.glance.slippery) <= len(glance.slippery):
        return Fit(glance, found, reference, overlap, glance.slippery)
    # New texture grips nothing until it is in a keyframe, which no overlap makes it.
    relative = poses.invert(reference.target.world_from_camera) @ found.world_from_source
    return Fit(glance, found, reference, 0.0, reference.glance.slippery @ relative[:3, :3])


def _coast(found: Alignment, predicted: Pose, slippery: Float64) -> Alignment:
    """Follow the prediction along the slippery directions."""
    if not len(slippery):
        return found
    along = np.zeros((6, 6))
    along[3:, 3:] = slippery.T @ slippery
    if len(slippery) == 2:  # a blank plane does not show a turn about its normal either
        along[:3, :3] = np.eye(3) - along[3:, 3:]
    short = poses.to_twist(poses.invert(found.world_from_source) @ predicted)
    rest = np.eye(6) - along
    return replace(
        found,
        world_from_source=found.world_from_source @ poses.from_twist(along @ short),
        information=rest @ found.information @ rest,
    )
