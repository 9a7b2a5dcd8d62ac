"""Handing arrays to a device."""

import torch
from torch import Tensor

from cogs_core.arrays import Array


def upload(array: Array, device: torch.device) -> Tensor:
    """Queue the copy, without waiting for the device's earlier work. The CPU shares the array."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
