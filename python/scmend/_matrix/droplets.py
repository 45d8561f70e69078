"""Separate cells from the empty droplets of an unfiltered matrix, by library size."""

import numpy as np

from scmend._utils.types import FloatArray, IntArray

#: A matrix is unfiltered if its median nonzero library size is at most this many counts, and at
#: most this fraction of the cells' count-weighted median. Filtered data rarely meet either limit.
_MAX_DROPLET_MEDIAN = 100
_MAX_DROPLET_MEDIAN_FRACTION = 1 / 20
#: In an unfiltered matrix, a cell exceeds this fraction of the cells' count-weighted median.
_MIN_CELL_FRACTION = 1 / 10
#: Fewer barcodes with a large library size are outliers, not the cells.
_MIN_CELL_COUNT = 50


def find_cell_indices(library_sizes: FloatArray) -> IntArray:
    """Return the ascending indices of the barcodes that have counts and are not empty droplets.

    For filtered data, these are all indices at which ``library_sizes`` is positive.
    """
    indices = np.flatnonzero(library_sizes > 0)
    if len(indices) <= _MIN_CELL_COUNT:
        return indices
    positive_sizes = library_sizes[indices]
    median = np.median(positive_sizes)
    if median > _MAX_DROPLET_MEDIAN:
        return indices
    cell_size = _estimate_cell_library_size(positive_sizes)
    if median > _MAX_DROPLET_MEDIAN_FRACTION * cell_size:
        return indices
    return indices[positive_sizes > _MIN_CELL_FRACTION * cell_size]


def _estimate_cell_library_size(library_sizes: FloatArray) -> float:
    """Return the largest size that is the count-weighted median of the sizes above a tenth of it.

    Empty droplets can hold most of the counts, so no quantile of all barcodes locates the cells.
    The estimate starts at the largest library sizes and decreases to its first fixed point.
    """
    sizes = np.sort(library_sizes)
    sizes = np.minimum(sizes, sizes[-_MIN_CELL_COUNT])
    cumulative_counts = np.concatenate([[0], sizes.cumsum(dtype=np.float64)])
    estimate = sizes[-1]
    while True:
        start = np.searchsorted(sizes, _MIN_CELL_FRACTION * estimate, side="right")
        midpoint = (cumulative_counts[start] + cumulative_counts[-1]) / 2
        weighted_median = sizes[np.searchsorted(cumulative_counts, midpoint) - 1]
        if weighted_median >= estimate:
            return float(estimate)
        estimate = weighted_median
