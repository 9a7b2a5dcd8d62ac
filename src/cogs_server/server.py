"""The server: messages in, map out."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import torch

from cogs_core.settings import Refinement, Settings
from cogs_core.stopwatch import Stopwatch
from cogs_core.wire.messages import FramesMessage, decode
from cogs_server.components import Component, anchors_of, read_components, read_scene, write_scene
from cogs_server.model import Keyframe
from cogs_server.placing import Placer
from cogs_server.refinement.fusion import centre_exposures, fuse
from cogs_server.refinement.job import Job
from cogs_server.refinement.views import Views
from cogs_server.result.export import export
from cogs_server.result.folder import PAGE
from cogs_server.result.gallery import Gallery
from cogs_server.result.page import write_page
from cogs_server.result.report import Report, problems_of
from cogs_server.store import Store
from cogs_server.surfaces import Surfaces


class Server:
    """`receive`, `merge`, `refine` and `commit` may follow each other in any order.

    `receive` may also be called from a thread of its own. Each call leaves the store whole.
    """

    def __init__(
        self, store: Store, settings: Settings, device: torch.device, clock: Stopwatch | None = None
    ) -> None:
        self._clock = clock or Stopwatch()
        self.bytes_received: Counter[str] = Counter()
        self._bytes_by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.has_news = False  # for `merge`
        self._store, self._settings, self._device = store, settings, device
        self._surfaces = Surfaces(store)
        self.placer = Placer(store, self._surfaces, settings, device)
        self._view = Views(store, self._surfaces, device)
        self._jobs: dict[int, Job] = {}  # by component
        self._gallery = Gallery()

    @property
    def steps_left(self) -> int:
        """Of refinement. A component's count starts over whenever its map gains a submap."""
        return sum(job.steps_left for job in list(self._jobs.values()))

    def receive(self, data: bytes) -> None:
        with self._clock("receive"):
            message = decode(data)
            self._store.add(message)
        robot, kind = message.segment.robot, str(message.__struct_config__.tag)
        self.bytes_received[robot] += len(data)
        self._bytes_by_kind[robot][kind] += len(data)
        if not isinstance(message, FramesMessage):
            self.has_news = True

    def merge(self) -> None:
        """Place the keyframes that have come, and fit the submaps that have come into the map."""
        self.place_keyframes()
        self.fuse_submaps()

    def place_keyframes(self) -> None:
        """Do the first half of `merge`, which is all that it takes to join robots."""
        self.has_news = False
        with self._clock("merge"):
            self.placer.place_new_keyframes()

    def fuse_submaps(self) -> None:
        """Do the second half of `merge`."""
        with self._clock("merge"):
            stale = {c.id for c in read_components(self._store) if not self._is_up_to_date(c)}
            if not stale:
                return
            self.commit()
            jobs = {}
            for component in read_components(self._store):
                if component.id in stale:
                    self._fuse(component)
                    jobs[component.id] = self._job(component, self._settings.refinement)
                else:
                    jobs[component.id] = self._jobs[component.id]
            self._jobs = jobs

    def plan_refinement(self, steps: int) -> None:
        """Start over, with this many steps for each component."""
        self.commit()
        settings = self._settings.refinement.overridden(steps=steps)
        self._jobs = {each.id: self._job(each, settings) for each in read_components(self._store)}

    def refine(self) -> bool:
        """Take one step of refinement, and tell whether there was one to take."""
        if self.steps_left == 0:
            return False
        with self._clock("refine"):
            max(self._jobs.values(), key=lambda job: job.steps_left).step()
        return True

    def commit(self) -> None:
        """Store what refinement has reached."""
        for job in self._jobs.values():
            job.commit()

    def export(self, folder: Path, amend: Callable[[Report], None] | None = None) -> Report:
        """Write all that is merged, and its reports. `amend` adds what only the caller knows."""
        self.commit()
        with self._clock("export"):
            parts = export(self._store, self._gallery, folder)
        keyframes, counts = self._store.keyframes(), self._store.frame_counts()
        report = Report(
            components=[part.robots for part in parts],
            segments=len({keyframe.segment for keyframe in keyframes.values()}),
            keyframes=len(keyframes),
            gaussians=parts[0].gaussians if parts else 0,
            frames={robot: taken for robot, taken, _ in counts},
            tracked={robot: tracked for robot, _, tracked in counts},
            bytes_sent=self.bytes_received.copy(),
            bytes_by_kind={
                robot: each.copy() for robot, each in self._bytes_by_kind.copy().items()
            },
            seconds=self._clock.seconds(),
            device=self._device.type,
            settings=self._settings.model_dump(),
            problems=problems_of([part.robots for part in parts], self._store.frame_states()),
        )
        if amend:
            amend(report)
        report.write(folder)
        comparisons = [each for part in parts for each in part.comparisons]
        write_page(folder / PAGE, report, [part.plan for part in parts], comparisons)
        return report

    def _job(self, component: Component, settings: Refinement) -> Job:
        return Job(self._store, component, self._view, settings, self._device)

    def _is_up_to_date(self, component: Component) -> bool:
        job, anchors = self._jobs.get(component.id), anchors_of(self._store, component)
        return job is not None and job.anchors == anchors and not self._unfused(component)

    def _unfused(self, component: Component) -> list[Keyframe]:
        fused_into, here = self._store.fused_into(), component.id
        return [each for each in component.keyframes if fused_into.get(each.id, here) != here]

    def _fuse(self, component: Component) -> None:
        if not (waiting := self._unfused(component)):
            return
        waiting.sort(key=lambda each: -each.lens.pinhole.fx)  # the first to show a surface keeps it
        scene, anchors = read_scene(self._store, component, self._device)
        spacing = self._settings.submaps.seed_spacing
        self._view.prepare(waiting)
        for keyframe, pose in zip(waiting, component.poses_of(waiting), strict=True):
            fuse(scene, self._store.block(keyframe), self._view(keyframe), pose, spacing)
        centre_exposures(scene)
        self._gallery.note_fusion(scene, anchors + waiting, len(waiting))
        with self._store.transaction():
            write_scene(self._store, component, scene, anchors + waiting)
