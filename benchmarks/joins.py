"""Cut routes into pieces, and give the server every two of them. Sets are different places."""

import tempfile
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

from cogs_agent.agent import Agent
from cogs_core.devices import set_up_device
from cogs_core.geometry import poses
from cogs_core.settings import Settings, Submaps
from cogs_core.wire.messages import KeyframeMessage, decode
from cogs_server.loop_closure.detection import LoopFinder
from cogs_server.loop_closure.global_registration import GlobalRegistration
from cogs_server.loop_closure.map_merging import merge_components, unmerged_segments
from cogs_server.loop_closure.scale import ScaleCheck
from cogs_server.loop_closure.verifier import MultiViewVerifier
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import by_segment
from cogs_server.map.store import Store
from cogs_tools.evaluation.trajectories import truth_at
from cogs_tools.evaluation.truth import read_truth
from cogs_tools.recordings import open_recording
from common import parser_of_sets, print_header, print_row, robots_of

SETTINGS = Settings(submaps=Submaps(steps_per_keyframe=0, seed_spacing=32))
PIECE = 5.0  # seconds
CUBE = 0.15  # metres; shared surface is counted in cubes that both pieces have points in
GROUPS = {"None": 0, "Under 3 m²": 3, "3 to 6 m²": 6, "6 to 12 m²": 12, "Over 12 m²": np.inf}
APART, EVERY_NTH_APART = "Different sets", 4


def track_pieces(source, place, store, device):
    """Store the keyframes of a recording's pieces, and return the true pose of each."""
    recording, agents, truths = open_recording(source), {}, {}
    truth = read_truth(recording)
    start = next(recording.frames())[1].stamp
    for number, frame in recording.frames():
        name = f"{place} {source.name} {(frame.stamp - start) // PIECE:.0f}"
        if name not in agents:
            agents[name] = Agent(name, recording.lens, SETTINGS, device)
        agents[name].track(number, frame)
        agents[name].send_keyframes()
        agents[name].map()
    for name, agent in agents.items():
        agent.finish()
        for data in agent.outbox:
            message = decode(data)
            if isinstance(message, KeyframeMessage):
                store.add(message, data)
                stamps = np.array([message.stamp])
                truths[name, message.frame] = truth_at(stamps, *truth)[0][0]
    return truths


def outcome(a, b, same_place):
    """Return whether appearance alone joins two pieces, and then `apart`, `joined` or `wrong`."""
    both = {each.id: each for each in a + b}
    loops = finder.find(a + b, both, {each.segment: each.segment for each in a + b})
    components = merge_components(
        unmerged_segments(a + b), both, loops, verifier, SETTINGS.loops.loops_to_join
    )
    if not (by_appearance := len(components) == 1):
        descriptors = store.descriptors(SETTINGS.loops.model)
        loops += registration.find(components, both, loops, descriptors)
        components = merge_components(
            unmerged_segments(a + b), both, loops, verifier, SETTINGS.loops.loops_to_join
        )
    if len(components) > 1:
        return False, "apart"
    ours, theirs = a[0].id, b[0].id
    found = truth[ours] @ poses.invert(components[0][ours]) @ components[0][theirs]
    right = same_place and poses.distance_and_angle(found, truth[theirs])[0] < 0.5
    return by_appearance, "joined" if right else "wrong"


def cubes_of(piece):
    points = [poses.transform(truth[k.id], pyramids.full(k).sparse_points) for k in piece]
    return set(map(tuple, np.floor(np.concatenate(points) / CUBE + 0.37).astype(int)))


if __name__ == "__main__":
    sets, device = parser_of_sets(__doc__).parse_args().sets, set_up_device("auto")
    with tempfile.TemporaryDirectory() as folder:
        store, truths = Store(Path(folder) / "pieces.sqlite", write=True), {}
        for place, each in enumerate(sets):
            for source in robots_of(each):
                truths |= track_pieces(source, place, store, device)
        keyframes, pyramids = store.keyframes(), PyramidCache(store)
        truth = {key: truths[each.robot, each.frame] for key, each in keyframes.items()}
        pyramids.know(keyframes)
        scales = ScaleCheck(store, SETTINGS.loops.scale_tolerance)
        finder, verifier = (
            LoopFinder(store, pyramids, scales, SETTINGS.loops, device),
            MultiViewVerifier(pyramids),
        )
        registration, pieces = (
            GlobalRegistration(pyramids, verifier),
            list(by_segment(keyframes.values()).values()),
        )
        cubes, tally = [cubes_of(piece) for piece in pieces], defaultdict(Counter)
        for (i, a), (j, b) in combinations(enumerate(pieces), 2):
            same_place = a[0].robot.split()[0] == b[0].robot.split()[0]
            if same_place or (i + j) % EVERY_NTH_APART == 0:
                shared = len(cubes[i] & cubes[j]) * CUBE**2
                group = next(name for name, most in GROUPS.items() if shared <= most)
                by_appearance, result = outcome(a, b, same_place)
                tally[group if same_place else APART].update(
                    {"pairs": 1, "appearance": by_appearance, result: 1}
                )
    print_header("Shared surface", "Pairs", "Joined by appearance", "Joined in all", "Wrong")
    for group in APART, *GROUPS:
        print_row(group, *(tally[group][key] for key in ("pairs", "appearance", "joined", "wrong")))
