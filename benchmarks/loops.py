"""Count the loops that matching and verification find, by the angle between the two views."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from cogs_core.devices import set_up_device
from cogs_core.geometry import poses
from cogs_core.kernels.threads import parallel_map
from cogs_core.registration.features import detect_features, estimate_pose
from cogs_core.registration.pyramid import Pyramid
from cogs_server.loop_closure.two_view import compare, verify
from cogs_tools.evaluation.trajectories import truth_at
from cogs_tools.evaluation.truth import read_truth
from cogs_tools.recordings import open_recording
from common import parser_of_sets, print_header, print_row, robots_of

ANGLES = {"Under 45°": 45, "45° to 70°": 70, "70° to 110°": 110, "Over 110°": 181}
APART = "No shared surface"
VIEWS_PER_ROBOT, PAIRS_PER_GROUP = 30, 200


def views_of(robot):
    """Yield each view's surface, features and true pose."""
    recording = open_recording(robot)
    captures = list(recording.captures())
    truth, known = truth_at(np.array([each.stamp for each in captures]), *read_truth(recording))
    for number in np.flatnonzero(known)[:: len(recording) // VIEWS_PER_ROBOT]:
        pyramid = Pyramid.of(
            recording.lens.undistort(recording.decode(captures[number])), recording.lens.pinhole
        )
        yield pyramid, detect_features(pyramid), truth[number]


def group_of(a, b):
    overlap = 1
    for (source, _, source_pose), (target, _, target_pose) in (a, b), (b, a):
        relative = poses.invert(target_pose) @ source_pose
        counts = compare(source.levels[-1], target.levels[-1], relative, 0.06)
        overlap = min(overlap, counts.matched / max(counts.sampled, 1))
    if overlap < 0.2:
        return APART if overlap < 0.01 else None
    angle = np.degrees(np.arccos(relative[2, 2].clip(-1, 1)))
    return next(name for name, limit in ANGLES.items() if angle < limit)


def outcome(pair):
    (source, ours, source_pose), (target, theirs, target_pose) = pair
    guess = estimate_pose(ours, theirs)
    if guess is None or (found := verify(source, target, guess)) is None:
        return "missed"
    error, _ = poses.distance_and_angle(target_pose @ found.world_from_source, source_pose)
    return "found" if error < 0.25 else "wrong"


if __name__ == "__main__":
    sets = parser_of_sets(__doc__).parse_args().sets
    set_up_device("cpu")
    print_header("Set", *ANGLES, APART, "Wrong")
    for folder in sets:
        groups, rng = defaultdict(list), np.random.default_rng(0)
        for pair in combinations([v for robot in robots_of(folder) for v in views_of(robot)], 2):
            groups[group_of(*pair)].append(pair)
        outcomes = []
        for pairs in (groups[name] for name in (*ANGLES, APART)):
            chosen = rng.permutation(len(pairs))[:PAIRS_PER_GROUP]
            outcomes.append(parallel_map(outcome, [pairs[i] for i in chosen]))
        found = (f"{each.count('found')} of {len(each)}" for each in outcomes)
        print_row(folder.name, *found, sum(each.count("wrong") for each in outcomes))
