"""A SIMD vector of 16 float32 values, and its intrinsics, for use inside kernels.

LLVM does not auto-vectorize the short inner loops of sparse products, nor ``exp`` and ``log``.
Kernels use explicit vectors instead, which LLVM lowers to the registers of the processor.
Arithmetic operators and lane-wise intrinsics broadcast scalar arguments.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from scmend._utils.types import BoolArray, FloatArray

SIMD_WIDTH = 16
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INT_VECTOR = ir.VectorType(ir.IntType(32), SIMD_WIDTH)


def get_padded_size(size: int) -> int:
    """Round ``size`` up to a multiple of ``SIMD_WIDTH``."""
    return -(-size // SIMD_WIDTH) * SIMD_WIDTH


def aligned_zeros(*shape: int) -> FloatArray:
    """Allocate float32 zeros at a vector boundary, so that no vector spans two cache lines."""
    size = math.prod(shape)
    buffer = np.zeros(size + SIMD_WIDTH, np.float32)
    start = -buffer.ctypes.data // 4 % SIMD_WIDTH
    return buffer[start : start + size].reshape(shape)


def pad_columns(values: FloatArray | BoolArray) -> FloatArray:
    """Return a float32 copy whose last axis is zero-padded to a multiple of ``SIMD_WIDTH``."""
    out = aligned_zeros(*values.shape[:-1], get_padded_size(values.shape[-1]))
    out[..., : values.shape[-1]] = values
    return out


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="SIMDVector")


_VECTOR_TYPE = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _broadcast_arguments(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return ``args`` as LLVM vectors, with each scalar broadcast to all lanes."""
    vectors = []
    for value, numba_type in zip(args, signature.args, strict=True):
        if numba_type == _VECTOR_TYPE:
            vectors.append(value)
        else:
            scalar = context.cast(builder, value, numba_type, types.float32)
            first = builder.insert_element(_FLOAT_VECTOR(None), scalar, ir.IntType(32)(0))
            vectors.append(builder.shuffle_vector(first, first, _INT_VECTOR(None)))
    return vectors


def _define_lanewise(emit: Callable[..., Any], *numba_types: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_broadcast_arguments(context, builder, signature, args))

    return _VECTOR_TYPE(*numba_types), generate


def _get_vector_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    numba_type = signature.args[0]
    array = context.make_array(numba_type)(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, numba_type, array, index)
    return builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer())


def _is_float32_matrix(numba_type: Any) -> bool:
    return (numba_type.dtype, numba_type.ndim, numba_type.layout) == (types.float32, 2, "C")


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read ``matrix[row, column : column + SIMD_WIDTH]``, without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, args), align=4)

    return (_VECTOR_TYPE(matrix, row, column), generate) if _is_float32_matrix(matrix) else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write ``matrix[row, column : column + SIMD_WIDTH]``, without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _get_vector_pointer(context, builder, signature, args), align=4)

    return (
        (types.void(matrix, row, column, value), generate) if _is_float32_matrix(matrix) else None
    )


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Broadcast a scalar to all lanes."""
    return _define_lanewise(lambda _, vector: vector, value)


def _call_llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR] * len(vectors))
        function = cgutils.get_or_insert_function(
            builder.module, function_type, f"llvm.{name}.v{SIMD_WIDTH}f32"
        )
        return builder.call(function, vectors)

    return emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, as a fused multiply-add if the processor has one."""
    return _define_lanewise(_call_llvm("fmuladd"), a, b, c)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """Compute the square root of each lane."""
    return _define_lanewise(_call_llvm("sqrt"), value)


@intrinsic
def clip(_: Any, value: Any, low: Any, high: Any) -> Any:
    """Clip each lane to the interval from ``low`` to ``high``; NaN becomes ``high``."""

    def emit(builder: Any, value: Any, low: Any, high: Any) -> Any:
        value = builder.select(builder.fcmp_ordered("<", value, high), value, high)
        return builder.select(builder.fcmp_ordered(">", value, low), value, low)

    return _define_lanewise(emit, value, low, high)


@intrinsic
def where_positive(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Select ``a if condition > 0 else b`` in each lane; NaN selects ``b``."""

    def emit(builder: Any, condition: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", condition, _FLOAT_VECTOR(None)), a, b)

    return _define_lanewise(emit, condition, a, b)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """Compute ``2 ** exponent``, for integers from -126 to 127."""

    def emit(builder: Any, exponent: Any) -> Any:
        biased = builder.add(builder.fptosi(exponent, _INT_VECTOR), _INT_VECTOR([127] * SIMD_WIDTH))
        return builder.bitcast(builder.shl(biased, _INT_VECTOR([23] * SIMD_WIDTH)), _FLOAT_VECTOR)

    return _define_lanewise(emit, exponent)


@intrinsic
def binary_exponent(_: Any, value: Any) -> Any:
    """Compute ``floor(log2(value))``, for positive normal numbers."""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, _INT_VECTOR), _INT_VECTOR([23] * SIMD_WIDTH))
        return builder.sitofp(builder.sub(biased, _INT_VECTOR([127] * SIMD_WIDTH)), _FLOAT_VECTOR)

    return _define_lanewise(emit, value)


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    """Sum the lanes pairwise in float64."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = builder.fpext(args[0], ir.VectorType(ir.DoubleType(), SIMD_WIDTH))
        size = SIMD_WIDTH
        while size := size // 2:
            masks = (
                ir.VectorType(ir.IntType(32), size)(list(range(k, k + size))) for k in (0, size)
            )
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(value), generate


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    # Unlike an overload, this compiles no function for each pair of operand types.
    @type_callable(function)
    def create_typer(_: Any) -> Any:
        return lambda a, b: _VECTOR_TYPE if _VECTOR_TYPE in (a, b) else None

    @lower_builtin(function, _VectorType, _VectorType)
    @lower_builtin(function, _VectorType, types.Number)
    @lower_builtin(function, types.Number, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _broadcast_arguments(context, builder, signature, args)
        return getattr(builder, instruction)(*operands)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
