"""Anchored Gaussians on a device, with their keyframes' poses and exposures."""

import numpy as np
import torch
from torch import Tensor

from cogs_core import poses
from cogs_core.camera import Camera
from cogs_core.gaussians import COLUMNS, Gaussians, no_gaussians, transform_gaussians
from cogs_core.mapping.exposure import EXPOSURE_SIZE
from cogs_core.poses import Pose
from cogs_core.rendering import in_view, render


class Scene:
    """Keyframes are numbered from 0 as they are added; each is the anchor of that number."""

    def __init__(self, device: torch.device) -> None:
        self.gaussians = torch.empty(0, COLUMNS, device=device)
        self.anchors = torch.empty(0, dtype=torch.int32, device=device)  # [N]
        self.exposures = torch.empty(0, EXPOSURE_SIZE, device=device)
        self.world_from_anchors: Pose = np.empty((0, 4, 4))

    def add_keyframes(self, world_from_cameras: Pose, exposures: Tensor) -> None:
        self.world_from_anchors = np.concatenate([self.world_from_anchors, world_from_cameras])
        self.exposures = torch.cat([self.exposures, exposures.to(self.exposures)])

    def add_gaussians(self, by_anchor: dict[int, Gaussians]) -> None:
        blocks = [torch.from_numpy(block).to(self.gaussians) for block in by_anchor.values()]
        anchors = np.repeat(list(by_anchor), [len(block) for block in blocks])
        self.gaussians = torch.cat([self.gaussians, *blocks])
        self.anchors = torch.cat([self.anchors, self.anchors.new_tensor(anchors)])

    def keep(self, rows: Tensor) -> None:
        self.gaussians, self.anchors = self.gaussians[rows], self.anchors[rows]

    def drop(self, rows: Tensor) -> None:
        if len(rows):
            self.keep(torch.ones_like(self.anchors, dtype=torch.bool).index_fill_(0, rows, False))

    def subset(self, rows: Tensor) -> "Scene":
        """Return a copy with only some of the Gaussians."""
        scene = Scene(self.gaussians.device)
        scene.add_keyframes(self.world_from_anchors, self.exposures)
        scene.gaussians, scene.anchors = self.gaussians[rows], self.anchors[rows]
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
        counts = torch.bincount(self.anchors, minlength=len(self.exposures)).tolist()
        ordered = self.gaussians[self.anchors.argsort(stable=True)].cpu().numpy()
        return np.split(ordered, np.cumsum(counts, dtype=int))[:-1]

    def in_world(self) -> Gaussians:
        blocks = zip(self.world_from_anchors, self.by_anchor(), strict=True)
        return np.concatenate([no_gaussians(), *(transform_gaussians(*each) for each in blocks)])

    def visible(self, world_from_camera: Pose, camera: Camera) -> tuple[Tensor, list[Tensor]]:
        """Return the rows in view, and the tensors with which `render` draws them."""
        anchor_poses = torch.tensor(self.world_from_anchors, device=self.gaussians.device)
        pose = anchor_poses.new_tensor(world_from_camera)
        rows = in_view(self.gaussians, self.anchors, anchor_poses, pose, camera)
        gaussians, anchors = (x.index_select(0, rows) for x in (self.gaussians, self.anchors))
        return rows, [gaussians, anchors, anchor_poses, pose]

    def draw(self, world_from_camera: Pose, camera: Camera) -> Tensor:
        """Render [5, H, W] without gradients and without exposure."""
        gaussians, anchors, anchor_poses, pose = self.visible(world_from_camera, camera)[1]
        return render(gaussians, anchors, anchor_poses, pose, camera)
