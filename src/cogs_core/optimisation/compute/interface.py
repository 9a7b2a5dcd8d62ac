"""The four operations of an optimisation step: cull, render, loss and Adam step."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from cogs_core.arrays import Float32
from cogs_core.gaussians import COLUMNS
from cogs_core.geometry.camera import Camera
from cogs_core.geometry.poses import Pose
from cogs_core.optimisation.adam import GaussianAdam, RowAdam
from cogs_core.optimisation.clusters import Clusters
from cogs_core.optimisation.loss import Loss, Shift
from cogs_core.optimisation.view import View
from cogs_core.rendering.outputs import Rendering
from cogs_core.settings import Refinement
from cogs_core.transfer import upload


class ComputeBackEnd(ABC):
    """All tensors are on `device`, and only `render` waits for it, to size its list of tiles.

    A table of Gaussians is [N, C] float32 and begins with the columns of `cogs_core.gaussians`.
    Any further columns are not drawn and get a zero gradient from `render`; `adam_step` moves all.
    """

    # Reading a result waits for the device, so callers gather this many steps' results first.
    steps_per_readback: ClassVar[int]

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def cull(
        self,
        clusters: Clusters,
        camera_from_anchors: Pose,
        camera: Camera,
        occlusion_depth: Float32 | None,
    ) -> Tensor:
        """Return the rows [V] int64 of the clusters that are in the frustum and not occluded.

        It runs on the host, so that V is known without waiting for the device.
        """
        return upload(
            clusters.rows_in_view(camera_from_anchors, camera, occlusion_depth), self.device
        )

    def render(
        self, gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
    ) -> Rendering:
        """Draw Gaussians, with gradients to their attributes and to the poses.

        Args:
            gaussians: [N, C], each in its anchor's frame.
            anchors: [N] int32, indices into `camera_from_anchors`.
            camera_from_anchors: [K, 4, 4]. Relative poses keep their precision in float32,
                however far from the origin the camera is.
        """
        _check_columns(COLUMNS, gaussians)
        return self._render(gaussians, anchors, camera_from_anchors.float(), camera)

    @abstractmethod
    def loss(
        self, image: Rendering, exposure: Tensor, view: View, settings: Refinement, shift: Shift
    ) -> Loss:
        """Return the rendering loss of `image` under `exposure` [6], and its gradients."""

    def adam_step(
        self, adam: RowAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
    ) -> None:
        """Do `adam.step`: update `table[rows]` in place, by `gradients` [V, C] at `rates` [C]."""
        _check_columns(0, table, gradients, rates, adam.first)
        if isinstance(adam, GaussianAdam):
            _check_columns(COLUMNS, table, adam.lower, adam.upper)
        self._adam_step(adam, table, rows, gradients, rates)

    @abstractmethod
    def _render(
        self, gaussians: Tensor, anchors: Tensor, camera_from_anchors: Tensor, camera: Camera
    ) -> Rendering: ...

    @abstractmethod
    def _adam_step(
        self, adam: RowAdam, table: Tensor, rows: Tensor, gradients: Tensor, rates: Tensor
    ) -> None: ...


def _check_columns(least: int, *tensors: Tensor) -> None:
    """The kernels check no bounds, so a wrong width would corrupt memory silently."""
    widths = {tensor.shape[-1] for tensor in tensors}
    if len(widths) > 1 or min(widths) < least:
        raise ValueError(f"Expected one width of at least {least} columns, got {sorted(widths)}.")
