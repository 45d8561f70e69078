"""Find a row or column of unknown name whose values cannot be counts like the others."""

import numpy as np
from scipy import sparse

#: Coordinates and QC metrics are nonzero nearly everywhere.
_MIN_NONZERO_FRACTION = 0.9
#: Fewer rows or columns are no basis for a comparison.
_MIN_AXIS_SIZE = 8


def find_non_count_column(
    matrix: sparse.sparray, *, min_ratio: float, max_column_count: int
) -> tuple[int, str] | None:
    """Return the index of a column that is not counts and the evidence, or ``None``.

    A group of at most ``max_column_count`` columns is reported if its totals exceed all others by
    ``min_ratio``, or if only it holds fractions. So is a column that is the sum of the others.
    """
    row_count, column_count = matrix.shape
    if min(matrix.shape) < _MIN_AXIS_SIZE:
        return None
    nonzero_counts = matrix.count_nonzero(axis=0)
    is_dense = nonzero_counts >= _MIN_NONZERO_FRACTION * row_count
    if not is_dense.any():
        return None
    totals = matrix.sum(0, dtype=np.float64)
    order = np.argsort(-totals, kind="stable")
    largest = int(order[0])
    max_group_size = min(max_column_count, column_count // 3)
    for size in range(1, max_group_size + 1):
        group_total, next_total = totals[order[size - 1 : size + 1]]
        if is_dense[order[:size]].all() and group_total >= min_ratio * next_total > 0:
            return (
                largest,
                f"its total is {totals[largest] / next_total:,.0f} times the largest other",
            )
    if is_dense[largest] and np.isclose(2 * totals[largest], totals.sum(), rtol=1e-6):
        values = matrix[:, [largest]].toarray().ravel()
        if np.allclose(2 * values, matrix.sum(1, dtype=np.float64), rtol=1e-5):
            return largest, "its values are the sums of the others"
    is_fraction = matrix.copy()
    is_fraction.data = matrix.data != np.rint(matrix.data)
    fraction_counts = is_fraction.sum(0)
    fractional = np.flatnonzero(fraction_counts)
    if 0 < len(fractional) <= max_group_size:
        index = int(fractional[0])
        if fraction_counts[index] >= _MIN_NONZERO_FRACTION * row_count:
            return index, "it holds fractions, and the others hold integers"
    return None
