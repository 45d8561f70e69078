"""The conditional distribution of the missing entries of multivariate normal rows."""

import numpy as np

from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, load, store
from scmend._utils.types import BoolArray, FloatArray, IntArray

_MIN_WITHIN_CLASS_VARIANCE = 0.05
#: Keeps the log of a probability finite, and its gradients normal numbers.
_MIN_LOG_ODDS = -30.0


@jit_kernel
def solve_conditional_gaussian(
    values: FloatArray, is_missing: BoolArray, precision: FloatArray, rhs: FloatArray
) -> FloatArray:
    """Solve ``precision[m][:, m] @ values[i, m] = rhs[i, m]`` in place, for ``m = is_missing[i]``.

    Return the conditional variances, the diagonal of that submatrix's inverse, in an array of the
    shape of ``values`` that is 1 at observed entries.
    """
    n_columns = values.shape[1]
    variances = np.ones(values.shape, np.float32)
    missing_columns = np.empty(n_columns, np.uint32)
    # The augmented matrix, with the right-hand side in column 0.
    system = np.zeros((n_columns, n_columns + 1 + SIMD_WIDTH), np.float32)
    for i in range(len(values)):
        n_missing = 0
        for j in range(n_columns):
            missing_columns[n_missing] = j
            n_missing += is_missing[i, j]
        for a in range(n_missing):
            system[a, 0] = rhs[i, missing_columns[a]]
            for b in range(n_missing):
                system[a, b + 1] = precision[missing_columns[a], missing_columns[b]]
            system[a, n_missing + 1 : n_missing + 1 + SIMD_WIDTH] = 0
        # In-place Gauss-Jordan inversion; a positive definite matrix needs no pivoting.
        for k in range(n_missing):
            scale = np.float32(1) / system[k, k + 1]
            system[k, k + 1] = 1
            for j in range(0, n_missing + 1, SIMD_WIDTH):
                store(system, k, j, load(system, k, j) * scale)
            for a in range(n_missing):
                if a != k:
                    factor = system[a, k + 1]
                    system[a, k + 1] = 0
                    for j in range(0, n_missing + 1, SIMD_WIDTH):
                        store(system, a, j, load(system, a, j) - load(system, k, j) * factor)
        for a in range(n_missing):
            values[i, missing_columns[a]] = system[a, 0]
            variances[i, missing_columns[a]] = system[a, a + 1]
    return variances


@jit_kernel
def compute_class_probabilities(
    logits: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    is_requested: BoolArray,
    class_offsets: IntArray,
    class_features: IntArray,
    class_z_scores: FloatArray,
) -> FloatArray:
    """Add linear discriminants to ``logits`` (n_rows, n_classes), and take each column's softmax.

    ``means`` and ``variances`` are the conditional moments of the features. Column ``j`` has the
    classes from ``class_offsets[j]`` to ``class_offsets[j + 1]``. Their probabilities are zero
    outside ``is_requested`` (n_rows, n_columns).
    """
    probabilities = np.zeros(logits.shape, np.float32)
    scores = np.empty(logits.shape[1])
    for i in range(len(logits)):
        for j in range(is_requested.shape[1]):
            if not is_requested[i, j]:
                continue
            classes = range(class_offsets[j], class_offsets[j + 1])
            max_score = -np.inf
            for k in classes:
                variance = min(max(variances[i, class_features[k]], _MIN_WITHIN_CLASS_VARIANCE), 1)
                centered = means[i, class_features[k]] - (1 - variance) * class_z_scores[k] / 2
                scores[k] = logits[i, k] + centered * class_z_scores[k] / variance
                max_score = max(max_score, scores[k])
            total = 0.0
            for k in classes:
                scores[k] = np.exp(max(scores[k] - max_score, _MIN_LOG_ODDS))
                total += scores[k]
            for k in classes:
                probabilities[i, k] = scores[k] / total
    return probabilities
