"""The four operations of an optimisation step: cull, render, loss and Adam step."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from cogs_core.arrays import Float32
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.adam import GaussianAdam
from cogs_core.optimisation.clusters import Clusters
from cogs_core.optimisation.loss import Loss, Shift
from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement
from cogs_core.transfer import upload


class ComputeBackEnd(ABC):
    """All tensors are on `device`, and no operation reads one back to the host.

    A table of Gaussians is [N, C] float32 and begins with the columns of `cogs_core.gaussians`.
    Any further columns are not drawn and get a zero gradient from `render`; `adam_step` moves all.
    """

    # Reading a result waits for the device, so callers gather this many steps' results first.
    steps_per_readback: ClassVar[int]

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def cull(
        self, clusters: Clusters, camera_from_anchors: Pose, camera: Camera, horizon: Float32 | None
    ) -> Tensor:
        """Return the rows [V] int64 of the clusters that are in the frustum and not occluded.

        It runs on the host, so that V is known without waiting for the device.
        """
        return upload(clusters.rows_in_view(camera_from_anchors, camera, horizon), self.device)

    def render(
        self,
        gaussians: Tensor,
        anchors: Tensor,
        world_from_anchors: Tensor,
        world_from_camera: Tensor,
        camera: Camera,
    ) -> Rendering:
        """Draw Gaussians, with gradients to their attributes and to both kinds of pose.

        Args:
            gaussians: [N, C], each in its anchor's frame.
            anchors: [N] int32, indices into `world_from_anchors`.
            world_from_anchors: [K, 4, 4].
            world_from_camera: [4, 4].
        """
        # Composed before rounding to float32, so that precision does not fall far from the origin.
        poses = (torch.linalg.inv_ex(world_from_camera).inverse @ world_from_anchors).float()
        return self._rasterise(gaussians, anchors, poses, camera)

    @abstractmethod
    def loss(
        self, image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
    ) -> Loss:
        """Return the rendering loss of `image` under `exposure` [6], and its gradients."""

    @abstractmethod
    def adam_step(
        self, adam: GaussianAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
    ) -> None:
        """Update `table[rows]` and `adam` in place, by `gradients` [V, C] at `rates` [C]."""

    @abstractmethod
    def _rasterise(
        self, gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
    ) -> Rendering: ...
