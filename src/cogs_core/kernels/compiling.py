"""How kernels are compiled: cached on disk, without the GIL, and with fast math that keeps NaN."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp", "afn"}, "error_model": "numpy"}
# Without reference counts, passing an array costs nothing.
_INLINE_OPTIONS = {"forceinline": True, "no_cfunc_wrapper": True, "_nrt": False, **_OPTIONS}


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's own raises from a kernel's first call if the disk is full."""

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            with suppress(OSError):
                self.flush()  # or the new index could point to an older version's code


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _OptionalCache(function)  # what `cache=True` does, with our class
    return cast(Function, dispatcher)


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_INLINE_OPTIONS)(function))


def jitable[Function: Callable[..., object]](function: Function) -> Function:
    """Let kernels inline a function that Python calls too, uncompiled. It may not allocate."""
    return cast(Function, register_jitable(**_INLINE_OPTIONS)(function))
