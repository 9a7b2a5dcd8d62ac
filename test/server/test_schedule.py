from collections import Counter

import numpy as np

from cogs_core.settings import Refinement
from cogs_server.refinement.schedule import Schedule


def follow(schedule, loss_of=lambda rounds: 1.0):
    """Return each visit's keyframe and rate scale."""
    visits, rounds = [], 0
    while schedule.steps_left:
        current, rounds = schedule.next_round(), rounds + 1
        for index, keyframe in enumerate(current.order):
            visits.append((keyframe, current.rate_scale(index)))
            schedule.note_visit(keyframe)
        schedule.note_end(current, loss_of(rounds))
    return visits


def test_all_steps_are_taken_evenly_at_a_falling_learning_rate():
    keyframes, scales = zip(*follow(Schedule(np.zeros(7), Refinement(steps=100))), strict=True)
    assert (len(keyframes), set(Counter(keyframes).values())) == (100, {14, 15})
    assert (scales[0], (np.diff(scales) < 0).all(), scales[-1] < 0.04) == (1, True, True)


def test_keyframes_that_are_ahead_wait_for_the_others_and_finished_ones_are_skipped():
    visits = follow(Schedule(np.array([0, 0.5, 1]), Refinement(steps=30)))
    assert Counter(keyframe for keyframe, _ in visits) == {0: 10, 1: 5}
    assert {keyframe for keyframe, _ in visits[:5]} == {0}


def test_best_goes_on_for_as_long_as_the_loss_falls():
    def steps(effort, falling_rounds):
        schedule = Schedule(np.zeros(5), Refinement(effort=effort))
        return len(follow(schedule, lambda rounds: 0.99 ** min(rounds, falling_rounds)))

    assert steps("best", 101) == steps("best", 1) + 5 * 100
    assert steps("normal", 101) == steps("normal", 1)
