import numpy as np
import pytest

from cogs_core.geometry import poses
from cogs_server.map.records import Constraint, Keyframe
from cogs_server.pose_graph.keyframe_graph import adjust_keyframes
from cogs_server.pose_graph.submap_graph import solve_submap_graph
from cogs_server.refinement.pose_priors import PosePriors
from simulated import LENS

COUNT = 60
STEP = poses.from_twist(np.array([0, 4 * np.pi / COUNT, 0, 0, 0, 0.3]))  # two laps of a circle
TRUTH = [np.linalg.matrix_power(STEP, i) for i in range(COUNT)]


def drifting_keyframes(rng):
    pose, keyframes = np.eye(4), []
    for i in range(COUNT):
        keyframes.append(Keyframe(i, "r", "s", 0, i, i // 5, i, i, pose, LENS, None))
        pose = pose @ STEP @ poses.from_twist(rng.normal(0.002, 0.002, 6))
    return keyframes, {each.id: each.segment_from_camera for each in keyframes}


def measured(source, target, error=(0,) * 6):
    pose = poses.invert(TRUTH[target]) @ TRUTH[source] @ poses.from_twist(np.array(error, float))
    return Constraint("loop", source, target, pose, 1e6 * np.eye(6))


def worst(solved):
    return max(poses.distance_and_angle(pose, TRUTH[key])[0] for key, pose in solved.items())


def gap(solved):
    return max(poses.distance_and_angle(solved[i], solved[i + 30])[0] for i in range(30))


@pytest.mark.parametrize("seed", range(3))
def test_the_submap_graph_closes_true_loops_and_drops_false_ones(seed):
    rng = np.random.default_rng(seed)
    keyframes, rough = drifting_keyframes(rng)
    true = [measured(i + 30, i) for i in range(0, 30, 2)]
    false = [measured(i + 30, i, rng.normal(0, 0.7, 6)) for i in range(1, 30, 4)]
    solved, held = solve_submap_graph(keyframes, true + false, rough)
    assert held == true
    assert gap(solved) < gap(rough) / 4


def test_keyframe_adjustment_takes_out_drift_and_ignores_a_bad_pair():
    keyframes, rough = drifting_keyframes(np.random.default_rng(0))
    pairs = [measured(i + k, i) for k in (1, 2, 30) for i in range(COUNT - k)]
    solved = adjust_keyframes(keyframes, [*pairs, measured(20, 17, [0.1] * 6)], rough)
    assert worst(solved) < worst(rough) / 50


def test_the_priors_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    pairs = [measured(i + k, i, rng.normal(0, 2e-5, 6)) for k in (1, 3) for i in range(5)]
    twists, direction = rng.normal(0, 1e-4, (2, 8, 6))

    def cost(twists):
        moved = TRUTH[:8] @ poses.from_twist(twists)
        expected = np.array([moved[each.target] @ each.target_from_source for each in pairs])
        errors = poses.to_twist(poses.invert(expected) @ moved[[each.source for each in pairs]])
        return 1e6 / 2 * np.sum(errors**2)

    slope = (cost(twists + 1e-3 * direction) - cost(twists - 1e-3 * direction)) / 2e-3
    gradient = PosePriors(pairs, dict(enumerate(TRUTH[:8])), weight=1).gradient(twists)
    assert np.sum(gradient * direction) == pytest.approx(slope, rel=0.01)
