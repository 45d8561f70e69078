"""The CSR block that kernels operate on: row and column selection, sums and matrix products."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, aligned_zeros, fma, load, pad_columns, splat, store
from scmend._kernels.simd_math import log1p
from scmend._utils.types import FloatArray, IntArray


class CSRBlock(NamedTuple):
    """Rows of a CSR matrix: int64 ``indptr``, int32 ``indices`` and float32 ``data``.

    ``indptr`` starts at 0 and ends at ``len(data)``.
    """

    indptr: IntArray
    indices: IntArray
    data: FloatArray

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    def slice_rows(self, start: int, stop: int) -> CSRBlock:
        """Return rows ``start`` to ``stop - 1``, with views of ``indices`` and ``data``."""
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return CSRBlock(indptr - indptr[0], self.indices[entries], self.data[entries])


def vstack_blocks(blocks: Sequence[CSRBlock]) -> CSRBlock:
    """Concatenate the rows of ``blocks``. The result is always a copy."""
    row_lengths = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
    return CSRBlock(
        np.cumsum(row_lengths, dtype=np.int64),
        np.concatenate([block.indices for block in blocks]),
        np.concatenate([block.data for block in blocks]),
    )


def hstack_blocks(blocks: Sequence[CSRBlock]) -> CSRBlock:
    """Concatenate the entries of each row across ``blocks``, without offsetting column indices."""
    if len(blocks) == 1:
        return blocks[0]
    order = np.arange(len(blocks) * blocks[0].n_rows).reshape(len(blocks), -1).T.ravel()
    interleaved = _copy_rows(vstack_blocks(blocks), order)
    return interleaved._replace(indptr=interleaved.indptr[:: len(blocks)].copy())


def take_rows(block: CSRBlock, row_indices: IntArray) -> CSRBlock:
    """Return the rows at ``row_indices``: a view if they are consecutive, otherwise a copy."""
    if len(row_indices) and (np.diff(row_indices) == 1).all():
        return block.slice_rows(row_indices[0], row_indices[-1] + 1)
    return copy_rows(block, row_indices)


def copy_rows(block: CSRBlock, row_indices: IntArray) -> CSRBlock:
    """Return a copy of the rows at ``row_indices``, which does not keep ``block`` in memory."""
    if len(row_indices) and not 0 <= row_indices.min() <= row_indices.max() < block.n_rows:
        msg = (
            f"row_indices must be from 0 to {block.n_rows - 1}; "
            f"got {row_indices.min()} to {row_indices.max()}."
        )
        raise IndexError(msg)
    return _copy_rows(block, np.array(row_indices, np.int64))


@jit_kernel
def _copy_rows(block: CSRBlock, row_indices: IntArray) -> CSRBlock:
    indptr = zeros(len(row_indices) + 1, np.int64)
    for row, i in enumerate(row_indices):
        indptr[row + 1] = indptr[row] + block.indptr[i + 1] - block.indptr[i]
    indices = empty(indptr[-1], np.int32)
    data = empty(indptr[-1], np.float32)
    for row, i in enumerate(row_indices):
        offset = np.uint64(indptr[row]) - np.uint64(block.indptr[i])
        for p in get_entry_range(block, i):
            indices[p + offset] = block.indices[p]
            data[p + offset] = block.data[p]
    return CSRBlock(indptr, indices, data)


def csr_to_dense(block: CSRBlock, n_columns: int) -> FloatArray:
    """Convert ``block`` to a float32 array of shape (n_rows, n_columns)."""
    out = np.zeros((block.n_rows, n_columns), np.float32)
    sum_rows_by_label(block, np.arange(len(out)), out)
    return out


def dense_to_csr(values: FloatArray) -> CSRBlock:
    """Convert a C-contiguous float32 matrix to a block of its nonzero entries."""
    n_rows, n_columns = values.shape
    flat_indices = np.flatnonzero(values != 0)
    indptr = np.searchsorted(flat_indices, np.arange(n_rows + 1) * n_columns)
    indices = (flat_indices % n_columns).astype(np.int32)
    return CSRBlock(indptr, indices, values.ravel()[flat_indices])


@jit_kernel
def is_canonical(block: CSRBlock, n_columns: int) -> bool:
    """Return whether ``indptr`` is valid, and each row's indices are in range and increasing."""
    indptr = block.indptr
    indices = block.indices
    if indptr[0] != 0 or indptr[-1] != len(indices) or len(indices) != len(block.data):
        return False
    for i in range(len(indptr) - 1):
        if not indptr[i] <= indptr[i + 1] <= len(indices):
            return False
        columns = indices[indptr[i] : indptr[i + 1]]
        next_columns = columns[1:]
        # A count without an early exit lets LLVM vectorize the loop.
        n_descents = np.int32(0)
        for p in range(len(next_columns)):
            n_descents = np.int32(n_descents + (next_columns[p] <= columns[p]))
        if len(columns) and (n_descents or columns[0] < 0 or columns[-1] >= n_columns):
            return False
    return True


