"""All calls into GTSAM, behind one object that can live in another process.

GTSAM holds the GIL while it solves, for seconds on a large map, so a thread would not do.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.managers import BaseManager

from cogs_server.map.records import Constraint, Keyframe, Poses
from cogs_server.pose_graph.incremental import IncrementalGraph
from cogs_server.pose_graph.keyframe_graph import adjust_keyframes
from cogs_server.pose_graph.submap_graph import solve_submap_graph


class GraphSolver:
    """Keeps an incremental graph for each component, by its origin."""

    def __init__(self) -> None:
        self._graphs: dict[int, IncrementalGraph] = {}

    def solve_submaps(
        self, keyframes: list[Keyframe], loops: list[Constraint], rough: Poses
    ) -> tuple[Poses, set[tuple[int, int]]]:
        """Return the poses, and the source and target of each inlier loop."""
        solved, inliers = solve_submap_graph(keyframes, loops, rough)
        return solved, {(each.source, each.target) for each in inliers}

    def adjust(self, keyframes: list[Keyframe], measured: list[Constraint], rough: Poses) -> Poses:
        return adjust_keyframes(keyframes, measured, rough)

    def holds(self, origin: int) -> bool:
        return origin in self._graphs

    def start(
        self, origin: int, steps: list[Constraint], measured: list[Constraint], solved: Poses
    ) -> None:
        self._graphs[origin] = IncrementalGraph(steps, measured, solved, origin)

    def extend(
        self, origin: int, steps: list[Constraint], measured: list[Constraint], initial: Poses
    ) -> Poses:
        return self._graphs[origin].extend(steps, measured, initial)

    def forget(self, origins: list[int] | None = None) -> None:
        """Drop some components' graphs, or all."""
        for origin in list(self._graphs) if origins is None else origins:
            self._graphs.pop(origin, None)


class _Manager(BaseManager):
    pass


_Manager.register("solver", GraphSolver)


@contextmanager
def solver_process() -> Iterator[GraphSolver]:
    """Yield a solver in a child process. It is forked, so enter before any thread starts."""
    manager = _Manager(ctx=multiprocessing.get_context("fork"))
    manager.start(_end_with_parent)
    with manager:
        yield manager.solver()  # type: ignore[attr-defined]


def _end_with_parent() -> None:
    """A server that is asked to stop still needs its solver to save. A killed one does not."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the manager ignores SIGINT itself

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
