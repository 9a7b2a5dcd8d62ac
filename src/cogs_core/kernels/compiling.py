"""How kernels are compiled: cached on disk, free of the GIL, and with NaN still meaning NaN."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp", "afn"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate."""
    # Without reference counts, passing an array costs nothing.
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(forceinline=True, **options, **_OPTIONS)(function))
