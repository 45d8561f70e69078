"""Test each row's ranked principal coordinates against the order statistics of Gaussian noise."""

import math
from typing import NamedTuple

import numpy as np

from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._kernels.pca import compute_dense_pca
from scmend._utils.types import FloatArray, IntArray

#: A variance below this fraction of the largest eigenvalue is rounding error.
_VARIANCE_RTOL = 1e-14


class RankTest(NamedTuple):
    """Constants of the test. Arrays have one value per rank, from the largest square down."""

    fdr: float
    #: Squares with a p-value of ``fdr``. A smaller one is never significant.
    lower_critical_values: FloatArray
    #: Squares at the smallest Benjamini-Hochberg threshold. A larger one is always significant.
    upper_critical_values: FloatArray
    #: The log of the binomial coefficient (n_columns, rank).
    log_binomial_coefficient: FloatArray


@jit_inline
def _estimate_noise_variance(eigenvalues: FloatArray, medians: FloatArray, n_rows: int) -> float:
    """Match the median of the descending ``eigenvalues`` below the Marchenko-Pastur edge."""
    n = len(eigenvalues)
    rank = 0
    upper_edge = (math.sqrt(n_rows - 1) + math.sqrt(n)) ** 2
    while True:
        median = (eigenvalues[(rank + n - 1) // 2] + eigenvalues[(rank + n) // 2]) / 2
        variance = median / medians[rank]
        n_above_edge = min(np.sum(eigenvalues > variance * upper_edge), n // 2)
        if n_above_edge <= rank:
            return variance
        rank = n_above_edge


@jit_inline
def _compute_p_value(square: float, k: int, test: RankTest) -> float:
    """Return the probability that more than ``k`` squared standard normals reach ``square``."""
    n = len(test.log_binomial_coefficient)
    probability = math.erfc(math.sqrt(square / 2))
    term = math.exp(
        test.log_binomial_coefficient[k]
        + (k + 1) * math.log(probability)
        + (n - k - 1) * math.log1p(-probability)
    )
    total = term
    odds = probability / (1 - probability)
    for j in range(k + 1, n):
        term *= odds * (n - j) / (j + 1)
        total += term
        if term < 1e-12 * total:
            break
    return total


@jit_inline
def _sort_descending(values: FloatArray, order: IntArray) -> None:
    """Sort ``values`` in place, and write the permutation to ``order``.

    Shellsort is fast on nearly sorted input and, unlike NumPy's sort, does not allocate.
    """
    for j in range(len(values)):
        order[j] = j
    stride = max(len(values) // 9, 1)
    while stride:
        for j in range(stride, len(values)):
            value = values[j]
            column = order[j]
            index = j
            while index >= stride and values[index - stride] < value:
                values[index] = values[index - stride]
                order[index] = order[index - stride]
                index -= stride
            values[index] = value
            order[index] = column
        stride = 0 if stride == 1 else max(stride // 3, 1)


@jit_kernel
def keep_ranked_coordinates(
    values: FloatArray, medians: FloatArray, sigma: float, test: RankTest
) -> tuple[FloatArray, float]:
    """Reconstruct ``values`` from each row's significant principal coordinates.

    Return the reconstruction and the noise standard deviation, which is estimated if ``sigma`` is
    0. ``medians[r]`` is the median eigenvalue of unit noise, with a signal of rank r removed.
    """
    n_rows, n_columns = values.shape
    mean, centered, eigenvalues, axes = compute_dense_pca(values)
    variance = sigma**2 if sigma else _estimate_noise_variance(eigenvalues, medians, n_rows)
    if variance <= _VARIANCE_RTOL * eigenvalues[0] or variance == 0:
        return values, 0.0
    coordinates = centered @ axes
    n_tests = n_rows * n_columns
    squares = np.empty(n_columns)
    order = np.empty((n_rows, n_columns), np.int32)
    # A test's step is the first Benjamini-Hochberg threshold above its p-value. A histogram of the
    # steps replaces the sort of all p-values.
    steps = np.empty((n_rows, n_columns), np.int64)
    step_counts = np.zeros(n_tests + 2, np.int64)
    for i in range(n_rows):
        for j in range(n_columns):
            squares[j] = coordinates[i, j] ** 2 / variance
        _sort_descending(squares, order[i])
        for k in range(n_columns):
            step = 1 if squares[k] >= test.upper_critical_values[k] else n_tests + 1
            if test.lower_critical_values[k] <= squares[k] < test.upper_critical_values[k]:
                p_value = _compute_p_value(squares[k], k, test)
                step = min(int(p_value * n_tests / test.fdr) + 1, n_tests)
            steps[i, k] = step
            step_counts[step] += 1
    n_rejected = 0
    max_step = 0
    for step in range(1, n_tests + 1):
        n_rejected += step_counts[step]
        max_step = step if n_rejected >= step else max_step
    for i in range(n_rows):
        # Each row retains its ranks up to the first that is not significant.
        is_retained = True
        for k in range(n_columns):
            is_retained = is_retained and steps[i, k] <= max_step
            coordinates[i, order[i, k]] *= is_retained
    return coordinates @ axes.T + mean, math.sqrt(variance)
