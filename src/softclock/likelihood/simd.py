"""Vectors over the states, held in the processor's vector registers.

numba vectorises long loops only, and ours are 4 or 20 long. These few operations, for kernels alone, let pruning be
written once for any number of states. That number is part of a vector's type, and comes from the length of the
tuple `states`. A matrix is a tuple of its columns. Offsets count from the start of a contiguous array, unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

_DOUBLE, _LANE, _BITS = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_REGISTER = 4  # numbers; every width is a multiple


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.width))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` takes the arguments' types, and returns the signature and a function that emits the code."""
    return numba_intrinsic(definition)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, width: int) -> Any:
    first = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(first, [offset]), ir.VectorType(_DOUBLE, width).as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes))


def _spread(builder: Any, number: Any, width: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(_DOUBLE, 1), None), number, _LANE(0))
    return _shuffle(builder, single, [0] * width)


def _add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return builder.fadd(total, builder.fmul(first, second, flags=["contract"]), flags=["contract"])


@_intrinsic
def zeros(_: Any, states: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return Vector(len(states))(states), emit


@_intrinsic
def zero_matrix(_: Any, states: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return types.UniTuple(Vector(len(states)), len(states))(states), emit


@_intrinsic
def load(_: Any, states: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[1], arguments[2], len(states)), align=8)

    return Vector(len(states))(states, array, types.intp), emit


@_intrinsic
def load_matrix(_: Any, states: Any, array: Any, offset: Any) -> Any:
    width = len(states)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start = arguments[1:]
        starts = [builder.add(start, start.type(column * width)) for column in range(width)]
        columns = [builder.load(_address(context, builder, array, values, at, width), align=8) for at in starts]
        return cgutils.pack_array(builder, columns)

    return types.UniTuple(Vector(width), width)(states, array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Of a vector, or of a matrix column after column."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, start, stored = arguments
        for index, column in enumerate(
            [stored] if isinstance(value, Vector) else cgutils.unpack_tuple(builder, stored)
        ):
            at = builder.add(start, start.type(index * column.type.count))
            builder.store(column, _address(context, builder, array, values, at, column.type.count), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), emit


@_intrinsic
def apply(_: Any, matrix: Any, vector: Any) -> Any:
    """matrix @ vector.

    Spreading one entry over a whole register is slow, and swapping entries is fast. So each lane takes the entries
    in an order of its own, and the matrix is rearranged to match, which the compiler does once for a whole loop.
    """
    lanes = range(vector.width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        columns, result = cgutils.unpack_tuple(builder, arguments[0]), None
        for turn in lanes:
            taken = [turn ^ (lane % _REGISTER) for lane in lanes]
            factors = columns[turn]
            for column in sorted(set(taken) - {turn}):
                chosen = ir.Constant(ir.VectorType(ir.IntType(1), len(lanes)), [entry == column for entry in taken])
                factors = builder.select(chosen, columns[column], factors)
            entries = _shuffle(builder, arguments[1], taken)
            result = _add_product(builder, result, factors, entries) if turn else builder.fmul(factors, entries)
        return result

    return vector(matrix, vector), emit


@_intrinsic
def add_outer(_: Any, matrix: Any, first: Any, second: Any) -> Any:
    """matrix + outer(first, second)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        columns = [
            _add_product(builder, column, arguments[1], _shuffle(builder, arguments[2], [lane] * first.width))
            for lane, column in enumerate(cgutils.unpack_tuple(builder, arguments[0]))
        ]
        return cgutils.pack_array(builder, columns)

    return matrix(matrix, first, second), emit


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        folded, width = arguments[0], vector.width
        while width % 2 == 0:
            width //= 2
            halves = [_shuffle(builder, folded, list(range(start, start + width))) for start in (0, width)]
            folded = builder.fadd(*halves)
        result = builder.extract_element(folded, _LANE(0))
        for lane in range(1, width):
            result = builder.fadd(result, builder.extract_element(folded, _LANE(lane)))
        return result

    return types.float64(vector), emit


@_intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """abs(vector)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        negative = builder.fcmp_ordered("<", value, ir.Constant(value.type, None))
        return builder.select(negative, builder.fneg(value), value)

    return vector(vector), emit


@_intrinsic
def binary_exponent(_: Any, number: Any) -> Any:
    """floor(log2(number)) of a positive number, read from its bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        field = builder.lshr(builder.bitcast(arguments[0], _BITS), _BITS(_MANTISSA_BITS))
        return builder.sub(field, _BITS(_EXPONENT_BIAS))

    return types.int64(types.float64), emit


@_intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        field = builder.add(arguments[0], _BITS(_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(field, _BITS(_MANTISSA_BITS)), _DOUBLE)

    return types.float64(types.int64), emit


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    """vector (op) vector, and vector (op) number."""

    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda first, second: first if isinstance(first, Vector) and second in (first, types.float64) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.float64)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = arguments
        if second.type == _DOUBLE:
            second = _spread(builder, second, first.type.count)
        return getattr(builder, instruction)(first, second, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.mul, "fmul")
