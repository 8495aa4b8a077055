"""Eight single-precision numbers that compiled code works on at once, in one register where the processor has such.

LLVM leaves loops as short as a net's hidden layer unvectorised, so the nets spell their vectors out. These functions,
and the operators + − × ÷, exist only in compiled code. So does `prefetch`, the other instruction that numba lacks.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, overload, register_model

from simulator._jit import intrinsic

SIZE = 8
_LLVM_TYPE, _INDEX = ir.VectorType(ir.FloatType(), SIZE), ir.IntType(32)


class _Vector(numba.types.Type):
    pass


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _LLVM_TYPE)


_VECTOR = _Vector("vector")


def _shuffled(builder: Any, vector: Any, positions: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, SIZE), positions))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, numba.float32)
    return _shuffled(builder, builder.insert_element(_LLVM_TYPE(None), number, _INDEX(0)), [0] * SIZE)


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(array.data, _LLVM_TYPE.as_pointer()), [values[1]])


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """Read vector number `position` of a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=4)

    return _VECTOR(array, numba.int64), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write vector number `position` of a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values), align=4)

    return numba.void(array, numba.int64, _VECTOR), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Add up a vector's entries, in the same order on any processor."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for step in (4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [position ^ step for position in range(SIZE)]))
        return builder.fpext(builder.extract_element(sums, _INDEX(0)), ir.DoubleType())

    return numba.float64(_VECTOR), generate


@intrinsic
def magnitude(typing: Any, vector: Any) -> Any:
    """Drop each entry's sign."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_LLVM_TYPE, [_LLVM_TYPE])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{SIZE}f32"), values)

    return _VECTOR(_VECTOR), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Ask for entry number `position` of a contiguous array to be brought into the cache. It may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        to_read, keep_near, is_data = _INDEX(0), _INDEX(3), _INDEX(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, keep_near, is_data])

    return numba.void(array, numba.int64), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Define an operator between two vectors, or a vector and a number."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pair = (_as_vector(context, builder, *each) for each in zip(values, signature.args, strict=True))
            return getattr(builder, instruction)(*pair)

        return _VECTOR(left, right), generate

    @overload(operation, jit_options={"forceinline": True})
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's own signature
        return (lambda left, right: apply(left, right)) if _VECTOR in (left, right) else None


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv")):
    _define(*_pair)
