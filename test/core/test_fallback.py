import weakref
from unittest.mock import Mock

import pytest
import torch

from cogs_core.devices import CpuFallback


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_work_is_repeated_on_the_cpu_but_only_once(error):
    move, work = Mock(), Mock(side_effect=[error, "done", error])
    fallback = CpuFallback(move)
    assert fallback.run(work) == "done"
    with pytest.raises(type(error)):
        fallback.run(work)
    move.assert_called_once()


@pytest.mark.parametrize(
    ("error", "enabled"), [(RuntimeError("a bug"), True), (torch.OutOfMemoryError(), False)]
)
def test_other_errors_and_a_disabled_fallback_raise(error, enabled):
    move = Mock()
    with pytest.raises(type(error)):
        CpuFallback(move, enabled).run(Mock(side_effect=error))
    move.assert_not_called()


def test_the_failed_calls_tensors_are_freed_before_the_repeat():
    tensors = []

    def work():
        if tensors:
            return tensors[0]()
        tensor = torch.zeros(1)
        tensors.append(weakref.ref(tensor))
        raise torch.OutOfMemoryError

    assert CpuFallback(Mock()).run(work) is None
