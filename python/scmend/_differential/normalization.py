"""Correct library sizes for composition, on the assumption that most genes do not change."""

import numpy as np

from scmend._utils.types import FloatArray

#: The logarithm of a count is nearly unbiased from this expected count.
MIN_EXPECTED_COUNT = 5
#: With fewer genes, the library size is the better estimate.
_MIN_GENE_COUNT = 20
#: Added to each variance, so that the few most abundant genes do not decide alone.
_BASELINE_VARIANCE = 0.01
_BIWEIGHT_CUTOFF = 4.0
_N_ITERATIONS = 8


def estimate_log_offset(log_ratios: FloatArray, variances: FloatArray) -> float:
    """Return Tukey's biweight location of the genes' ``log_ratios``, or 0 for too few genes."""
    if len(log_ratios) < _MIN_GENE_COUNT:
        return 0.0
    precisions = 1 / (variances + _BASELINE_VARIANCE)
    offset = np.median(log_ratios)
    squares = (log_ratios - offset) ** 2 * precisions
    squared_cutoff = _BIWEIGHT_CUTOFF**2 * max(np.median(squares) / 0.455, 1e-12)
    for _ in range(_N_ITERATIONS):
        squares = (log_ratios - offset) ** 2 * precisions
        weights = precisions * np.maximum(1 - squares / squared_cutoff, 0) ** 2
        offset = weights @ log_ratios / weights.sum()
    return float(offset)
