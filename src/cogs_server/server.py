"""The server: messages in, map out."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import torch

from cogs_core.devices import CPU, OUT_OF_MEMORY, CpuFallback
from cogs_core.errors import InputError
from cogs_core.settings import Settings
from cogs_core.stopwatch import Stopwatch
from cogs_core.wire.checks import check_message
from cogs_core.wire.messages import FramesMessage, RefutationMessage, decode
from cogs_server.export.gallery import Gallery
from cogs_server.export.report import Report
from cogs_server.export.result import export
from cogs_server.fusion.containment import fuse_contained
from cogs_server.fusion.submaps import fuse_submap
from cogs_server.fusion.views import Views
from cogs_server.map.components import Component
from cogs_server.map.pyramids import PyramidCache
from cogs_server.map.records import Keyframe, by_submap, present_sessions
from cogs_server.map.resident import Changes, Map
from cogs_server.map.store import Store
from cogs_server.map.working_set import BUDGET
from cogs_server.pose_graph.back_end import BackEnd
from cogs_server.pose_graph.solver import GraphSolver
from cogs_server.refinement.job import Job
from cogs_server.refinement.process_group import SINGLE_PROCESS, ProcessGroup

log = logging.getLogger(__name__)

_WARM_RESTART = 0.4  # the progress from which a finished map is refined further
_LIVE_EXPOSURE_TOLERANCE, _EXPOSURE_TOLERANCE = 0.05, 0.01  # of the mean log gain and offset


class Server:
    """`receive`, `merge`, `refine` and `commit` may follow each other in any order.

    `receive` may also be called from a thread of its own. Each call leaves the store whole, and a
    new server on the same store carries on from there.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        device: torch.device,
        clock: Stopwatch | None = None,
        group: ProcessGroup = SINGLE_PROCESS,
        solver: GraphSolver | None = None,
    ) -> None:
        self.map, self._solver = Map(store), solver or GraphSolver()
        self._store, self._settings, self._group = store, settings, group
        self._clock, self._pyramids, self._gallery = (
            clock or Stopwatch(),
            PyramidCache(store),
            Gallery(),
        )
        self.bytes_received = Counter({r: each.total() for r, each in store.traffic().items()})
        self.has_news = True  # for `merge`
        self.live_sessions: Collection[str] = ()  # of the agents that are known to be running
        self._jobs: dict[int, Job] = {}  # by component
        self._faults: list[str] = []
        self._fallback = CpuFallback(self._move_to_cpu, enabled=group.size == 1)
        self._refutations = _describe_refutations(store)
        self._use_device(device)

    @property
    def steps_left(self) -> int:
        """Of refinement. They grow whenever a map gains a submap."""
        return sum(job.steps_left for job in list(self._jobs.values()))

    def problems(self) -> list[str]:
        robots = sorted({each.robot for each in list(self.back_end.set_aside.values())})
        return (
            self._faults
            + self._store.repairs
            + self.back_end.scales.problems()
            + self._refutations
            + [
                f"{robot}: some keyframes could not be placed, and are left out. The log says why."
                for robot in robots
            ]
        )

    def receive(self, data: bytes, sender: str | None = None) -> None:
        """Store a message durably, or raise. A `sender` may speak for its own robot only."""
        with self._clock("receive"):
            message = decode(data)
            robot = message.segment.robot
            if sender not in (None, robot):
                raise InputError("A message names another robot than its sender. Check the sender.")
            check_message(message)
            if self._store.add(message, data):
                self.bytes_received[robot] += len(data)
                if isinstance(message, RefutationMessage):
                    self._refutations = _describe_refutations(self._store)
                if not isinstance(message, FramesMessage):
                    self.has_news = True

    def merge(self, final: bool = False) -> None:
        """Place the keyframes that have come, and fit the submaps that have come into the map.

        If it is `final`, keyframes are mapped without waiting for their submaps.
        """
        self.place_keyframes()
        self.fuse_submaps(final)

    def place_keyframes(self) -> None:
        """Do the first half of `merge`, which is all that it takes to join robots."""
        self.has_news = False
        self._run("merge", lambda: self.back_end.place_new_keyframes())
        while self.back_end.split:
            self._drop_job(self.back_end.split.pop())

    def fuse_submaps(self, final: bool = False) -> None:
        """Do the second half of `merge`."""
        self._run("merge", lambda: self._fuse_and_plan(final))

    def refine_further(self, steps: int | None = None) -> None:
        """Plan to refine the whole map again, by default for as long as the settings say."""
        self.commit()
        progress = {key: min(share, _WARM_RESTART) for key, share in self.map.progress.items()}
        self.map.apply(Changes(progress=progress))
        self.plan(steps)

    def plan(self, steps: int | None = None) -> None:
        """Plan the refinement that the store lacks, in `steps` for each component if given."""
        self._pyramids.know(self._store.keyframes())
        self._jobs = {each.id: self._job(each, steps) for each in self.map.components()}

    def refine(self) -> bool:
        """Take one step of refinement, and tell whether there was one to take."""
        if self.steps_left == 0:
            return False
        self._run("refine", self._step)
        return True

    def commit(self) -> None:
        """Store what refinement has reached."""
        self._run("refine", self._commit)

    def release_memory(self) -> None:
        """Free what only merging needs."""
        if self.steps_left:
            self._view.prepare([k for job in self._jobs.values() for k in job.working.anchors])
        self._pyramids.release()

    def export(self, folder: Path) -> Report:
        """Write all that is merged, and its reports."""
        self.commit()
        for job in self._jobs.values():
            job.working.centre_exposures(_EXPOSURE_TOLERANCE)
        given = self._settings, self._device, self._clock, self.problems()
        return export(self._store, self._gallery, folder, *given)

    def _use_device(self, device: torch.device) -> None:
        self.back_end = BackEnd(self.map, self._pyramids, self._settings, device, self._solver)
        self._device, self._view = device, Views(self._store, self._pyramids, device)
        self._jobs, self.has_news = {}, True

    def _run(self, stage: str, work: Callable[[], object]) -> None:
        with self._clock(stage):
            self._fallback.run(work)

    def _move_to_cpu(self) -> None:
        """Go on from the last commit."""
        self._faults.append(OUT_OF_MEMORY)
        self._use_device(CPU)
        self.plan()

    def _step(self) -> None:
        if self.steps_left:  # the plan is made again after a move to the CPU
            max(self._jobs.values(), key=lambda job: job.steps_left).step()

    def _commit(self) -> None:
        for job in self._jobs.values():
            job.commit()

    def _job(self, component: Component, steps: int | None = None) -> Job:
        settings = self._settings.refinement
        return Job(self.map, component, self._view, settings, self._device, self._group, steps)

    def _fuse_and_plan(self, final: bool) -> None:
        if final:
            self.back_end.settle()
        self._add_missing_submaps(final)
        fused_into, components = self._store.fused_into(), self.map.components()
        for absorbed in self._jobs.keys() - {each.id for each in components}:
            self._jobs[absorbed].commit()
            self._drop_job(absorbed)
        for component in components:
            arrived = (each for each in component.keyframes if each.id in fused_into)
            waiting = by_submap(each for each in arrived if fused_into[each.id] != component.id)
            # The first to show a surface keeps it, so the sharper camera goes first.
            for submap in sorted(waiting, key=lambda each: -each[0].lens.pinhole.fx):
                fuse_contained(self._store, submap, partial(self._fuse, component))
            if component.id not in self._jobs:
                self._jobs = self._jobs | {component.id: self._job(component)}
            if waiting:
                self._jobs[component.id].working.centre_exposures(_LIVE_EXPOSURE_TOLERANCE)
                self._release_idle_jobs(component.id)

    def _add_missing_submaps(self, final: bool) -> None:
        """Give an empty submap to keyframes whose own will not come. Fusing then seeds them."""
        keyframes, arrived = self._store.keyframes().values(), self._store.fused_into()
        awaited = () if final else present_sessions(keyframes, self.live_sessions)
        if missing := [
            each for each in keyframes if each.id not in arrived and each.session not in awaited
        ]:
            with self._store.transaction():
                self._store.add_empty_blocks(missing)

    def _fuse(self, component: Component, submap: list[Keyframe]) -> None:
        if job := self._jobs.get(component.id):
            job.commit()
        self._drop_job(component.id)  # until fusion has succeeded, since it changes the scene
        job = job if job and job.can_grow else self._job(component)
        spacing = self._settings.submaps.seed_spacing
        fuse_submap(self.map, job.working, submap, self._view, spacing)
        job.plan()
        self._jobs = self._jobs | {component.id: job}
        self._gallery.note_fusion(job.working.scene, job.working.anchors, len(submap))

    def _release_idle_jobs(self, active: int) -> None:
        """Page out the other components that are finished, if memory is short."""
        if sum(len(job.working.scene.gaussians) for job in self._jobs.values()) > BUDGET:
            for each in self.map.components():
                if each.id != active and (job := self._jobs.get(each.id)) and not job.steps_left:
                    job.commit()
                    self._jobs = self._jobs | {each.id: self._job(each)}

    def _drop_job(self, component: int) -> None:
        """The jobs are replaced and never changed, since another thread reads `steps_left`."""
        self._jobs = {key: job for key, job in self._jobs.items() if key != component}


def _describe_refutations(store: Store) -> list[str]:
    return [
        f"{robot}: what it mapped with a wrong calibration is kept apart. {reason}"
        for robot, reason in dict(store.refutations().values()).items()
    ]
