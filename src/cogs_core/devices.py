"""Choosing the device that a process computes on, and falling back to the CPU."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import torch

from cogs_core.errors import InputError
from cogs_core.kernels.memory import keep_freed_memory
from cogs_core.kernels.threads import use_threads, worker_count
from cogs_core.optimisation.compute import back_end_for
from cogs_core.optimisation.compute.self_check import check_back_end
from cogs_core.rendering.toolchain import first_error, missing_tool
from cogs_core.settings import Device

log = logging.getLogger(__name__)

CPU = torch.device("cpu")
OUT_OF_MEMORY = (
    "The GPU ran out of memory, so the CPU has taken over. Free the GPU, or use a larger one."
)


def set_up_device(wanted: Device, threads: int | None = None) -> torch.device:
    """Size this process's thread pools, return the device to render on, and log the choice."""
    use_threads(threads)
    keep_freed_memory()
    obstacle = "as asked" if wanted == "cpu" else cuda_obstacle()
    if obstacle is None:
        log.info("Device: CUDA, %s", torch.cuda.get_device_name())
        return torch.device("cuda")
    if wanted == "cuda":
        raise InputError(f"Cannot use CUDA: {obstacle}. To do without it, pass --device cpu.")
    log.info("Device: CPU, %d threads (%s)", worker_count(), obstacle)
    return CPU


def cuda_obstacle() -> str | None:
    if not torch.cuda.is_available():
        return "torch sees no GPU"
    try:
        _try_gpu()
    except Exception as error:  # a missing package or compiler, a failed build, an old driver
        if is_gpu_full(error):
            return "the GPU's memory is full. Stop the programs that `nvidia-smi` lists"
        return missing_tool() or f"a test step failed with '{first_error(str(error))}'"
    return None


def _try_gpu() -> None:
    with redirect_stdout(sys.stderr):  # gsplat prints as it compiles
        check_back_end(back_end_for(torch.device("cuda")))


def is_gpu_full(error: Exception) -> bool:
    """Only torch's allocator raises a dedicated type; CUDA and cuBLAS raise a RuntimeError."""
    by_message = "CUDA error: out of memory" in str(error) or "ALLOC_FAILED" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or by_message


class CpuFallback:
    """Moves its owner to the CPU permanently when the GPU runs out of memory."""

    def __init__(self, move_to_cpu: Callable[[], None], enabled: bool = True) -> None:
        """`move_to_cpu` must discard what is on the GPU: a failed call may have half changed it."""
        self._move_to_cpu, self._enabled = move_to_cpu, enabled

    def run[Result](self, work: Callable[[], Result]) -> Result:
        """Call `work`. If the GPU runs out of memory, move to the CPU and call it again."""
        try:
            return work()
        except RuntimeError as error:
            if not (self._enabled and is_gpu_full(error)):
                raise
        # Outside the handler, because the traceback keeps the failed call's tensors alive.
        log.error(OUT_OF_MEMORY)
        self._enabled = False
        self._move_to_cpu()
        return work()
