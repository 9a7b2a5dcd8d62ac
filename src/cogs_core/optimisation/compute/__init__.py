"""The compute back ends: everything in an optimisation step that depends on the device."""

import torch

from cogs_core.optimisation.compute.cpu import CpuBackEnd
from cogs_core.optimisation.compute.interface import ComputeBackEnd


def back_end_for(device: torch.device) -> ComputeBackEnd:
    if device.type == "cpu":
        return CpuBackEnd(device)
    from cogs_core.optimisation.compute.cuda import CudaBackEnd  # needs the `cuda` extra

    return CudaBackEnd(device)
