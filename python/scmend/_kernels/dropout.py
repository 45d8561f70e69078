"""Kernels of the zero-inflated negative binomial model.

A lookup table has one row for each value of ``DISPERSION_GRID``, and one column for each value of
``LOG_MEAN_GRID``, the log of an entry's expected observed count.
"""

import math

import numpy as np

from scmend._kernels.arrays import empty
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.negative_binomial import DISPERSION_GRID
from scmend._kernels.random import derive_key, sample_gamma
from scmend._utils.types import FloatArray, IntArray

_MIN_LOG_MEAN = -14.0
_LOG_MEAN_STEP = 0.25
#: Tables are extrapolated as constants outside this grid.
LOG_MEAN_GRID = np.arange(_MIN_LOG_MEAN, 14.1, _LOG_MEAN_STEP)


@jit_inline
def _interpolate_row(row: FloatArray, log_mean: float) -> float:
    coordinate = min(max((log_mean - _MIN_LOG_MEAN) / _LOG_MEAN_STEP, 0.0), len(row) - 1.000001)
    index = int(coordinate)
    return row[index] + (coordinate - index) * (row[index + 1] - row[index])


@jit_kernel
def interpolate_table(
    means: FloatArray, dispersion_indices: IntArray, table: FloatArray
) -> FloatArray:
    """Interpolate ``table[dispersion_indices[j]]`` linearly at the log of each ``means[i, j]``."""
    out = np.empty(means.shape, np.float32)
    for i in range(len(means)):
        for j in range(len(dispersion_indices)):
            log_mean = math.log(max(means[i, j], 1e-30))
            out[i, j] = _interpolate_row(table[dispersion_indices[j]], log_mean)
    return out


@jit_kernel
def compute_log_likelihoods(
    counts: FloatArray, means: FloatArray, mean_ratio: FloatArray, log_zero_probability: FloatArray
) -> FloatArray:
    """Sum the log-likelihood terms that depend on ``means``; shape (n_genes, n_dispersions).

    ``mean_ratio``, the true mean over the observed mean, and ``log_zero_probability`` are tables.
    """
    out = np.zeros((counts.shape[1], len(DISPERSION_GRID)))
    for i in range(len(counts)):
        for j in range(counts.shape[1]):
            y = counts[i, j]
            mean = max(means[i, j], 1e-30)
            log_mean = math.log(mean)
            for k, dispersion in enumerate(DISPERSION_GRID):
                if y > 0:
                    odds = dispersion * mean * _interpolate_row(mean_ratio[k], log_mean)
                    out[j, k] += y * math.log(odds) - (y + 1 / dispersion) * math.log(1 + odds)
                else:
                    out[j, k] += _interpolate_row(log_zero_probability[k], log_mean)
    return out


@jit_kernel
def sample_gamma_with_mean(
    means: FloatArray, shapes: FloatArray, seed: int, cell_indices: IntArray, gene_indices: IntArray
) -> None:
    """Replace each of ``means`` by a gamma variate with that mean, keyed by seed, cell and gene."""
    keys = empty(len(gene_indices), np.uint64)
    row_shapes = empty(len(gene_indices), np.float64)
    for i in range(len(means)):
        cell_key = derive_key(np.uint64(seed), cell_indices[i])
        for j, gene_index in enumerate(gene_indices):
            keys[j] = derive_key(cell_key, gene_index)
            # The shape of a mean of 0 may be undefined.
            row_shapes[j] = shapes[i, j] if means[i, j] > 0 else 1
        for j, draw in enumerate(sample_gamma(row_shapes, keys)):
            means[i, j] *= draw / row_shapes[j]
