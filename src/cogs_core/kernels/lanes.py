"""Eight float32 values that kernels compute on at once.

Auto-vectorisation needs long, regular loops, and a splat covers a few dozen pixels. `Lanes` is
LLVM's vector type as a Numba type instead: it becomes AVX2, AVX-512 or NEON, whichever is there.
It takes + - * / and comparisons, with itself or with numbers, and exists only inside kernels.
Arrays given to these functions must be C-contiguous; offsets count elements and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from cogs_core.kernels.compiling import inline

LOG2_E = math.log2(math.e)
WIDTH = 8
Lanes = Any  # for annotations; also stands for the masks that comparisons give

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INT, WIDTH)
_HALF = ir.VectorType(ir.FloatType(), WIDTH // 2)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_LANES, _MASK = _VectorType("Lanes"), _VectorType("LaneMask")


@register_model(_VectorType)  # type: ignore[untyped-decorator]
def _model(manager: Any, numba_type: Any) -> Any:
    llvm_type = _FLOATS if numba_type == _LANES else ir.VectorType(ir.IntType(1), WIDTH)
    return models.PrimitiveModel(manager, numba_type, llvm_type)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(_FLOATS, None)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(index))
    return vector


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v8f32")
    return builder.call(function, values, fastmath=("reassoc", "nsz"))


def _lowering(emit: Callable[..., Any], roles: str) -> Callable[..., Any]:
    """Adapt `emit(builder, *values)` to Numba.

    `roles` has a letter for each argument: v for lanes (a number is broadcast), f for a float32,
    a for an array's data pointer, i for an index, and . for a value to leave as it is.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for role, kind, value in zip(roles, signature.args, arguments, strict=True):
            if role == "a":
                value = context.make_array(kind)(context, builder, value).data
            elif role == "i":
                value = context.cast(builder, value, kind, types.intp)
            elif role in "vf" and kind != _LANES:
                value = context.cast(builder, value, kind, types.float32)
                value = _vector(builder, [value] * WIDTH) if role == "v" else value
            values.append(value)
        result = emit(builder, *values)
        return context.get_dummy_value() if result is None else result

    return lower


def _primitive(result: Any, roles: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make an IR emitter callable from kernels, without its `builder` argument."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(context: Any, *kinds: Any) -> Any:
            def lower(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return _lowering(emit, roles)(context, builder, result(*kinds), values)

            return result(types.StarArgTuple.from_types(kinds)), lower

        typer.__name__ = emit.__name__
        return intrinsic(typer)  # type: ignore[no-any-return]

    return decorate


def _operator(functions: list[Any], result: Any, emit: Callable[..., Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result if _LANES in (a, b) else None

    for function in functions:
        type_callable(function)(lambda _: typer)
        for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
            lower_builtin(function, *kinds)(_lowering(emit, "vv"))


_operator([operator.add, operator.iadd], _LANES, lambda emit, a, b: emit.fadd(a, b))
_operator([operator.sub, operator.isub], _LANES, lambda emit, a, b: emit.fsub(a, b))
_operator([operator.mul, operator.imul], _LANES, lambda emit, a, b: emit.fmul(a, b))
_operator([operator.truediv], _LANES, lambda emit, a, b: emit.fdiv(a, b))
_operator([operator.lt], _MASK, lambda emit, a, b: emit.fcmp_ordered("<", a, b))
_operator([operator.gt], _MASK, lambda emit, a, b: emit.fcmp_ordered(">", a, b))


@_primitive(_LANES, "v")
def broadcast(builder: Any, value: Any) -> Any:
    return value


@_primitive(_LANES, "f" * WIDTH)
def pack(builder: Any, *values: Any) -> Any:
    return _vector(builder, list(values))


@_primitive(types.float32, "vi")
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@_primitive(types.float32, "v")
def total(builder: Any, lanes: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), lanes)


@_primitive(_LANES, ".vv")
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@_primitive(_LANES, "vv")
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_LANES, "vv")
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(_LANES, "v")
def absolute(builder: Any, lanes: Any) -> Any:
    return _call(builder, "fabs", _FLOATS, lanes)


@_primitive(_LANES, "v")
def sqrt(builder: Any, lanes: Any) -> Any:
    return _call(builder, "sqrt", _FLOATS, lanes)


@_primitive(_LANES, "v")
def floor(builder: Any, lanes: Any) -> Any:
    return _call(builder, "floor", _FLOATS, lanes)


@_primitive(_LANES, "v")
def exp2(builder: Any, power: Any) -> Any:
    """Return 2 ** power to 4 parts in a million. Powers beyond +-125 give garbage."""
    whole = _call(builder, "floor", _FLOATS, power)
    fraction = builder.fsub(power, whole)
    value = ir.Constant(_FLOATS, 0.013534167)
    for coefficient in (0.052011463, 0.24144275, 0.69300383, 1.0000026):
        value = builder.fadd(builder.fmul(value, fraction), ir.Constant(_FLOATS, coefficient))
    exponent = builder.shl(builder.fptosi(whole, _INTS), ir.Constant(_INTS, 23))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)


@inline
def exp(power: Lanes) -> Lanes:
    return exp2(LOG2_E * minimum(maximum(power, -80), 80))


def _at(builder: Any, data: Any, offset: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


@_primitive(_LANES, "ai")
def load(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(_at(builder, data, offset, _FLOATS), align=4)


@_primitive(types.none, "aiv")
def store(builder: Any, data: Any, offset: Any, lanes: Any) -> None:
    builder.store(lanes, _at(builder, data, offset, _FLOATS), align=4)


@_primitive(_LANES, "aii")
def load_halves(builder: Any, data: Any, first: Any, second: Any) -> Any:
    """Load four values from each of two offsets."""
    low, high = (builder.load(_at(builder, data, at, _HALF), align=4) for at in (first, second))
    return _shuffle(builder, low, high, list(range(WIDTH)))


@_primitive(types.none, "aiiv")
def store_halves(builder: Any, data: Any, first: Any, second: Any, lanes: Any) -> None:
    for offset, order in ((first, [0, 1, 2, 3]), (second, [4, 5, 6, 7])):
        half = _shuffle(builder, lanes, lanes, order)
        builder.store(half, _at(builder, data, offset, _HALF), align=4)


@_primitive(_LANES, "a.i")
def gather(builder: Any, data: Any, rows: Any, column: Any) -> Any:
    """Load one column of eight rows, which are given as a tuple of offsets."""
    offsets = [builder.add(row, column) for row in cgutils.unpack_tuple(builder, rows)]
    return _vector(builder, [builder.load(builder.gep(data, [offset])) for offset in offsets])


@_primitive(types.none, "a.iv")
def scatter(builder: Any, data: Any, rows: Any, column: Any, lanes: Any) -> None:
    for index, row in enumerate(cgutils.unpack_tuple(builder, rows)):
        target = builder.gep(data, [builder.add(row, column)])
        builder.store(builder.extract_element(lanes, _INT(index)), target)


@_primitive(types.none, "ai")
def prefetch(builder: Any, data: Any, offset: Any) -> None:
    address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
    prototype = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])
