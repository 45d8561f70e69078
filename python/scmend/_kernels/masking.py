"""Random masking of entries."""

import numpy as np

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.csr import CSRBlock
from scmend._kernels.jit import jit_kernel
from scmend._kernels.random import derive_key, sample_uniform
from scmend._utils.types import BoolArray, FloatArray, IntArray


@jit_kernel
def sample_entries(
    block: CSRBlock,
    log_weights: FloatArray,
    sample_size: int,
    min_candidates: int,
    seed: int,
    cell_indices: IntArray,
) -> BoolArray:
    """Return a mask of ``sample_size`` entries per row, sampled by weight without replacement.

    Only entries with a positive weight are candidates. Rows with fewer than ``min_candidates`` or
    ``sample_size`` of them are skipped.
    """
    is_selected = zeros(len(block.data), np.bool_)
    for i, cell_index in enumerate(cell_indices):
        start = block.indptr[i]
        cell_key = derive_key(np.uint64(seed), cell_index)
        row_log_weights = log_weights[start : block.indptr[i + 1]]
        if np.sum(row_log_weights > -np.inf) < max(min_candidates, sample_size):
            continue
        # The Gumbel top-k method, negated: the smallest keys are the sample.
        sort_keys = empty(len(row_log_weights), np.float64)
        for k in range(len(row_log_weights)):
            u = sample_uniform(derive_key(cell_key, block.indices[start + k]))
            sort_keys[k] = np.log(-np.log(u)) - row_log_weights[k]
        for _ in range(sample_size):
            index = np.argmin(sort_keys)
            is_selected[start + index] = True
            sort_keys[index] = np.inf
    return is_selected


@jit_kernel
def mask_by_pattern(
    is_observed: BoolArray,
    patterns: BoolArray,
    pattern_probability: FloatArray,
    background_probability: FloatArray,
    seed: int,
) -> BoolArray:
    """Return a random mask of observed entries that follows a missingness pattern in each row.

    Entry (i, j) is masked with ``pattern_probability[i]`` if ``patterns[i, j]`` is true, and
    otherwise with ``background_probability[i]``.
    """
    is_masked = empty(is_observed.shape, np.bool_)
    for i in range(len(is_observed)):
        row_key = derive_key(np.uint64(seed), i)
        for j in range(is_observed.shape[1]):
            probability = pattern_probability[i] if patterns[i, j] else background_probability[i]
            is_masked[i, j] = (
                is_observed[i, j]
                and probability > 0
                and sample_uniform(derive_key(row_key, j)) < probability
            )
    return is_masked
