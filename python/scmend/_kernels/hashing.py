"""Linear hashes of rows and columns: the sum of each value's bits times an odd key of its index.

They detect accidental changes and are not cryptographic. An explicit zero does not change a hash.
"""

import numpy as np

from scmend._kernels.arrays import empty
from scmend._kernels.csr import CSRBlock, get_entry_range
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._utils.types import IntArray


def _compute_keys(indices: IntArray) -> IntArray:
    # Stored fingerprints depend on these constants, which are SplitMix64's.
    bits = (indices + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) | np.uint64(1)


@jit_inline
def _get_float_bits(value: float) -> np.uint64:
    # Adding zero converts -0.0 to 0.0.
    return np.uint64(np.float32(value + np.float32(0)).view(np.uint32))


def hash_rows(block: CSRBlock, column_indices: IntArray) -> IntArray:
    """Hash each row of a block whose columns are at ``column_indices`` of the full matrix."""
    return _hash_rows(block, _compute_keys(column_indices)).view(np.int64)


def hash_entries(
    block: CSRBlock, row_indices: IntArray, column_indices: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the row hashes, the column hashes and each column's number of non-integer values."""
    column_hashes = np.zeros(len(column_indices), np.uint64)
    n_fractional = np.zeros(len(column_indices), np.int64)
    _add_column_terms(block, _compute_keys(row_indices), column_hashes, n_fractional)
    return hash_rows(block, column_indices), column_hashes.view(np.int64), n_fractional


@jit_kernel
def _hash_rows(block: CSRBlock, column_keys: IntArray) -> IntArray:
    hashes = empty(len(block.indptr) - 1, np.uint64)
    for i in range(len(hashes)):
        total = np.uint64(0)
        for p in get_entry_range(block, i):
            total += _get_float_bits(block.data[p]) * column_keys[np.uint32(block.indices[p])]
        hashes[i] = total
    return hashes


@jit_kernel
def _add_column_terms(
    block: CSRBlock, row_keys: IntArray, hashes: IntArray, n_fractional: IntArray
) -> None:
    for i in range(len(row_keys)):
        key = row_keys[i]
        for p in get_entry_range(block, i):
            column = np.uint32(block.indices[p])
            value = block.data[p]
            hashes[column] += _get_float_bits(value) * key
            if value != np.floor(value):
                n_fractional[column] += 1
