"""Explicit SIMD for kernels: vectors of float32 lanes.

Auto-vectorisation needs long, regular loops, and a splat covers a few dozen pixels. `Lanes` is
LLVM's vector type as a Numba type instead: it becomes AVX2, AVX-512 or NEON, whichever is there.
It takes + - * / < > and `abs`, with itself or with numbers, and exists only inside kernels.
There are `WIDTH` lanes, or `WIDE` if they come from a function with "wide" in its name.
Arrays given to these functions must be C-contiguous; offsets count elements and are not checked.
"""

import math
import operator
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from cogs_core.kernels.compiling import inline

LOG2_E = math.log2(math.e)
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH, WIDE = 8, 16 if "+avx512f" in _FEATURES else 8
Lanes = Any  # for annotations; also stands for the masks that comparisons give

_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_FOUR = ir.VectorType(_FLOAT, 4)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, is_mask: bool = False) -> None:
        self.width, self.is_mask = width, is_mask
        super().__init__(f"{'LaneMask' if is_mask else 'Lanes'}{width}")


_LANES, _WIDE = _VectorType(WIDTH), _VectorType(WIDE)
_SAME_WIDTH = None  # as a result: as many lanes as the arguments have


@register_model(_VectorType)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: Any) -> Any:
    element = ir.IntType(1) if kind.is_mask else _FLOAT
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, kind.width))


