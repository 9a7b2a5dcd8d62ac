"""The compute back ends: everything in an optimisation step that depends on the device."""

import torch

from cogs_core.optimisation.compute.cpu import CpuBackEnd
from cogs_core.optimisation.compute.cuda import CudaBackEnd
from cogs_core.optimisation.compute.interface import ComputeBackEnd


def back_end_for(device: torch.device) -> ComputeBackEnd:
    return CpuBackEnd(device) if device.type == "cpu" else CudaBackEnd(device)
