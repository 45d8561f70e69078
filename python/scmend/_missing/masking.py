"""Mask observed values in the patterns of the missing ones, for training, validation and tests."""

import numpy as np

from scmend._kernels.masking import mask_by_pattern
from scmend._utils.types import BoolArray, FloatArray

_TEST_FRACTION = 0.06
_MAX_TEST_SIZE = 50_000
_MAX_SHIFTS = 16


def sample_mask(
    is_observed: BoolArray,
    patterns: BoolArray,
    rng: np.random.Generator,
    pattern_probability: FloatArray | float = 1.0,
    background_probability: FloatArray | float = 0.0,
) -> BoolArray:
    """Return a random mask of observed entries, given a missingness pattern for each row.

    An entry is masked with ``pattern_probability`` where ``patterns`` is true, and otherwise with
    ``background_probability``. Each is a scalar or has the shape (n_rows,).
    """
    return mask_by_pattern(
        np.ascontiguousarray(is_observed),
        np.ascontiguousarray(patterns),
        np.full(len(is_observed), pattern_probability, np.float64),
        np.full(len(is_observed), background_probability, np.float64),
        int(rng.integers(2**63)),
    )


def get_missingness_patterns(is_missing: BoolArray) -> BoolArray:
    """Return the partly missing rows of ``is_missing``, or if there are none the fully missing."""
    is_partial = is_missing.any(1) & ~is_missing.all(1)
    return is_missing[is_partial if is_partial.any() else is_missing.any(1)]


def sample_table_test_mask(is_missing: BoolArray, rng: np.random.Generator) -> BoolArray:
    """Select a test set by applying the missingness patterns of random rows to other rows."""
    patterns = rng.choice(get_missingness_patterns(is_missing), len(is_missing))
    return _sample_test_mask(~is_missing, patterns, rng)


def sample_series_test_mask(
    is_observed: BoolArray, is_missing: BoolArray, period: int, rng: np.random.Generator
) -> BoolArray:
    """Select a test set (n_series, n_times) by shifting ``is_missing`` by multiples of ``period``.

    The masked runs thus have the length and phase of the missing ones. Times that are absent from
    the frame are neither observed nor missing.
    """
    n_series, n_times = is_missing.shape
    is_incomplete = is_missing.any(1)
    n_shifts = int(np.clip(_TEST_FRACTION / is_missing[is_incomplete].mean(), 1, _MAX_SHIFTS))
    shifts = period * rng.integers(1, n_times // period, n_shifts)
    patterns = np.any([np.roll(is_missing, shift, 1) for shift in shifts], 0)
    # The sampling unit is a segment much longer than a run, so that few runs are truncated.
    segment_length = min(4 * max(get_max_run_length(is_missing), period), n_times)

    def split_into_segments(mask: BoolArray) -> BoolArray:
        return np.pad(mask, ((0, 0), (0, -n_times % segment_length))).reshape(-1, segment_length)

    # Complete series must not count toward the size of the test set.
    candidates = split_into_segments(is_observed & is_incomplete[:, None])
    test_mask = _sample_test_mask(candidates, split_into_segments(patterns), rng)
    return test_mask.reshape(n_series, -1)[:, :n_times]


def _sample_test_mask(
    is_observed: BoolArray, patterns: BoolArray, rng: np.random.Generator
) -> BoolArray:
    """Apply ``patterns`` to random rows until ``_TEST_FRACTION`` of the values are masked."""
    mask = sample_mask(is_observed, patterns, rng)
    order = rng.permutation(len(is_observed))
    row_counts = mask.sum(1)[order]
    preceding_counts = np.cumsum(row_counts) - row_counts
    # The fraction refers to the incomplete columns, since there may be just one.
    test_size = min(_TEST_FRACTION * is_observed[:, patterns.any(0)].sum(), _MAX_TEST_SIZE)
    mask[order[preceding_counts >= test_size]] = False
    return mask


def get_max_run_length(mask: BoolArray) -> int:
    """Return the largest number of consecutive true entries in any row of ``mask``."""
    edges = np.flatnonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))).ravel()))
    return int((edges[1::2] - edges[::2]).max(initial=0))


def sample_validation_rows(n_rows: int, block_size: int, rng: np.random.Generator) -> BoolArray:
    """Return a mask (n_rows,) of a tenth of the rows, in blocks of up to ``block_size``.

    Blocks keep correlated adjacent rows, such as those of one person, on one side of the split.
    """
    block_indices = np.arange(n_rows) // max(min(block_size, n_rows // 4), 1)
    n_blocks = int(block_indices[-1]) + 1
    return np.isin(block_indices, rng.permutation(n_blocks)[: max(n_blocks // 10, 1)])
