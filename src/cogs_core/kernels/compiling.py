"""How kernels are compiled: cached on disk, without the GIL, and with fast math that keeps NaN."""

from collections.abc import Callable
from typing import cast

import numba
from numba.extending import register_jitable

_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp", "afn"}, "error_model": "numpy"}
# Without reference counts, passing an array costs nothing.
_INLINE_OPTIONS = {"forceinline": True, "no_cfunc_wrapper": True, "_nrt": False, **_OPTIONS}


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_INLINE_OPTIONS)(function))


def jitable[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels inline a function that Python calls too, uncompiled. It may not allocate."""
    return cast(Function, register_jitable(**_INLINE_OPTIONS)(function))