def _width_of(kinds: Any) -> int:
    return max((kind.width for kind in kinds if isinstance(kind, _VectorType)), default=WIDTH)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_FLOAT, len(values)), None)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(index))
    return vector


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    prototype = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{values[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, prototype, name)
    return builder.call(function, values, fastmath=("reassoc", "nsz"))


def _lowering(emit: Callable[..., Any], roles: str) -> Callable[..., Any]:
    """Adapt `emit(builder, *values)` to Numba.

    `roles` has a letter for each argument: v for lanes (a number is broadcast), f for a float32,
    a for an array's data pointer, i for an index, and . for a value to leave as it is.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, width = [], _width_of([signature.return_type, *signature.args])
        for role, kind, value in zip(roles, signature.args, arguments, strict=True):
            if role == "a":
                value = context.make_array(kind)(context, builder, value).data
            elif role == "i":
                value = context.cast(builder, value, kind, types.intp)
            elif role in "vf" and not isinstance(kind, _VectorType):
                value = context.cast(builder, value, kind, types.float32)
                value = _vector(builder, [value] * width) if role == "v" else value
            values.append(value)
        result = emit(builder, *values)
        return context.get_dummy_value() if result is None else result

    return lower


def _primitive(result: Any, roles: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make an IR emitter callable from kernels, without its `builder` argument."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(context: Any, *kinds: Any) -> Any:
            returned = _VectorType(_width_of(kinds)) if result is _SAME_WIDTH else result

            def lower(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return _lowering(emit, roles)(context, builder, returned(*kinds), values)

            return returned(types.StarArgTuple.from_types(kinds)), lower

        typer.__name__ = emit.__name__
        return intrinsic(typer)  # type: ignore[no-any-return]

    return decorate


def _operator(functions: list[Any], emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        has_lanes = isinstance(a, _VectorType) or isinstance(b, _VectorType)
        return _VectorType(_width_of([a, b]), gives_mask) if has_lanes else None

    for function in functions:
        type_callable(function)(lambda _: typer)
        for other in _VectorType, types.Number:
            lower_builtin(function, _VectorType, other)(_lowering(emit, "vv"))
        lower_builtin(function, types.Number, _VectorType)(_lowering(emit, "vv"))


_operator([operator.add, operator.iadd], lambda emit, a, b: emit.fadd(a, b))
_operator([operator.sub, operator.isub], lambda emit, a, b: emit.fsub(a, b))
_operator([operator.mul, operator.imul], lambda emit, a, b: emit.fmul(a, b))
_operator([operator.truediv], lambda emit, a, b: emit.fdiv(a, b))
_operator([operator.lt], lambda emit, a, b: emit.fcmp_ordered("<", a, b), gives_mask=True)
_operator([operator.gt], lambda emit, a, b: emit.fcmp_ordered(">", a, b), gives_mask=True)


@_primitive(_LANES, "v")
def broadcast(builder: Any, value: Any) -> Any:
    return value


@_primitive(_WIDE, "v")
def broadcast_wide(builder: Any, value: Any) -> Any:
    return value


@_primitive(_WIDE, "")
def count_wide(builder: Any) -> Any:
    """Return 0, 1, 2 and so on."""
    return ir.Constant(ir.VectorType(_FLOAT, WIDE), list(map(float, range(WIDE))))


@_primitive(_LANES, "f" * WIDTH)
def pack(builder: Any, *values: Any) -> Any:
    return _vector(builder, list(values))


@_primitive(types.float32, "vi")
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@_primitive(types.float32, "v")
def total(builder: Any, lanes: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(0), lanes)


@_primitive(_SAME_WIDTH, ".vv")
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@_primitive(_SAME_WIDTH, "vv")
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_SAME_WIDTH, "vv")
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _absolute(builder: Any, lanes: Any) -> Any:
    return _call(builder, "fabs", lanes.type, lanes)


absolute = _primitive(_SAME_WIDTH, "v")(_absolute)
# The built-in too, for functions that take numbers and arrays as well as lanes.
type_callable(abs)(lambda _: lambda a: a if isinstance(a, _VectorType) else None)
lower_builtin(abs, _VectorType)(_lowering(_absolute, "v"))


@_primitive(_SAME_WIDTH, "v")
def sqrt(builder: Any, lanes: Any) -> Any:
    return _call(builder, "sqrt", lanes.type, lanes)


@_primitive(_SAME_WIDTH, "v")
def floor(builder: Any, lanes: Any) -> Any:
    return _call(builder, "floor", lanes.type, lanes)


@_primitive(_SAME_WIDTH, "v")
def exp2(builder: Any, power: Any) -> Any:
    """Return 2 ** power to 4 parts in a million. Powers beyond +-125 give garbage."""
    floats, ints = power.type, ir.VectorType(_INT, power.type.count)
    whole = _call(builder, "floor", floats, power)
    fraction = builder.fsub(power, whole)
    value = ir.Constant(floats, 0.013534167)
    for coefficient in (0.052011463, 0.24144275, 0.69300383, 1.0000026):
        value = builder.fadd(builder.fmul(value, fraction), ir.Constant(floats, coefficient))
    exponent = builder.shl(builder.fptosi(whole, ints), ir.Constant(ints, 23))
    return builder.bitcast(builder.add(builder.bitcast(value, ints), exponent), floats)


@inline
def exp(power: Lanes) -> Lanes:
    return exp2(LOG2_E * minimum(maximum(power, -80), 80))


def _at(builder: Any, data: Any, offset: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


@_primitive(_LANES, "ai")
def load(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(_at(builder, data, offset, ir.VectorType(_FLOAT, WIDTH)), align=4)


@_primitive(_WIDE, "ai")
def load_wide(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(_at(builder, data, offset, ir.VectorType(_FLOAT, WIDE)), align=4)


@_primitive(types.none, "aiv")
def store(builder: Any, data: Any, offset: Any, lanes: Any) -> None:
    builder.store(lanes, _at(builder, data, offset, lanes.type), align=4)


def _lines(builder: Any, data: Any, offset: Any, stride: Any, count: int) -> list[Any]:
    starts = (builder.add(offset, builder.mul(stride, stride.type(i))) for i in range(count))
    return [_at(builder, data, start, _FOUR) for start in starts]


@_primitive(_WIDE, "aii")
def load_wide_block(builder: Any, data: Any, offset: Any, stride: Any) -> Any:
    """Load four values from each of a few lines, which lie `stride` apart."""
    parts = [builder.load(at, align=4) for at in _lines(builder, data, offset, stride, WIDE // 4)]
    while len(parts) > 1:
        order = list(range(2 * parts[0].type.count))
        parts = [
            _shuffle(builder, a, b, order) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


@_primitive(types.none, "aiiv")
def store_block(builder: Any, data: Any, offset: Any, stride: Any, lanes: Any) -> None:
    for i, at in enumerate(_lines(builder, data, offset, stride, lanes.type.count // 4)):
        builder.store(_shuffle(builder, lanes, lanes, list(range(4 * i, 4 * i + 4))), at, align=4)


@_primitive(types.UniTuple(_LANES, WIDTH), "v" * WIDTH)
def transpose(builder: Any, *rows: Any) -> Any:
    """Return a tuple whose lanes number i hold the lanes of argument i."""
    parts = list(rows)
    # Within halves first and across them last, which is what AVX2 does in one instruction.
    zips = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    for _ in range(2):
        parts = [
            _shuffle(builder, parts[half + i], parts[half + i + 2], each)
            for half in (0, 4)
            for i in (0, 1)
            for each in zips
        ]
    halves = [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]
    columns = [_shuffle(builder, parts[i], parts[i + 4], each) for each in halves for i in range(4)]
    return cgutils.pack_array(builder, columns)


@_primitive(types.none, "ai.")
def store_totals(builder: Any, data: Any, offset: Any, several: Any) -> None:
    """Store the `total` of each of a tuple of lanes. Summed side by side, they share the work."""
    parts = cgutils.unpack_tuple(builder, several)
    count, width = len(parts), parts[0].type.count
    even, odd = list(range(0, 2 * width, 2)), list(range(1, 2 * width, 2))
    for _ in range(width.bit_length() - 1):
        pairs = zip_longest(parts[::2], parts[1::2], fillvalue=parts[-1])
        parts = [
            builder.fadd(_shuffle(builder, a, b, even), _shuffle(builder, a, b, odd))
            for a, b in pairs
        ]
    totals = _shuffle(builder, parts[0], parts[-1], list(range(count)))
    builder.store(totals, _at(builder, data, offset, totals.type), align=4)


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
