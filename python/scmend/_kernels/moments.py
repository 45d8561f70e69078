"""Per-gene sums and extremes of a block of counts."""

import numpy as np

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.csr import CSRBlock, fast_min, get_entry_range
from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, clip, load, store
from scmend._kernels.simd_math import log1p
from scmend._utils.types import FloatArray, IntArray


@jit_kernel
def update_largest_values(rows: CSRBlock, largest: FloatArray) -> None:
    """Insert the values of ``rows`` into ``largest``, whose row for each gene is ascending."""
    count = largest.shape[1]
    for p in range(len(rows.data)):
        gene = np.uint32(rows.indices[p])
        value = rows.data[p]
        if value > largest[gene, 0]:
            index = 0
            while index + 1 < count and value > largest[gene, index + 1]:
                largest[gene, index] = largest[gene, index + 1]
                index += 1
            largest[gene, index] = value


@jit_kernel
def compute_count_moments(rows: CSRBlock, library_size: FloatArray, n_genes: int) -> FloatArray:
    """Return each gene's sums of y > 0, y, y^2 and y * library size, for counts y."""
    sums = zeros((n_genes, 4), np.float64)
    for i, size in enumerate(library_size):
        for p in get_entry_range(rows, i):
            gene = np.uint32(rows.indices[p])
            y = np.float64(rows.data[p])
            sums[gene, 0] += y > 0
            sums[gene, 1] += y
            sums[gene, 2] += y * y
            sums[gene, 3] += y * size
    return sums


@jit_kernel
def compute_log_moments(rows: CSRBlock, row_scales: FloatArray, n_genes: int) -> FloatArray:
    """Return each gene's sums of y > 0, z, z^2, y d^2 and y d, for counts y.

    z is ``log1p(scale * y)``, and d is its increase from the last molecule.
    """
    sums = zeros((n_genes, 5), np.float64)
    logs = zeros((2, n_genes + SIMD_WIDTH), np.float32)
    for i, scale in enumerate(row_scales):
        first = np.uint64(rows.indptr[i])
        for p in get_entry_range(rows, i):
            logs[0, p - first] = rows.data[p]
        for j in range(0, rows.indptr[i + 1] - rows.indptr[i], SIMD_WIDTH):
            counts = load(logs, 0, j)
            store(logs, 0, j, log1p(counts * scale))
            store(logs, 1, j, log1p(clip(counts - 1.0, 0.0, 1e30) * scale))
        for p in get_entry_range(rows, i):
            gene = np.uint32(rows.indices[p])
            y = np.float64(rows.data[p])
            z = np.float64(logs[0, p - first])
            increment = z - logs[1, p - first]
            sums[gene, 0] += y > 0
            sums[gene, 1] += z
            sums[gene, 2] += z * z
            sums[gene, 3] += y * increment * increment
            sums[gene, 4] += y * increment
    return sums


def add_factorial_moments(
    rows: CSRBlock, library_size: FloatArray, labels: IntArray, sums: FloatArray
) -> None:
    """Add y and y (y - 1) / library size to adjacent columns in the row of each cell's label."""
    # In this order, a label's sums stay in the processor's cache.
    _add_factorial_moments(rows, library_size, labels, np.argsort(labels, kind="stable"), sums)


@jit_kernel
def _add_factorial_moments(
    rows: CSRBlock, library_size: FloatArray, labels: IntArray, order: IntArray, sums: FloatArray
) -> None:
    for i in order:
        target = sums[labels[i]]
        inverse_size = np.float32(1 / (library_size[i] + 1e-20))
        for p in get_entry_range(rows, i):
            column = np.uint32(2 * rows.indices[p])
            y = rows.data[p]
            target[column] += y
            target[column + np.uint32(1)] += y * (y - np.float32(1)) * inverse_size


def find_high_outliers(
    rows: CSRBlock, library_size: FloatArray, rates: FloatArray, min_deviance: float
) -> CSRBlock:
    """Return indicators of the counts of at least 2 that are far above library size x rate."""
    indptr, indices = _find_high_outliers(rows, library_size, rates, min_deviance)
    return CSRBlock(indptr, indices.copy(), np.ones(len(indices), np.float32))


@jit_kernel
def _find_high_outliers(
    rows: CSRBlock, library_size: FloatArray, rates: FloatArray, min_deviance: float
) -> tuple[IntArray, IntArray]:
    indptr = zeros(len(library_size) + 1, np.int64)
    indices = empty(len(rows.data), np.int32)
    n_outliers = 0
    for i in range(len(library_size)):
        for p in get_entry_range(rows, i):
            y = rows.data[p]
            mean = library_size[i] * rates[np.uint32(rows.indices[p])]
            # The squared Pearson residual bounds the deviance, which avoids most logarithms.
            # One branch on the least margin is more predictable than three.
            margin = fast_min(y - 1.5, y - 2 * mean)
            margin = fast_min(margin, (y - mean) * (y - mean) - min_deviance * mean)
            if margin > 0 and 2 * (y * np.log(y / mean) - y + mean) > min_deviance:
                indices[n_outliers] = rows.indices[p]
                n_outliers += 1
        indptr[i + 1] = n_outliers
    return indptr, indices[:n_outliers]


def normalize_variance(mean: FloatArray, variance: FloatArray) -> FloatArray:
    """Divide the variance of log values by roughly what sampling gives at their mean."""
    return variance / (np.minimum(mean, 0.5) + 0.05)