@jit_inline
def fast_min(a: float, b: float) -> float:
    """Return the minimum in one instruction; numba's ``min`` needs several to handle NaN."""
    return a if a < b else b


@jit_kernel
def select_columns(block: CSRBlock, column_map: IntArray, max_values: FloatArray) -> CSRBlock:
    """Copy column j to column ``column_map[j]``, and clip its values at ``max_values[j]``.

    Explicit zeros, and columns that map to a negative index, are dropped.
    """
    indptr = zeros(len(block.indptr), np.int64)
    indices = empty(len(block.indices), np.int32)
    data = empty(len(block.data), np.float32)
    nnz = np.uint64(0)
    for i in range(len(indptr) - 1):
        for p in get_entry_range(block, i):
            source_column = np.uint32(block.indices[p])
            column = column_map[source_column]
            value = fast_min(block.data[p], max_values[source_column])
            # Branch-free: the next entry overwrites one that is dropped.
            indices[nnz] = column
            data[nnz] = value
            nnz += np.uint64((column >= 0) & (value > 0))
        indptr[i + 1] = nnz
    return CSRBlock(indptr, indices[:nnz], data[:nnz])


@jit_kernel
def search_columns(block: CSRBlock, columns: IntArray, output_columns: IntArray) -> CSRBlock:
    """Copy a few ascending ``columns`` to ``output_columns``, by binary search in sorted rows."""
    indptr = zeros(len(block.indptr), np.int64)
    capacity = min(len(block.data), len(indptr) * len(columns))
    indices = empty(capacity, np.int32)
    data = empty(capacity, np.float32)
    nnz = 0
    for i in range(len(indptr) - 1):
        p = block.indptr[i]
        stop = block.indptr[i + 1]
        for k, column in enumerate(columns):
            if p < stop and block.indices[p] < column:
                p += np.searchsorted(block.indices[p:stop], column)
            if p < stop and block.indices[p] == column:
                indices[nnz] = output_columns[k]
                data[nnz] = block.data[p]
                p += 1
                nnz += 1
        indptr[i + 1] = nnz
    return CSRBlock(indptr, indices[:nnz], data[:nnz])


@jit_kernel
def cap_values(block: CSRBlock, max_values: FloatArray) -> CSRBlock:
    """Return ``block`` with the values of column j clipped at ``max_values[j]``."""
    data = empty(len(block.data), np.float32)
    for p in range(len(data)):
        data[p] = fast_min(block.data[p], max_values[np.uint32(block.indices[p])])
    return CSRBlock(block.indptr, block.indices, data)


@jit_kernel
def log_normalize(block: CSRBlock, row_scales: FloatArray) -> CSRBlock:
    """Compute ``log1p(block * row_scales[:, None])``."""
    nnz = len(block.data)
    buffer = empty((1, nnz + SIMD_WIDTH), np.float32)
    for i, scale in enumerate(row_scales):
        for p in get_entry_range(block, i):
            buffer[0, p] = block.data[p] * scale
    store(buffer, 0, nnz, splat(0.0))
    for j in range(0, nnz, SIMD_WIDTH):
        store(buffer, 0, j, log1p(load(buffer, 0, j)))
    return CSRBlock(block.indptr, block.indices, buffer[0][:nnz])


