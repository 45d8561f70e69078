"""Allocation inside kernels, against NumPy."""

import numpy as np
import pytest

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.jit import jit_kernel


@jit_kernel
def allocate_arrays(size):
    # The allocator reuses this memory.
    empty(size * 3, np.float32).fill(1)
    return zeros((size, 3), np.float32), empty(size, np.int64)


@pytest.mark.parametrize("size", [0, 5])
def test_arrays_have_the_shape_and_dtype(size):
    matrix, vector = allocate_arrays(size)
    np.testing.assert_array_equal(matrix, np.zeros((size, 3), np.float32), strict=True)
    assert (vector.shape, vector.dtype) == ((size,), np.int64)


def test_negative_size_raises():
    with pytest.raises(ValueError, match="negative dimensions"):
        allocate_arrays(-1)
