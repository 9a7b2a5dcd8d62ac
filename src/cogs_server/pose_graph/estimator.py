"""Estimating one component's poses: incrementally while it only grows, and else in batch."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from cogs_core.settings import Graph
from cogs_server.loop_closure.merger import MapMerger
from cogs_server.map.numbering import choose_origin, fixed_origins
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import (
    Constraint,
    Keyframe,
    PoseEstimate,
    Poses,
    agreeing,
    among,
    disagreeing,
)
from cogs_server.map.resident import Changes, Map
from cogs_server.pose_graph.covisibility import measure_edges, shortlisted
from cogs_server.pose_graph.keyframe_graph import odometry_steps
from cogs_server.pose_graph.solver import GraphSolver
from cogs_server.pose_graph.update import update_estimates

log = logging.getLogger(__name__)

_ROUNDS = 3  # of measuring covisibility edges and solving, at most
_SETTLED = 0.02, np.radians(1)  # metres and radians by which an edge's initial pose may be off
_UNSETTLED = "unsettled"  # the store's note of components that grew since their last batch solve

Estimates = dict[int, PoseEstimate]
Previous = Mapping[int, PoseEstimate]
Members = dict[int, Keyframe]  # of a component


class PoseEstimator:
    def __init__(
        self,
        map_: Map,
        pyramids: PyramidCache,
        merger: MapMerger,
        settings: Graph,
        solver: GraphSolver,
    ) -> None:
        self._map, self._pyramids, self._merger = map_, pyramids, merger
        self._settings, self._solver = settings, solver
        self._unsettled = set(map_.store.note(_UNSETTLED) or [])
        self.forget_graphs()

    def forget_graphs(self) -> None:
        self._solver.forget()

    def estimate(
        self, rough: Poses, current: dict[int, Poses], keyframes: Members, before: Previous
    ) -> Estimates:
        """Return the estimates that change in a component, which merging has placed at `rough`.

        `current` holds the components before merging, with their new keyframes at predicted poses.
        """
        origin = choose_origin(rough, fixed_origins(self._map.store))
        members = {key: keyframes[key] for key in rough}
        new = [each for each in members.values() if each.id not in before]
        loops = among(self._map.loops(), rough)
        if origin in before and self._has_only_grown(rough, current.get(origin, {}), loops):
            if not new:
                return {}
            rough = current[origin]
            if self._settings.adjust_keyframes and not self._closes_loop(new, members, rough):
                try:
                    return self._extend(origin, new, members, rough, before)
                except RuntimeError as error:  # iSAM2 has no damping for a weak direction
                    log.debug("Solving in batch, since iSAM2 failed: %s", error)
        return self._solve_in_batch(origin, members, rough, before)

    def settle(self) -> None:
        for component in self._map.components():
            if component.id in self._unsettled:
                rough = {key: each.solved for key, each in component.estimates.items()}
                solved = self._solver.adjust(component.keyframes, self._inliers(rough), rough)
                self._solver.forget([component.id])
                given = component.keyframes, component.id, solved, component.estimates
                self._map.apply(Changes(estimates=update_estimates(*given)))
        self._note_unsettled(set())

    def _has_only_grown(self, rough: Poses, current: Poses, loops: list[Constraint]) -> bool:
        """Tell whether merging kept a component, or derived it again by loops that it fits."""
        return rough is current or (
            rough.keys() == current.keys()
            and not disagreeing(agreeing(loops, rough), current)
            and not self._merger.fits_rejected_loop(current)
        )

    def _closes_loop(self, new: list[Keyframe], members: Members, rough: Poses) -> bool:
        """Tell whether a new loop is far from the poses, and yet is verified and an inlier."""
        loops = self._loops_at(new, members) + self._merger.matured(new, members)
        suspects = disagreeing(loops, rough)
        if not (verified := self._merger.unrejected(list(suspects), members)):
            return False
        return not set(verified).isdisjoint(self._solve_submaps(members, rough)[1])

    def _extend(
        self, origin: int, new: list[Keyframe], members: Members, rough: Poses, before: Previous
    ) -> Estimates:
        initial = {each.id: rough[each.id] for each in new}
        if not self._solver.holds(origin):
            old = {key: pose for key, pose in rough.items() if key not in initial}
            steps = odometry_steps([members[key] for key in old])
            self._solver.start(origin, steps, self._inliers(old), old)
        segments = {each.segment for each in new}
        steps = odometry_steps([k for k in members.values() if k.segment in segments], initial)
        loops, moved = agreeing(self._loops_at(new, members), rough), {origin}
        moved |= {end for each in steps for end in each.ends}

        def solve(measured: list[Constraint], start: Poses) -> Poses:
            if initial:
                # An attempt that failed may have stored edges too.
                edges = agreeing(self._map.edges(initial), start)
                given = steps, _with_loops(edges, loops), initial.copy()
                initial.clear()
            else:
                given = [], measured, {}
            moved.update(found := self._solver.extend(origin, *given))
            return start | found

        solved = self._measure_and_solve(new, members, loops, rough, solve)
        self._note_unsettled(self._unsettled | {origin})
        return update_estimates([members[key] for key in moved], origin, solved, before)

    def _solve_in_batch(
        self, origin: int, members: Members, rough: Poses, before: Previous
    ) -> Estimates:
        former = Counter(before[key].component for key in members if key in before)
        self._solver.forget(list(former))
        keyframes = list(members.values())
        solved, loops = self._solve_submaps(members, rough)

        def solve(_: list[Constraint], start: Poses) -> Poses:
            return self._solver.adjust(keyframes, self._inliers(start, loops), start)

        if self._settings.adjust_keyframes:
            largest = max(former, key=former.__getitem__, default=None)
            added = [k for k in members if k not in before or before[k].component != largest]
            if len(former) > 1:  # where two maps meet, keyframes of both have new partners
                added = shortlisted(added, solved, self._map.foci(solved))
            waiting = [members[key] for key in added]
            solved = self._measure_and_solve(waiting, members, loops, solved, solve)
        self._note_unsettled(self._unsettled - {origin, *former})
        return update_estimates(keyframes, origin, solved, before)

    def _solve_submaps(self, members: Members, rough: Poses) -> tuple[Poses, list[Constraint]]:
        """Return the submap graph's poses and inlier loops. Loops that are far off are verified."""
        loops = among(self._map.loops(), members)
        suspects = disagreeing(loops, rough)
        rejected = suspects - set(self._merger.unrejected(list(suspects), members))
        loops = [each for each in loops if each not in rejected]
        solved, inliers = self._solver.solve_submaps(list(members.values()), loops, rough)
        return solved, [each for each in loops if (each.source, each.target) in inliers]

    def _measure_and_solve(
        self,
        waiting: list[Keyframe],
        members: Members,
        loops: list[Constraint],
        solved: Poses,
        solve: Callable[[list[Constraint], Poses], Poses],
    ) -> Poses:
        """Measure covisibility edges and solve, again for keyframes whose initial pose was poor."""
        for _ in range(_ROUNDS):
            # Edges that are far off were measured under a merge that has been undone.
            known = agreeing(self._map.edges(each.id for each in waiting), solved)
            foci = self._map.foci(solved)
            measured = measure_edges(waiting, members, solved, foci, known, loops, self._pyramids)
            self._map.apply(Changes(constraints=measured))
            start, solved = solved, solve(measured, solved)
            ids = {each.id for each in waiting}
            used = _with_loops(known + measured, [c for c in loops if c.ends & ids])[len(known) :]
            moved = {end for each in disagreeing(used, start, *_SETTLED) for end in each.ends}
            if not (waiting := [members[key] for key in sorted(moved)]):
                break
        return solved

    def _inliers(self, placed: Poses, loops: list[Constraint] | None = None) -> list[Constraint]:
        """Return the edges that agree with some poses, and the loops, by default those that do."""
        edges = agreeing(self._map.edges(placed), placed)
        return _with_loops(edges, agreeing(self._map.loops(), placed) if loops is None else loops)

    def _note_unsettled(self, origins: set[int]) -> None:
        if origins != self._unsettled:
            self._map.store.set_note(_UNSETTLED, sorted(origins))
            self._unsettled = origins

    def _loops_at(self, keyframes: list[Keyframe], members: Members) -> list[Constraint]:
        ids = {each.id for each in keyframes}
        return among((c for c in self._map.loops() if c.source in ids or c.target in ids), members)


def _with_loops(edges: list[Constraint], loops: list[Constraint]) -> list[Constraint]:
    """An edge is the finer measurement, so a loop is left out where there is one."""
    covered = {each.ends for each in edges}
    return edges + [each for each in loops if each.ends not in covered]
