import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from cogs_core.geometry import poses
from cogs_server.map.records import Constraint, Keyframe, odometry
from cogs_server.pose_graph.incremental import IncrementalGraph
from cogs_server.pose_graph.keyframe_graph import adjust_keyframes, odometry_steps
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


def test_the_incremental_graph_closes_a_loop_and_ignores_a_bad_pair():
    keyframes, rough = drifting_keyframes(np.random.default_rng(0))
    graph, solved, moved = IncrementalGraph([], [], {0: rough[0]}, 0), {0: rough[0]}, []
    for before, new in pairwise(keyframes):
        # Until the second lap there is only odometry, so the first loop meets a large drift.
        pairs = [measured(new.id, new.id - k) for k in (1, 2, 3, 30) if new.id >= 30]
        pairs += [measured(40, 36, [0.1] * 6)] * (new.id == 40)
        guess = {new.id: solved[before.id] @ odometry(before, new)}
        moved.append(graph.extend(odometry_steps([before, new]), pairs, guess))
        solved |= moved[-1]
    assert worst(solved) < worst(rough) / 20
    assert [len(each) for each in moved[:29]] == [1] * 29
    assert len(moved[29]) > 25


def test_a_solver_process_gives_the_same_poses():
    keyframes, rough = drifting_keyframes(np.random.default_rng(0))
    problem = keyframes, [measured(i + 30, i) for i in range(30)], rough
    code = """
import os, pickle, sys
from cogs_server.pose_graph.solver import solver_process
with solver_process() as solver:
    pickle.dump(solver.adjust(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.flush()
    os.kill(os.getpid(), 9)
"""
    # The pipe closes only when the solver's process has followed its killed parent.
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(problem),
        stdout=subprocess.PIPE,
        timeout=120,
    )
    found, wanted = pickle.loads(done.stdout), adjust_keyframes(*problem)
    np.testing.assert_allclose(list(found.values()), list(wanted.values()), atol=1e-9)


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
