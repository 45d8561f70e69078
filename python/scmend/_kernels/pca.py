"""Principal component analysis. A sparse matrix is centered implicitly, and never densified."""

from typing import NamedTuple

import numpy as np

from scmend._kernels.csr import CSRBlock, matmul, matmul_transposed, sum_columns
from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import get_padded_size
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, MapFunction

_ROW_CHUNK_SIZE = 512
_N_ITERATIONS = 4
#: A variance below this fraction of the squared mean is indistinguishable from float32 rounding.
_VARIANCE_RTOL = 1e-6


class PrincipalAxes(NamedTuple):
    """Orthonormal ``vectors`` (n_columns, n_axes) and their ``variances``, in descending order."""

    vectors: FloatArray
    variances: FloatArray


def compute_principal_axes(
    block: CSRBlock,
    weights: FloatArray,
    n_axes: int,
    rng: np.random.Generator,
    *,
    map_function: MapFunction = map,
) -> PrincipalAxes:
    """Compute the leading principal axes of ``block * weights``, by subspace iteration.

    Axes with zero variance are omitted, so there may be fewer than ``n_axes``, or none.
    ``map_function`` applies a function to row chunks, and yields the results in order.
    """
    n_rows = block.n_rows
    n_columns = len(weights)
    if n_columns == 0:
        return PrincipalAxes(np.empty((0, 0)), np.empty(0))
    mean = sum_columns(block, n_columns) / n_rows
    min_variance = _VARIANCE_RTOL * np.sum((mean * weights) ** 2)
    chunks = [
        block.slice_rows(rows.start, rows.stop) for rows in iter_slices(n_rows, _ROW_CHUNK_SIZE)
    ]

    def multiply_covariance(vectors: FloatArray) -> FloatArray:
        basis = vectors * weights[:, None]
        projected_mean = mean @ basis

        def multiply_chunk(chunk: CSRBlock) -> FloatArray:
            return matmul_transposed(chunk, matmul(chunk, basis) - projected_mean, n_columns)

        return sum(map_function(multiply_chunk, chunks)) * (weights[:, None] / n_rows)

    product: FloatArray = rng.standard_normal((n_columns, min(get_padded_size(n_axes), n_columns)))
    for _ in range(_N_ITERATIONS):
        vectors = _orthonormalize(product)
        product = multiply_covariance(vectors)
    variances, eigenvectors = np.linalg.eigh(vectors.T @ product)
    order = np.flatnonzero(variances > min_variance)[::-1][:n_axes]
    return PrincipalAxes(vectors @ eigenvectors[:, order], variances[order])


def _orthonormalize(vectors: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the column space; several times faster than QR when tall."""
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
    is_nonzero = eigenvalues > 1e-13 * eigenvalues.max(initial=0)
    return vectors @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))


@jit_kernel
def compute_dense_pca(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Compute all principal axes of a tall float64 matrix.

    Return the column means, the centered matrix, the eigenvalues of its Gram matrix in descending
    order, and the axes as columns.
    """
    mean = values.sum(0) / len(values)
    centered = values - mean
    eigenvalues, axes = np.linalg.eigh(centered.T @ centered)
    return mean, centered, eigenvalues[::-1].copy(), np.ascontiguousarray(axes[:, ::-1])
