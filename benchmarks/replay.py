"""Tracking a set once, and merging and refining it in many ways."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np

from cogs_agent.agent import Agent
from cogs_core.frame import is_nth
from cogs_core.geometry import poses
from cogs_core.settings import Settings
from cogs_server.export.folder import STORE
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.store import Store
from cogs_server.pose_graph.back_end import BackEnd
from cogs_server.pose_graph.solver import GraphSolver
from cogs_server.server import Server
from cogs_tools.recordings import open_recordings
from common import robots_of

HOLDOUT = 10


class Replay:
    """Holds a store with all that a set's robots sent, and the loops found in it."""

    def __init__(self, folder, out, device):
        self.recordings, self._out, self._device = open_recordings(robots_of(folder)), out, device
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        with closing(Store(out / STORE, write=True)) as store:
            server = Server(store, Settings(), device)
            for robot, recording in self.recordings.items():
                agent = Agent(robot, recording.lens, Settings(), device)
                for number, frame in recording.frames():
                    agent.track(number, frame, not is_nth(number, HOLDOUT))
                    agent.send_keyframes()
                    agent.map()
                agent.finish()
                for data in agent.outbox:
                    server.receive(data)
            self.keyframes = store.keyframes()
            (pyramids := PyramidCache(store)).know(self.keyframes)
            back_end = BackEnd(server.map, pyramids, Settings(), device, GraphSolver())
            self.loops = back_end.find_loops(self.keyframes, {})

    def run(self, name, settings, loops=None):
        """Return a result folder. `loops` take the place of those that passed verification."""
        result = self._out / name
        result.mkdir(exist_ok=True)
        shutil.copy(self._out / STORE, result)
        with closing(Store(result / STORE, write=True)) as store:
            server = Server(store, settings, self._device)
            server.back_end.find_loops = lambda *_: self.loops if loops is None else loops
            server.merge(final=True)
            while server.refine():
                pass
            report = server.export(result)
        report.sources = {robot: each.path for robot, each in self.recordings.items()}
        report.holdout = HOLDOUT
        report.write(result)
        return result

    def noisy_loops(self, metres, degrees, seed=0):
        """Move each loop between robots by this much, in a random direction."""
        rng = np.random.default_rng(seed)
        return [
            disturbed(loop, metres, degrees, rng) if self._is_between_robots(loop) else loop
            for loop in self.loops
        ]

    def false_loops(self, share, seed=0):
        """Replace some loops by ones that tie two random keyframes, with a true loop's pose."""
        rng, loops = np.random.default_rng(seed), list(self.loops)
        taken = {loop.ends for loop in loops}
        for index in rng.permutation(len(loops))[: round(share * len(loops))]:
            while (ends := frozenset(rng.choice(list(self.keyframes), 2, False).tolist())) in taken:
                pass
            taken.add(ends)
            loops[index] = replace(loops[index], source=max(ends), target=min(ends))
        return loops

    def _is_between_robots(self, loop):
        return self.keyframes[loop.source].robot != self.keyframes[loop.target].robot


def disturbed(loop, metres, degrees, rng):
    twist = rng.normal(size=(2, 3))
    twist *= [[np.radians(degrees)], [metres]] / np.linalg.norm(twist, axis=1, keepdims=True)
    return replace(
        loop, target_from_source=loop.target_from_source @ poses.from_twist(twist.ravel())
    )
