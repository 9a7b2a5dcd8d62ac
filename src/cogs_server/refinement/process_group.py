"""The workers that `torchrun` starts, or just one. Each holds the map and renders one shard."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

import torch
from torch import Tensor, distributed

from cogs_core.errors import InputError

_TIMEOUT = timedelta(hours=12)  # the others wait while rank 0 merges and exports


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """Only rank 0 writes."""
        return self.rank == 0

    def shard(self, keyframes: Sequence[int]) -> list[list[int]]:
        """Split keyframes among the workers. A keyframe always goes to the same one."""
        return [[k for k in keyframes if k % self.size == rank] for rank in range(self.size)]

    def gather(self, tensor: Tensor) -> list[Tensor]:
        """Return every worker's tensor. They may differ in length."""
        if self.size == 1:
            return [tensor]
        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(tensor)
        distributed.all_reduce(lengths)
        found = [tensor.new_empty(length, *tensor.shape[1:]) for length in lengths.tolist()]
        found[self.rank] = tensor.contiguous()
        for work in [distributed.broadcast(x, i, async_op=True) for i, x in enumerate(found)]:
            cast(distributed.Work, work).wait()
        return found

    def share[Item](self, item: Item) -> list[Item]:
        """Return every worker's item, once all have come this far."""
        if self.size == 1:
            return [item]
        items: list[Any] = [None] * self.size
        distributed.all_gather_object(items, item)
        return items


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    """Join the other workers, and take this one's GPU, if `torchrun` started this process."""
    if "LOCAL_RANK" not in os.environ:
        yield SINGLE_PROCESS
        return
    backend = "gloo"
    if gpus := torch.cuda.device_count():
        if int(os.environ["LOCAL_WORLD_SIZE"]) > gpus:
            raise InputError(f"Each worker needs a GPU of its own. Start {gpus} at most.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_TIMEOUT)
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
