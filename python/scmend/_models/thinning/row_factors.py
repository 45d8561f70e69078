"""Preserve each cell's library size.

A factor on a pooled gene would break the ties among its zeros, which makes it a marker in a rank
test. The variable genes therefore take the whole correction, and there must be enough of them.
"""

import numpy as np

from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._utils.types import BoolArray, FloatArray


def select_rescaled_genes(
    observed: FloatArray, expected: FloatArray, is_pooled: BoolArray, min_fraction: float
) -> BoolArray:
    """Return the pooled genes that must become variable in each row, most abundant first.

    Rows are leaves or groups, and ``expected`` holds the counts of the pooled rates. If markers
    raise a population's library sizes, the pooled rates are too high there. The variable genes
    must absorb that difference, and hold ``min_fraction`` of the counts.
    """
    # The margin covers the rounding error of float32 sums.
    total = 1.0001 * observed.sum(1, keepdims=True)

    def is_sufficient(total: FloatArray, pooled_count: FloatArray, bias: FloatArray) -> BoolArray:
        variable_count = np.maximum(total - pooled_count, 0)
        # The square root allows for sampling noise.
        max_bias = HP.max_row_factor_bias * variable_count + np.sqrt(variable_count)
        return (np.abs(bias) <= max_bias) & (variable_count >= min_fraction * total)

    mask = is_pooled.astype(np.float32)
    pooled_count = np.vecdot(observed, mask)
    is_satisfied = is_sufficient(
        total[:, 0], pooled_count, np.vecdot(expected, mask) - pooled_count
    )
    # A nearly empty leaf or group must not cost all other cells their ties.
    rows = np.flatnonzero(~is_satisfied & (total[:, 0] >= HP.min_raked_count))
    is_rescaled = np.zeros(observed.shape, bool)
    if not len(rows):
        return is_rescaled
    order = np.argsort(observed.sum(0), kind="stable")
    mask = np.broadcast_to(mask, observed.shape)[rows]
    pooled_counts = observed[rows] * mask
    differences = expected[rows] * mask - pooled_counts
    # Column j describes the state in which only the j + 1 least abundant genes may be pooled.
    states = (array[:, order].cumsum(1) for array in (pooled_counts, differences))
    may_be_pooled = np.logical_or.accumulate(is_sufficient(total[rows], *states)[:, ::-1], 1)
    is_rescaled[np.ix_(rows, order[::-1])] = ~may_be_pooled
    return is_rescaled & is_pooled


def equalize_count_weights(
    mean: FloatArray, dispersion: FloatArray, variable_count: float
) -> tuple[FloatArray, float]:
    """Return the count weights of unstructured genes, and the SD that they add to a row sum.

    Unequal weights perturb a cell's total. They are pulled together until the ``variable_count``
    molecules of a typical cell can absorb that, but no gene's error exceeds that of its counts.
    """
    weights = dispersion * mean / (1 + dispersion * mean)
    variance = mean * (1 + dispersion * mean)

    def center(weights: FloatArray) -> tuple[FloatArray, float]:
        deviations = weights - variance @ weights / max(variance.sum(), 1e-30)
        return deviations, float(np.sqrt(variance @ deviations**2))

    deviations, sd = center(weights)
    shrinkage = 1 - min(1, HP.max_row_factor_sd * variable_count / max(sd, 1e-12))
    # The lower bound keeps a count of 1 above a count of 0 in float32.
    weights = np.maximum(weights - shrinkage * deviations, 2 * weights - 1).clip(1e-3)
    return weights, center(weights)[1]
