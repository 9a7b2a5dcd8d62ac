import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from evo.core.metrics import APE, PoseRelation, StatisticsType
from evo.core.trajectory import PosePath3D

from cogs_core.geometry import poses
from cogs_core.optimisation.images import render_view, render_view_unrounded
from cogs_core.registration.deskew import Shutter
from cogs_tools.api import load
from cogs_tools.evaluation.images import score_as_magic_slam, score_image
from cogs_tools.evaluation.perceptual import load_lpips
from cogs_tools.evaluation.trajectories import joint_error, truth_at
from cogs_tools.simulator import route
from simulated import LENS

TRUTH = np.concatenate([route(0, 40), route(1, 40)])


def test_ate_forgives_the_choice_of_frame():
    error = joint_error(poses.from_twist(np.arange(6.0)) @ TRUTH, TRUTH)
    assert max(error.ate_cm, error.rotation_degrees) < 1e-6


def test_ate_forgives_neither_scale_nor_a_bad_merge():
    scaled, split = TRUTH.copy(), TRUTH.copy()
    scaled[:, :3, 3] *= 1.1
    split[40:, 0, 3] += 0.1
    spread = np.sqrt(TRUTH[:, :3, 3].var(axis=0).sum())
    assert joint_error(scaled, TRUTH).ate_cm == pytest.approx(10 * spread)
    assert 4 < joint_error(split, TRUTH).ate_cm <= 5


def test_truth_is_interpolated_but_not_across_gaps_or_past_its_ends():
    stamps = np.array([0, 0.01, 1])
    truth = poses.from_twist(np.outer(stamps, [0, 0, 0, 1, 0, 0]))
    found, known = truth_at(np.array([-1, 0.004, 0.5, 1, 2]), stamps, truth)
    assert known.tolist() == [False, True, False, True, False]
    np.testing.assert_allclose(found[known, 0, 3], [0.004, 1])


def test_psnr_counts_every_pixel_and_depth_only_the_measured():
    photo, measured = np.full((32, 32, 3), 100, np.uint8), np.ones((32, 32), np.float32)
    color = photo.copy()
    color[:8], measured[:8] = 151, 0
    found = score_image(color, np.full_like(measured, 1.02), photo, measured)
    assert (found.psnr, found.depth_l1_cm) == pytest.approx((20, 2), rel=1e-4)


def test_magic_slams_psnr_sees_errors_that_eight_bits_would_round_away():
    photo, depth = np.full((170, 170, 3), 100, np.uint8), np.ones((170, 170), np.float32)
    color = (photo / 255 + [1e-3, 1e-3, 1e-4]).astype(np.float32)
    assert score_as_magic_slam(color, depth, photo, depth).psnr == pytest.approx(200 / 3, abs=0.01)


@pytest.mark.parametrize(("distortion", "readout"), [((), 0.0), ((0.1, 0, 0, 0, 0), 0.03)])
def test_a_float_render_is_the_eight_bit_one_before_rounding(result, distortion, readout):
    map_, shutter = load(result), Shutter(np.full(6, 0.3), readout)
    pose, lens = map_.keyframe_poses[0], replace(LENS, distortion=distortion)
    shot = map_.scene, pose, lens, torch.zeros(6), shutter
    (color, depth), (rounded, same_depth) = render_view_unrounded(*shot), render_view(*shot)
    assert 0.2 < abs(255 * color - np.rint(255 * color)).mean() < 0.3
    assert abs(255 * color - rounded).mean() < 0.5
    np.testing.assert_array_equal(depth, same_depth)


def test_a_straight_path_has_its_true_rotation_error():
    truth = poses.from_twist(np.outer(np.arange(20), [0, 0, 0, 0.1, 0, 0]))
    estimated = poses.from_twist(np.array([1.0, 0, 0, 2, 3, 4])) @ truth
    assert joint_error(estimated, truth).rotation_degrees < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_ate_and_rotation_error_are_evos(seed):
    rng, truth = np.random.default_rng(seed), route(seed, 40)
    moved = (
        poses.from_twist(rng.normal(0, 1, 6))
        @ truth
        @ poses.from_twist(rng.normal(0, 0.02, (40, 6)))
    )
    reference, estimate = (PosePath3D(poses_se3=list(each)) for each in (truth, moved))
    estimate.align(reference)
    expected = []
    for relation in PoseRelation.translation_part, PoseRelation.rotation_angle_deg:
        (metric := APE(relation)).process_data((reference, estimate))
        expected.append(metric.get_statistic(StatisticsType.rmse))
    found = joint_error(moved, truth)
    assert [found.ate_cm / 100, found.rotation_degrees] == pytest.approx(expected, rel=1e-6)


def test_lpips_is_left_out_when_its_weights_cannot_be_had(monkeypatch, caplog):
    def offline(**_):
        raise OSError("no route to the weights")

    monkeypatch.setitem(sys.modules, "lpips", SimpleNamespace(LPIPS=offline))
    caplog.set_level("INFO")
    assert load_lpips.__wrapped__() is None
    assert "not computed. no route" in caplog.text
