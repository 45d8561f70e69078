"""Split an axis into chunks, and subsample it."""

from collections.abc import Iterator

import numpy as np

from scmend._utils.types import IntArray


def iter_slices(size: int, chunk_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most ``chunk_size`` indices that cover ``range(size)``.

    The last slice stops at ``size``, so ``stop - start`` is always the length of a chunk. A
    ``chunk_size`` below 1 counts as 1, so that callers can pass ``max_values // n_columns``.
    """
    chunk_size = max(chunk_size, 1)
    for start in range(0, size, chunk_size):
        yield slice(start, min(start + chunk_size, size))


def get_evenly_spaced_indices(size: int, max_count: int) -> IntArray:
    """Return up to ``max_count`` evenly spaced indices from 0 to ``size - 1``, ascending."""
    if size <= max_count:
        return np.arange(size)
    return np.linspace(0, size - 1, max_count).astype(np.int64)


def get_stratified_indices(labels: IntArray, max_count: int) -> IntArray:
    """Return about ``max_count`` indices at most, sorted by label.

    Small labels are taken whole, and the others share the rest equally, in evenly spaced indices.
    """
    sizes = np.bincount(labels)
    ascending = np.sort(sizes)
    # The equal share of the labels from each one on, if all smaller labels are taken whole.
    shares = (max_count - ascending.cumsum() + ascending) // np.arange(len(sizes), 0, -1)
    max_size = max(int(shares.max()), 1)
    members = np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])
    return np.concatenate([x[get_evenly_spaced_indices(len(x), max_size)] for x in members])
