"""Normalization, gene selection and PCA for a sample of cells in memory."""

import numpy as np
from scipy import sparse

from scmend._kernels.moments import compute_log_moments, normalize_variance
from scmend._kernels.output import log1p_inplace
from scmend._matrix import as_csr_block
from scmend._utils.types import FloatArray, IntArray

_N_VARIABLE_GENES = 2000
_N_COMPONENTS = 30
_N_POWER_ITERATIONS = 4
#: A floor on a gene's standard deviation, so that scaling does not amplify rounding errors.
_MIN_STD = 0.01


def sum_axis(matrix: FloatArray | sparse.spmatrix, axis: int) -> FloatArray:
    """Sum a dense or sparse matrix over ``axis``, into a 1-D float64 array."""
    return np.asarray(matrix.sum(axis, dtype=np.float64)).ravel()


def log_normalize_dense(
    values: FloatArray, library_size: FloatArray, target_sum: float = 1e4
) -> FloatArray:
    """Return log1p of ``values`` (n_cells, n_genes) per ``target_sum`` counts, as float32."""
    size_factors = target_sum / np.maximum(library_size, 1e-20)
    # One memory order makes the rounding of later sums independent of the input's.
    normalized = np.multiply(values, size_factors[:, None], dtype=np.float32, order="C")
    log1p_inplace(normalized, 1.0)
    return normalized


def select_variable_genes(counts: sparse.csr_matrix) -> IntArray:
    """Return the sorted indices of the genes with the highest normalized variance of log values."""
    library_size = np.maximum(sum_axis(counts, 1), 1e-20)
    row_scales = np.median(library_size) / library_size
    moments = compute_log_moments(as_csr_block(counts), row_scales, counts.shape[1])
    mean, mean_square = moments[:, 1:3].T / len(library_size)
    normalized_variance = normalize_variance(mean, mean_square - mean**2)
    return np.sort(np.argsort(-normalized_variance, kind="stable")[:_N_VARIABLE_GENES])


def compute_log_components(values: FloatArray, library_size: FloatArray) -> FloatArray:
    """Return the PCA scores of the log-normalized ``values``."""
    return compute_principal_components(log_normalize_dense(values, library_size))


def compute_principal_components(log_values: FloatArray) -> FloatArray:
    """Return the PCA scores (n_cells, n_components) of standardized genes.

    The result is padded with zeros to at least two columns, so that it can be plotted.
    """
    from sklearn.utils.extmath import randomized_svd

    scaled = log_values - log_values.mean(0, dtype=np.float64).astype(np.float32)
    scaled /= np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled)), _MIN_STD)
    vectors, lengths, _ = randomized_svd(
        scaled, _N_COMPONENTS, n_iter=_N_POWER_ITERATIONS, random_state=0
    )
    return np.pad(vectors * lengths, ((0, 0), (0, max(2 - len(lengths), 0))))
