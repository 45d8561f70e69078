"""Build a sparse layer in which selected genes are imputed and the others stay observed."""

from typing import Any

import numpy as np
from scipy import sparse

from scmend._kernels.csr import CSRBlock
from scmend._matrix.genes import GeneSelector
from scmend._matrix.imputed import BlockPredictor, ImputedMatrix
from scmend._utils.context import open_context
from scmend._utils.memory import check_memory
from scmend._utils.types import FloatArray, IntArray


def estimate_sparse_bytes(nnz: int, n_cells: int, n_selected: int) -> int:
    """Return an upper bound on the size of ``build_sparse_layer``'s result."""
    max_nnz = nnz + n_cells * n_selected
    return max_nnz * (4 + np.dtype(_get_index_dtype(max_nnz)).itemsize)


def _get_index_dtype(nnz: int) -> type[np.int32 | np.int64]:
    return np.int32 if nnz < 2**31 else np.int64


def build_sparse_layer(
    matrix: ImputedMatrix, genes: IntArray, nnz: int, n_jobs: int | None
) -> sparse.csr_matrix:
    """Return all columns on the scale of ``matrix``, with the ascending ``genes`` imputed.

    ``nnz`` is the number of nonzero counts.
    """
    n_cells, n_genes = shape = matrix.counts.shape
    check_memory((n_cells, len(genes)), estimate_sparse_bytes(nnz, n_cells, len(genes)))
    observed_genes = np.setdiff1d(np.arange(n_genes), genes)
    select_observed = GeneSelector.from_indices(observed_genes, n_genes)
    predictor = BlockPredictor(matrix, genes)

    def build_block(rows: CSRBlock, cells: Any, multipliers: FloatArray) -> sparse.csr_array:
        imputed = predictor(rows, cells, multipliers)
        observed = select_observed(rows)
        observed.data[:] = observed.data * np.repeat(multipliers, np.diff(observed.indptr))
        predictor.scale.finish(observed.data[None])
        imputed_indptr = np.arange(rows.n_rows + 1) * len(genes)
        imputed_arrays = imputed.ravel(), np.tile(genes, rows.n_rows), imputed_indptr
        observed_arrays = observed.data, observed_genes[observed.indices], observed.indptr
        block_shape = rows.n_rows, n_genes
        imputed_block = sparse.csr_array(imputed_arrays, block_shape)
        return imputed_block + sparse.csr_array(observed_arrays, block_shape)

    max_nnz = nnz + n_cells * len(genes)
    data = np.empty(max_nnz, np.float32)
    indices = np.empty(max_nnz, _get_index_dtype(max_nnz))
    indptr = np.zeros(n_cells + 1, indices.dtype)
    row_size = 2 * max_nnz // n_cells
    start = 0
    with open_context("writing", n_jobs=n_jobs) as context:
        for block in matrix.stream_blocks(build_block, np.arange(n_cells), row_size, context):
            stop = start + block.shape[0]
            indptr[start + 1 : stop + 1] = block.indptr[1:].astype(np.int64) + indptr[start]
            entries = slice(indptr[start], indptr[stop])
            data[entries] = block.data
            indices[entries] = block.indices
            start = stop
    return sparse.csr_matrix((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape)
