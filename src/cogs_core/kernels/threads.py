"""The kernels' thread pool, and the one place where every library's pool is sized."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import torch
from threadpoolctl import threadpool_limits

from cogs_core.kernels.compiling import inline

# With more threads, dispatching a millisecond of work costs more than it saves.
MAX_WORKERS = 16
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_pool = ThreadPoolExecutor(MAX_WORKERS, "cogs-kernel")
_workers = min(CORES, MAX_WORKERS)


def use_threads(count: int | None = None) -> None:
    """Give the kernels `count` threads, by default one a core, and other libraries one each.

    The pools of torch, BLAS and OpenCV spin while they wait, which starves the kernels.
    """
    global _workers
    _workers = min(count or CORES, MAX_WORKERS)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    threadpool_limits(1, user_api="blas")


def worker_count() -> int:
    return _workers


def in_parallel[Result](function: Callable[..., Result], *arguments: Any) -> list[Result]:
    """Run `function(worker, workers, *arguments)` once for each worker, and wait for all."""
    others = [_pool.submit(function, i, _workers, *arguments) for i in range(1, _workers)]
    return [function(0, _workers, *arguments), *(other.result() for other in others)]


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply a function that spends its time outside the GIL."""
    # A new thread does not inherit torch's thread count.
    with ThreadPoolExecutor(_workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return list(pool.map(function, items))


@inline
def share(worker: int, workers: int, count: int) -> tuple[int, int]:
    """Return the start and end of one worker's part of `count` items."""
    return count * worker // workers, count * (worker + 1) // workers
