"""A camera's own frames confirm or refute its calibration."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cogs_core.calibration.check import CalibrationCheck
from cogs_core.calibration.edges import score_edges
from cogs_core.calibration.rigidity import estimate_focal_factor, estimate_scale
from cogs_core.frame import Frame
from cogs_core.geometry import poses
from cogs_core.registration.pyramid import ImagePair
from simulated import CAMERA, filmed, unaligned, with_focal


def checked(stream, camera=CAMERA, rate=10):
    check = CalibrationCheck(camera)
    for number, frame in enumerate(stream):
        if check.wants(number / rate) and not check.fault:
            check.offer(number / rate, ImagePair.of(frame, camera))
            check.test_offered()
    return check


def matches(seed, turn=0.3):
    """Return points in two views, with a tenth of a percent of noise and a third of them wrong."""
    rng = np.random.default_rng(seed)
    source = rng.uniform([-1, -1, 1.5], [1, 1, 4], (150, 3))
    target = poses.transform(
        poses.from_twist(np.array([0.05, turn, 0.02, 0.2, 0, 0]) * [turn > 0, 1, 1, 1, 1, 1]),
        source,
    )
    target[:50] = rng.permutation(target[:50])
    return source, target * rng.normal(1, 0.001, target.shape)


@pytest.mark.parametrize("factor", [0.5, 0.9, 1.0, 1.6])
def test_a_turn_shows_the_focal_length(factor):
    source, target = (each * [factor, factor, 1] for each in matches(0))
    found = estimate_focal_factor(source, target)
    assert np.exp(found.log_factor) == pytest.approx(factor, rel=0.01)
    assert found.deviation < 0.02


def test_a_slide_does_not():
    assert estimate_focal_factor(*matches(1, turn=0)).deviation > 0.1


@pytest.mark.parametrize("factor", [0.2, 1.0, 1.05, 10.0])
def test_matches_show_the_scale(factor):
    source, target = matches(2)
    assert np.exp(estimate_scale(source, factor * target)[0]) == pytest.approx(factor, rel=0.003)


def test_unrelated_points_show_nothing():
    assert estimate_scale(matches(3)[0], matches(4)[1]) is None


@pytest.mark.parametrize(
    "flaws",
    [{}, {"readout": 0.03}, {"depth_delay": 0.02}, {"dropouts": True}, {"passer_by": True}],
    ids=str,
)
def test_a_calibrated_camera_is_not_refused(flaws):
    check = checked(filmed(0, **flaws), rate=20)
    assert check.fault is check.doubt is None
    assert abs(check.focal.log_factor) < 0.05
    assert flaws or check.has_passed


@pytest.mark.parametrize("factor", [0.85, 1.15, 1.6])
def test_a_wrong_focal_length_is_named_with_the_right_one(factor):
    fault = checked(filmed(0), with_focal(factor)).fault
    given, found = map(float, re.findall(r"focal length is (\d+).* about (\d+)", fault)[0])
    assert (given, found) == pytest.approx([factor * CAMERA.fx, CAMERA.fx], rel=0.02)


@pytest.mark.parametrize(("scale", "baseline"), [(1.45, 0.015), (0.9, 0.025), (1.0, 0.08)])
def test_unaligned_depth_is_named_with_its_camera(scale, baseline):
    there_and_back = filmed(0) + filmed(0)[::-1]  # one way, parallax looks like late depth
    check = checked([unaligned(frame, scale, baseline) for frame in there_and_back])
    assert "not aligned" in check.fault
    assert check.registration.scale == pytest.approx(scale, rel=0.03)


def test_a_focal_length_that_is_just_past_the_tolerance_is_doubted():
    check = checked(filmed(0)[:30], with_focal(1.085))
    assert check.fault is None
    assert "suggests 14" in check.doubt


def test_one_view_decides_nothing_however_long_it_is_held():
    check = checked([unaligned(filmed(0)[20], 1.45, 0)] * 60)
    assert (check.registration, check.focal, check.fault) == (None, None, None)


def test_a_floor_that_fades_into_holes_has_no_outline():
    """A camera near the floor sees it at a grazing angle, where depth leaps from row to row."""
    rng, (v, _) = np.random.default_rng(0), np.mgrid[: CAMERA.height, : CAMERA.width]
    below = np.maximum(v - CAMERA.cy, 1)
    measured = below > 15 + 40 * cv2.blur(rng.normal(size=v.shape), (5, 5))
    depth = (0.25 * CAMERA.fy / below * measured * (below > 5)).astype(np.float32)
    floor = replace(filmed(0)[0], depth=depth)
    assert score_edges(ImagePair.of(floor, CAMERA), np.zeros(2)) is None
    assert score_edges(
        ImagePair.of(Frame(0, floor.color, filmed(0)[30].depth), CAMERA), np.zeros(2)
    )