@jit_inline
def get_entry_range(block: CSRBlock, row: int) -> range:
    """Return the indices of a row's entries; unsigned, so numba omits its negative index check."""
    return range(np.uint64(block.indptr[row]), np.uint64(block.indptr[row + 1]))


@jit_kernel
def sum_rows(block: CSRBlock) -> FloatArray:
    """Compute the sum of each row in float64."""
    sums = empty(len(block.indptr) - 1, np.float64)
    for i in range(len(sums)):
        # Two accumulators take turns, which hides the latency of the additions.
        first_sum = second_sum = 0.0
        for p in get_entry_range(block, i):
            first_sum, second_sum = second_sum, first_sum + block.data[p]
        sums[i] = first_sum + second_sum
    return sums


@jit_kernel
def sum_rows_by_label(block: CSRBlock, labels: IntArray, out: FloatArray) -> None:
    """Add row i of ``block`` to ``out[labels[i]]``."""
    for i, label in enumerate(labels):
        for p in get_entry_range(block, i):
            out[label, np.uint32(block.indices[p])] += block.data[p]


def sum_columns(block: CSRBlock, n_columns: int) -> FloatArray:
    """Compute the sum of each column in float64."""
    sums = np.zeros((1, n_columns))
    sum_rows_by_label(block, np.zeros(block.n_rows, np.int64), sums)
    return sums[0]


@jit_inline
def project_row(
    indices: IntArray, values: FloatArray, basis: FloatArray, out: FloatArray, row: int
) -> None:
    """Set ``out[row]`` to ``values[: len(indices)] @ basis[indices]``; both matrices are padded."""
    for j in range(0, basis.shape[1], SIMD_WIDTH):
        # Two accumulators hide the latency of the additions.
        even_sum = splat(0.0)
        odd_sum = splat(0.0)
        for pair in range(len(indices) // 2):
            p = np.uint64(2 * pair)
            q = np.uint64(2 * pair + 1)
            even_sum = fma(values[p], load(basis, indices[p], j), even_sum)
            odd_sum = fma(values[q], load(basis, indices[q], j), odd_sum)
        if len(indices) % 2:
            last = len(indices) - 1
            even_sum = fma(values[last], load(basis, indices[last], j), even_sum)
        store(out, row, j, even_sum + odd_sum)


@jit_kernel
def _matmul_padded(block: CSRBlock, dense: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        start = block.indptr[i]
        stop = block.indptr[i + 1]
        project_row(block.indices[start:stop], block.data[start:stop], dense, out, i)


@jit_kernel
def _matmul_transposed_padded(block: CSRBlock, dense: FloatArray, out: FloatArray) -> None:
    for i in range(len(dense)):
        for j in range(0, dense.shape[1], SIMD_WIDTH):
            vector = load(dense, i, j)
            for p in get_entry_range(block, i):
                column = block.indices[p]
                store(out, column, j, fma(block.data[p], vector, load(out, column, j)))


def matmul(block: CSRBlock, dense: FloatArray) -> FloatArray:
    """Compute ``block @ dense`` in float32."""
    padded = pad_columns(dense)
    out = np.empty((block.n_rows, padded.shape[1]), np.float32)
    _matmul_padded(block, padded, out)
    return out[:, : dense.shape[1]]


def matmul_transposed(block: CSRBlock, dense: FloatArray, n_columns: int) -> FloatArray:
    """Compute ``block.T @ dense`` in float32, for a block with ``n_columns`` columns."""
    padded = pad_columns(dense)
    out = aligned_zeros(n_columns, padded.shape[1])
    _matmul_transposed_padded(block, padded, out)
    return out[:, : dense.shape[1]]
