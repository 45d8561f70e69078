"""Convert between in-memory matrices and ``CSRBlock``, copying only the arrays that must change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from scmend._kernels.csr import CSRBlock, dense_to_csr, is_canonical, vstack_blocks
from scmend._utils.errors import Message
from scmend._utils.indexing import iter_slices
from scmend._utils.types import IntArray

#: The number of entries of a dense matrix that are converted to float32 together.
_DENSE_CHUNK_SIZE = 2**22


def as_csr_block(matrix: Any) -> CSRBlock:
    """Convert a dense or sparse matrix to a block with sorted, unique column indices."""
    if not sparse.issparse(matrix):
        return _convert_dense(matrix)
    if matrix.format == "coo":
        # The conversion sums duplicate entries, which could overflow a narrow integer type.
        matrix = matrix.astype(np.float32)
    matrix = matrix.tocsr()
    return create_csr_block(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])


def create_csr_block(indptr: IntArray, indices: IntArray, data: Any, n_columns: int) -> CSRBlock:
    """Validate and canonicalize the arrays of a CSR matrix, since kernels do not check bounds."""
    # A cast to int32 could wrap an out-of-range index around to a valid one.
    fits_int32 = (
        indices.itemsize <= 4 or not len(indices) or 0 <= indices.min() <= indices.max() < 2**31
    )
    block = CSRBlock(
        indptr.astype(np.int64),
        _as_kernel_array(indices, np.int32),
        _as_kernel_array(data, np.float32),
    )
    if fits_int32 and is_canonical(block, n_columns):
        return block
    try:
        matrix = sparse.csr_array(
            (block.data, indices, indptr), (block.n_rows, n_columns), copy=True
        )
        matrix.check_format()
    except ValueError as error:
        raise ValueError(Message(t"The sparse matrix is corrupt: {error}.")) from error
    matrix.sum_duplicates()
    return CSRBlock(
        matrix.indptr.astype(np.int64), _as_kernel_array(matrix.indices, np.int32), matrix.data
    )


def as_csr_array(block: CSRBlock, n_columns: int) -> sparse.csr_array:
    """Return a SciPy array that shares its values with ``block``."""
    indptr, indices, data = block
    # With an int64 indptr, SciPy would copy the indices to int64.
    indptr = indptr.astype(np.int32) if len(data) < 2**31 else indptr
    return sparse.csr_array((data, indices, indptr), (block.n_rows, n_columns))


def vstack_to_csr_matrix(blocks: Sequence[CSRBlock], n_columns: int) -> sparse.csr_matrix:
    """Concatenate ``blocks`` into a ``csr_matrix``, the sparse type of public results."""
    return sparse.csr_matrix(as_csr_array(vstack_blocks(blocks), n_columns))


def _as_kernel_array(values: Any, dtype: type) -> Any:
    # Overflow gives infinity and R's NA gives NaN, which validate_counts reports. The array must be
    # writable because numba would compile each kernel again for read-only arrays.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.require(values, dtype, ["C", "W", "A", "E"])


def _convert_dense(matrix: Any) -> CSRBlock:
    blocks = []
    for rows in iter_slices(len(matrix), _DENSE_CHUNK_SIZE // matrix.shape[1]):
        with np.errstate(over="ignore", invalid="ignore"):
            chunk = matrix[rows].astype(np.float32, copy=False)
        blocks.append(dense_to_csr(_as_kernel_array(np.ma.filled(chunk, np.nan), np.float32)))
    return vstack_blocks(blocks)
