"""Test a difference in rate with cells as the units."""

from typing import NamedTuple

import numpy as np
from scipy import special

from scmend._differential.normalization import MIN_EXPECTED_COUNT, estimate_log_offset
from scmend._differential.sums import CellSums
from scmend._utils.types import FloatArray

PSEUDOCOUNT = 0.5


class GeneTests(NamedTuple):
    """The result of one comparison, before shrinkage. Each field has shape (n_genes,)."""

    scores: FloatArray
    p_values: FloatArray
    #: Natural logarithms of the fold changes.
    log_changes: FloatArray
    standard_errors: FloatArray
    #: The standard errors under the null hypothesis, which do not depend on the scores.
    null_errors: FloatArray


class CellTestResult(NamedTuple):
    """The tests, and the regression terms that remove their noise from a correlated statistic."""

    tests: GeneTests
    #: For each arm, its total library size after the composition correction.
    sizes: FloatArray
    #: The difference in rate over its variance, of shape (n_genes,).
    scaled_differences: FloatArray


def run_cell_test(sums: CellSums) -> CellTestResult:
    """Compare the counts per unit of library size between the two sets of ``sums``.

    The variance is the larger of the sandwich estimate and the pooled one. With skewed counts and
    unequal groups, the first is too small if the small group is low, and the second if it is high.
    """
    counts = sums.counts
    total_counts = counts.sum(0)
    residual_squares = sums.sum_squared_residuals(counts / sums.sizes)
    residual_squares *= sums.n_cells / (sums.n_cells - 1)
    dispersions = np.maximum(residual_squares / np.maximum(counts, PSEUDOCOUNT), 1)
    log_variances = (dispersions / (counts + PSEUDOCOUNT)).sum(0)

    log_rates = np.log((counts + PSEUDOCOUNT) / sums.sizes)
    is_abundant = total_counts * sums.sizes.min() / sums.sizes.sum() >= MIN_EXPECTED_COUNT
    offset = estimate_log_offset(
        (log_rates[0] - log_rates[1])[is_abundant], log_variances[is_abundant]
    )
    factors = np.exp([[offset / 2], [-offset / 2]])
    sizes = sums.sizes * factors

    pooled_rates = total_counts / sizes.sum()
    pooled_squares = sums.sum_squared_residuals(pooled_rates * factors).sum(0)
    pooled_variances = np.maximum(pooled_squares, total_counts) / sizes.prod()
    variances = np.maximum((residual_squares / sizes**2).sum(0), pooled_variances)
    differences = counts[0] / sizes[0] - counts[1] / sizes[1]
    scores = differences / np.sqrt(variances)
    # A pseudocount at the pooled rate keeps the sign of the difference.
    rates = (counts + PSEUDOCOUNT) / (sizes + PSEUDOCOUNT / pooled_rates)
    tests = GeneTests(
        scores,
        2 * special.stdtr(sums.n_cells.sum() - 2, -np.abs(scores)),
        np.log(rates[0] / rates[1]),
        np.sqrt(log_variances),
        np.sqrt(pooled_variances) / pooled_rates,
    )
    return CellTestResult(tests, sizes.ravel(), differences / variances)
