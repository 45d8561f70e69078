"""Refine groups of cells by iterated linear discriminant analysis (LDA)."""

import numpy as np

from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_MAX_ITERATIONS = 50


def refine_groups(
    codes: IntArray,
    points: FloatArray,
    is_cell: BoolArray,
    min_size: int,
    context: ExecutionContext,
) -> IntArray:
    """Fit LDA to the group ``codes`` and reassign all ``points``, until no code changes.

    Rows outside the mask ``is_cell``, with the code -1, or in a group below ``min_size`` are
    assigned but not used for training. If no group has ``min_size`` cells, all codes are -1.
    """
    points = points.astype(np.float64)
    # The ridge separates groups along axes with no within-group variance.
    ridge = (1e-6 * points[is_cell].var() + 1e-30) * np.eye(points.shape[1])
    for _ in context.track_progress(range(_MAX_ITERATIONS), _MAX_ITERATIONS):
        sizes = np.bincount(codes[is_cell] + 1)[1:]
        classes = np.flatnonzero(sizes >= min_size)
        if not len(classes):
            return np.full_like(codes, -1)
        is_training = is_cell & np.isin(codes, classes)
        training_points = points[is_training]
        class_indices = np.searchsorted(classes, codes[is_training])
        sums = np.column_stack([np.bincount(class_indices, axis) for axis in training_points.T])
        means = sums / sizes[classes, None]
        residuals = training_points - means[class_indices]
        covariance = residuals.T @ residuals / len(residuals) + ridge
        coefficients = np.linalg.solve(covariance, means.T)
        intercepts = np.log(sizes[classes]) - np.sum(means * coefficients.T, 1) / 2
        predicted_codes = classes[(points @ coefficients + intercepts).argmax(1)]
        if np.array_equal(predicted_codes, codes):
            break
        codes = predicted_codes
    return codes
