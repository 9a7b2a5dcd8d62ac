"""Anchored Gaussians on a device, with their keyframes' poses and exposures."""

import math
from copy import copy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from cogs_core.arrays import Float32
from cogs_core.gaussians import COLUMNS, LOGIT_OPACITY, Gaussians, no_gaussians, transform_gaussians
from cogs_core.geometry import poses
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.clusters import Clusters, in_spatial_order
from cogs_core.optimisation.compute import back_end_for
from cogs_core.optimisation.exposure import EXPOSURE_SIZE
from cogs_core.rendering.conventions import MIN_ALPHA
from cogs_core.rendering.outputs import Rendering
from cogs_core.transfer import upload

_TRANSPARENT = math.log(MIN_ALPHA)  # logit of opacity; a fainter Gaussian is never rendered


class Scene:
    """Keyframes are numbered from 0 as they are added; each is the anchor of that number.

    Adding, dropping and drawing cost only the Gaussians concerned, plus one test for each cluster.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.back_end = device, back_end_for(device)
        self.gaussians = torch.empty(0, COLUMNS, device=device)
        self.anchors = torch.empty(0, dtype=torch.int32, device=device)  # [N]
        self.exposures = torch.empty(0, EXPOSURE_SIZE, device=device)
        self.world_from_anchors: Pose = np.empty((0, 4, 4))
        self._storage = self.gaussians, self.anchors  # the two tables, with spare capacity
        self._clusters = Clusters.none()

    def add_keyframes(self, world_from_cameras: Pose, exposures: Tensor) -> None:
        self.world_from_anchors = np.concatenate([self.world_from_anchors, world_from_cameras])
        self.exposures = torch.cat([self.exposures, exposures.to(self.exposures)])

    def add_gaussians(self, by_anchor: dict[int, Gaussians]) -> None:
        blocks = {
            key: in_spatial_order(_without_transparent(block)) for key, block in by_anchor.items()
        }
        self._clusters, end = self._clusters.extended(blocks), len(self.gaussians)
        if (size := int(self._clusters.starts[-1])) > len(self._storage[0]):
            capacity = size + end // 2
            self._storage = (
                self.gaussians.new_empty(capacity, COLUMNS),
                self.anchors.new_empty(capacity),
            )
            self._storage[0][:end], self._storage[1][:end] = self.gaussians, self.anchors
        self.gaussians, self.anchors = (table[:size] for table in self._storage)
        for anchor, block in blocks.items():
            rows = slice(end, end := end + len(block))
            self.gaussians[rows], self.anchors[rows] = torch.from_numpy(block), anchor

    def drop(self, rows: Tensor) -> None:
        """Make Gaussians transparent. Their rows remain until `keep` removes them."""
        self.gaussians[rows, LOGIT_OPACITY] = 2 * _TRANSPARENT

    def keep(self, rows: Tensor) -> None:
        """Keep only some rows, given in ascending order, and recompute the bounding spheres."""
        self.gaussians, self.anchors = self._storage = self.gaussians[rows], self.anchors[rows]
        self._clusters = self._clusters.subset(rows.cpu().numpy(), self.gaussians.cpu().numpy())

    def subset(self, rows: Tensor) -> "Scene":
        """Return a copy with only some of the Gaussians."""
        scene = copy(self)
        scene.exposures = self.exposures.clone()
        scene.keep(rows)
        return scene

    def move_anchors(self, world_from_anchors: Pose) -> None:
        """Give the keyframes new poses, and leave their Gaussians where they are in the world."""
        if world_from_anchors is self.world_from_anchors:
            return
        moves = zip(
            poses.invert(world_from_anchors) @ self.world_from_anchors,
            self.by_anchor(),
            strict=True,
        )
        blocks = {anchor: transform_gaussians(*move) for anchor, move in enumerate(moves)}
        self.keep(self.anchors[:0])
        self.add_gaussians(blocks)
        self.world_from_anchors = world_from_anchors

    def by_anchor(self) -> list[Gaussians]:
        """Return each keyframe's Gaussians."""
        table, starts = self.gaussians.cpu().numpy(), self._clusters.starts
        blocks = [[no_gaussians()] for _ in self.world_from_anchors]
        firsts = np.flatnonzero(np.diff(self._clusters.anchors, prepend=-1))
        for first, end in pairwise([*firsts, len(starts) - 1]):
            blocks[self._clusters.anchors[first]].append(table[starts[first] : starts[end]])
        return [_without_transparent(np.concatenate(parts)) for parts in blocks]

    def count_blocks(self) -> int:
        """Return how many keyframes have Gaussians here."""
        return len(np.unique(self._clusters.anchors))

    def in_world(self) -> Gaussians:
        blocks = zip(self.world_from_anchors, self.by_anchor(), strict=True)
        return np.concatenate([no_gaussians(), *(transform_gaussians(*each) for each in blocks)])

    def visible(
        self, world_from_camera: Pose, camera: Camera, occlusion_depth: Float32 | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        """Return the rows that may show, and their Gaussians, anchors and `camera_from_anchors`."""
        relative = poses.invert(world_from_camera) @ self.world_from_anchors
        rows = self.back_end.cull(self._clusters, relative, camera, occlusion_depth)
        gaussians, anchors = (x.index_select(0, rows) for x in (self.gaussians, self.anchors))
        return rows, (gaussians, anchors, upload(relative.astype(np.float32), self.device))

    def draw(
        self, world_from_camera: Pose, camera: Camera, occlusion_depth: Float32 | None = None
    ) -> Rendering:
        """Render without gradients and without exposure."""
        return self.back_end.render(
            *self.visible(world_from_camera, camera, occlusion_depth)[1], camera
        )


def _without_transparent(block: Gaussians) -> Gaussians:
    kept = block[:, LOGIT_OPACITY] > _TRANSPARENT
    return block if kept.all() else block[kept]
