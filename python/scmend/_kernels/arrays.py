"""Allocate arrays inside kernels.

numba compiles up to three functions for each dtype and rank of ``np.zeros`` and its relatives.
These intrinsics emit the same code directly, which saves a fifth of the compile time.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np import arrayobj


def _define_allocation(shape: Any, dtype: Any, *, is_zeroed: bool) -> Any:
    array_type = types.Array(dtype.dtype, getattr(shape, "count", 1), "C")

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sizes = arrayobj._parse_shape(context, builder, shape, args[0])
        array = arrayobj._empty_nd_impl(context, builder, array_type, sizes)
        if is_zeroed:
            cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
        return array._getvalue()

    return array_type(shape, dtype), generate


@intrinsic
def empty(_: Any, shape: Any, dtype: Any) -> Any:
    """Allocate like ``np.empty(shape, dtype)``."""
    return _define_allocation(shape, dtype, is_zeroed=False)


@intrinsic
def zeros(_: Any, shape: Any, dtype: Any) -> Any:
    """Allocate like ``np.zeros(shape, dtype)``."""
    return _define_allocation(shape, dtype, is_zeroed=True)
