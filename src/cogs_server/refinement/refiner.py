"""The paper's joint refinement, and its ablations, as one loop."""

from collections.abc import Callable
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from cogs_core.arrays import Float64, Mask
from cogs_core.gaussians import Gaussians, transform_gaussians
from cogs_core.geometry import poses
from cogs_core.optimisation.optimiser import Gradient, Optimiser
from cogs_core.optimisation.scene import Scene
from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement
from cogs_server.refinement.densification import densify, unfaded, visibility_votes
from cogs_server.refinement.pose_optimiser import PoseOptimiser
from cogs_server.refinement.process_group import SINGLE_PROCESS, ProcessGroup
from cogs_server.refinement.schedule import Schedule

# The progress, from 0 to 1, at which each operation runs.
_DENSIFY_AT = 0.1, 0.25, 0.4
_FLOATERS_AT = 0.0, 0.5
_PRUNE_AT = 0.0, 0.05, 0.2, 0.5, 0.7  # also recomputes the clusters' bounding spheres
_ROUNDS_TO_DENSIFY = 3  # rounds that must remain, to seed new Gaussians and optimise them
_GROWTH = 0.005  # Gaussians that one densification adds for each pixel of a keyframe
_MAX_DENSITY = 0.04  # Gaussians for each pixel of all keyframes, above which it adds none


class Refiner:
    """Minimises all keyframes' rendering loss over a scene's Gaussians, exposures and poses.

    In a process group, each worker finds the gradient of one of its views, and all apply them all.
    """

    def __init__(
        self,
        scene: Scene,
        view_of: Callable[[int], View],
        cameras: PoseOptimiser,
        schedule: Schedule,
        settings: Refinement,
        group: ProcessGroup = SINGLE_PROCESS,
        optimiser: Optimiser | None = None,
        page_window: Callable[[Float64], Mask] = lambda progress: np.ones(len(progress), bool),
    ) -> None:
        """Before a round, `page_window` takes the progress and returns who may be viewed."""
        self._scene, self._view_of, self._cameras = scene, view_of, cameras
        self._schedule, self._mode, self._group = schedule, settings.mode, group
        self._rng = np.random.default_rng([len(scene.exposures), group.rank])
        self._optimiser = optimiser or Optimiser(scene, settings, self._rng)
        self._page_window = page_window
        self._batches: list[tuple[int | None, ...]] = []  # each worker's keyframe, for each step
        self._losses: list[Tensor] = []  # of this round
        self._added: dict[int, Gaussians] | None = None  # gathered over one round
        self._is_repeat = False

    def step(self) -> None:
        if not self._batches:
            self._begin_round()
        batch, rate_scale = self._batches.pop(), self._round.rate_scale(len(self._losses))
        gathered = map(self._group.gather, self._gradient(batch[self._group.rank]))
        for keyframe, *parts in zip(batch, *gathered, strict=True):
            if keyframe is not None:
                self._descend(keyframe, Gradient(*parts), rate_scale)
        if not self._batches:
            self._end_round()

    def snapshot(self) -> Scene:
        """Return the map as it stands, with its anchors at the refined poses."""
        if self._mode != "world":
            return self._scene
        scene = self._scene.subset(unfaded(self._scene.gaussians))
        scene.move_anchors(self._cameras.world_from_cameras)
        return scene

    def _gradient(self, assigned: int | None) -> Gradient:
        keyframe = assigned or 0  # an idle worker must still take part in the gather
        view, pose = self._view_of(keyframe), self._cameras.world_from_cameras[keyframe]
        gradient, image = self._optimiser.gradient(keyframe, view, pose)
        if self._added is not None and assigned is not None:
            self._added[keyframe] = self._densify(keyframe, view, image)
        return gradient

    def _descend(self, keyframe: int, gradient: Gradient, rate_scale: float) -> None:
        self._optimiser.descend(keyframe, gradient, rate_scale)
        self._schedule.note_visit(keyframe)
        self._losses.append(gradient.loss)
        if self._mode == "map-only":
            return
        fixed_anchors = None if self._mode == "pd" else self._scene.world_from_anchors
        self._cameras.add_gradient(
            keyframe, gradient.d_poses, fixed_anchors, rate_scale, self._round.members
        )
        if self._mode == "pd":
            self._scene.world_from_anchors = self._cameras.world_from_cameras

    def _begin_round(self) -> None:
        self._window = self._page_window(self._schedule.progress)
        self._round, self._losses = self._schedule.next_round(self._window), []
        self._batches = list(zip_longest(*self._group.shard(self._round.order)))
        if self._is_repeat:
            return
        if self._round.passes(_FLOATERS_AT):
            self._drop_floaters()
        if self._round.passes(_PRUNE_AT):
            self._prune({})
        has_time = self._round.start + _ROUNDS_TO_DENSIFY * self._round.stride <= 1
        self._added = {} if has_time and self._round.passes(_DENSIFY_AT) else None

    def _end_round(self) -> None:
        if self._added is not None:
            found = {k: v for each in self._group.share(self._added) for k, v in each.items()}
            self._prune(dict(sorted(found.items())))
            self._added = None
        loss = torch.cat(self._losses).mean().item()
        self._is_repeat = self._schedule.note_end(self._round, loss)

    def _prune(self, added: dict[int, Gaussians]) -> None:
        # Rank 0 chooses the rows, so that no difference in rounding sets the workers' apart.
        self._optimiser.prune_and_add(self._group.gather(unfaded(self._scene.gaussians))[0], added)

    def _drop_floaters(self) -> None:
        """Drop the round's Gaussians that more of its keyframes see through than observe."""
        scene, members = self._scene, self._round.members
        own = self._group.shard(np.flatnonzero(members).tolist())[self._group.rank]
        own_votes = visibility_votes(scene, own, self._view_of)
        votes = torch.stack(self._group.gather(own_votes)).sum(dim=0)
        in_round = torch.from_numpy(members).to(scene.device)[scene.anchors]
        scene.drop(((votes < 0) & in_round).nonzero()[:, 0])

    def _resident_blocks(self) -> int:
        return len(self._scene.exposures) if self._window.all() else self._scene.count_blocks()

    def _densify(self, keyframe: int, view: View, image: Rendering) -> Gaussians:
        scene, pixels = self._scene, view.depth.numel()
        is_dense = len(scene.gaussians) > _MAX_DENSITY * pixels * self._resident_blocks()
        count = 0 if is_dense else int(_GROWTH * pixels)
        added = densify(image, view, scene.exposures[keyframe], count, self._rng)
        pose = self._cameras.world_from_cameras[keyframe]
        return transform_gaussians(poses.invert(scene.world_from_anchors[keyframe]) @ pose, added)
