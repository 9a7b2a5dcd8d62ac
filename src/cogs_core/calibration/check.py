"""Testing one camera's calibration on its own frames, until they confirm or refute it."""

from collections import deque
from itertools import starmap
from typing import NamedTuple

import cv2
import numpy as np

from cogs_core.arrays import Float32, Float64
from cogs_core.calibration.edges import EdgeScores, Registration, estimate_registration, score_edges
from cogs_core.calibration.rigidity import Estimate, combine, estimate_focal_factor
from cogs_core.geometry.camera import Camera
from cogs_core.registration.features import Features, detect_features, match_features
from cogs_core.registration.pyramid import ImagePair, Pyramid

_PERIOD = 0.3  # seconds between samples, at least
_SAME_VIEW = 0.95  # correlation of thumbnails; a view counts once, however long it is held
_MIN_SAMPLES, _MAX_SAMPLES = 6, 30  # that a test decides on
_SIGNIFICANT = 3.0  # standard deviations
_FOCAL_TOLERANCE = 0.07  # relative; estimates from real, calibrated cameras are up to 0.06 off
_UNINFORMATIVE = 0.1  # a pair's relative deviation, as when the camera has not turned
_MIN_MATCHES = 8
_PARTNERS = 6  # earlier samples that a new one is matched with, the oldest first
# Bounds on `Registration.aligned`, `.harmless` and `.rival`.
_REGISTERED, _MISREGISTERED, _AMBIGUOUS = 0.9, 0.5, 0.75


class Sample(NamedTuple):
    seconds: float
    features: Features


class CalibrationCheck:
    """`offer` it the frames that it `wants`, call `test_offered`, in any thread, and read `fault`.

    A test that has passed ends. One that has failed goes on, so that a mended camera recovers.
    """

    def __init__(self, camera: Camera) -> None:
        """`camera` is the calibration as the user knows it, in whose terms faults are stated."""
        self.registration: Registration | None = None  # once there are enough samples
        self.focal: Estimate | None = None
        self._camera, self._sampled_at = camera, -np.inf
        self._offered: deque[tuple[float, ImagePair]] = deque(maxlen=_MIN_SAMPLES)
        self._thumbnail: Float32 | None = None
        self._edges: deque[EdgeScores] = deque(maxlen=_MAX_SAMPLES)
        self._earlier: deque[Sample] = deque(maxlen=_PARTNERS)
        self._focals: deque[Estimate] = deque(maxlen=_MAX_SAMPLES)
        self.registration_passed = self.focal_passed = False

    @property
    def has_passed(self) -> bool:
        return self.registration_passed and self.focal_passed

    @property
    def fault(self) -> str | None:
        """The cause and the remedy, if the frames refute the calibration."""
        camera = self._camera
        if self.registration and self._is_misregistered():
            scale, baseline, offset, *_ = self.registration
            return (
                f"Depth is not aligned to colour: its outlines lie {offset * camera.width:.0f} "
                "pixels from the colour's, as from a camera with a focal length of about "
                f"{camera.fx / scale:.0f} pixels at the colour's size, {abs(baseline) * 1000:.0f} "
                "mm to the side. Use aligned depth (align_depth.enable:=true), or add the depth "
                "camera to the calibration."
            )
        if self.focal and self._is_focal_wrong():
            # Unaligned depth changes shapes too.
            doubt = "" if self.registration_passed else ", and depth that is aligned to colour"
            return (
                f"The calibration's focal length is {camera.fx:.0f} pixels, but the camera's "
                f"motion shows about {camera.fx * np.exp(self.focal.log_factor):.0f}. Use this "
                f"camera's own calibration, for this resolution{doubt}."
            )
        return None

    @property
    def doubt(self) -> str | None:
        """A warning, if the focal length is neither confirmed nor refuted, and seems wrong."""
        if self.focal is None or self.fault or abs(self.focal.log_factor) < _FOCAL_TOLERANCE:
            return None
        return (
            f"the calibration's focal length is {self._camera.fx:.0f} pixels, but the camera's "
            f"motion suggests {self._camera.fx * np.exp(self.focal.log_factor):.0f}. Check it."
        )

    def wants(self, seconds: float) -> bool:
        return not self.has_passed and abs(seconds - self._sampled_at) >= _PERIOD

    def offer(self, seconds: float, images: ImagePair) -> None:
        self._sampled_at = seconds
        self._offered.append((seconds, images))

    def test_offered(self) -> None:
        if not self._offered:
            return
        seconds, images = self._offered.popleft()
        if not self._is_new_view(images):
            return
        sample = Sample(seconds, detect_features(Pyramid.from_images(images), rectify_planes=False))
        if self._earlier and not self.registration_passed:
            self._test_registration(images, sample)
        if not self.focal_passed:
            self._test_focal(sample.features)
        self._earlier.append(sample)

    def _is_new_view(self, images: ImagePair) -> bool:
        small = cv2.resize(images.intensity, (32, 24), interpolation=cv2.INTER_AREA).ravel()
        small = (small - small.mean()) / (small.std() + 1e-6)
        if self._thumbnail is not None and np.mean(small * self._thumbnail) > _SAME_VIEW:
            return False
        self._thumbnail = small.astype(np.float32)
        return True

    def _test_registration(self, images: ImagePair, sample: Sample) -> None:
        flow = _image_flow(self._earlier[-1], sample, images.camera)
        if flow is None or (scores := score_edges(images, flow)) is None:
            return
        self._edges.append(scores)
        if len(self._edges) >= _MIN_SAMPLES:
            self.registration = estimate_registration(self._edges)
            exhausted = len(self._edges) == _MAX_SAMPLES and not self._is_misregistered()
            self.registration_passed = self.registration.aligned > _REGISTERED or exhausted

    def _test_focal(self, features: Features) -> None:
        pairs = (match_features(each.features, features) for each in self._earlier)
        found = next(filter(None, starmap(estimate_focal_factor, pairs)), None)
        if found and found.deviation < _UNINFORMATIVE:
            self._focals.append(found)
            if len(self._focals) >= _MIN_SAMPLES:
                self.focal = error, deviation = combine(self._focals)
                exhausted = len(self._focals) == _MAX_SAMPLES and not self._is_focal_wrong()
                self.focal_passed = abs(error) + deviation < _FOCAL_TOLERANCE or exhausted

    def _is_misregistered(self) -> bool:
        found = self.registration
        if found is None or found.rival > _AMBIGUOUS:
            return False
        return found.harmless < _MISREGISTERED and found.significance > _SIGNIFICANT

    def _is_focal_wrong(self) -> bool:
        if self.focal is None:
            return False
        error, deviation = self.focal
        return abs(error) - _SIGNIFICANT * deviation > _FOCAL_TOLERANCE


def _image_flow(before: Sample, after: Sample, camera: Camera) -> Float64 | None:
    """Return pixels a second [2], or None if too few features match."""
    matches = match_features(before.features, after.features)
    if len(matches[0]) < _MIN_MATCHES:
        return None
    start, end = (np.array(camera.project(each)) for each in matches)
    return np.asarray(np.median(end - start, axis=1) / (after.seconds - before.seconds))
