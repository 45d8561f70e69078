"""Assemble blocks of the imputed matrix."""

import numpy as np

from scmend._kernels.arrays import empty, zeros
from scmend._kernels.csr import CSRBlock, get_entry_range
from scmend._kernels.jit import jit_kernel
from scmend._kernels.random import derive_key, sample_gamma
from scmend._kernels.simd import SIMD_WIDTH, load, store
from scmend._kernels.simd_math import log1p
from scmend._utils.types import BoolArray, FloatArray, IntArray


@jit_kernel
def add_excess_counts(
    rows: CSRBlock, count_cap: FloatArray, multipliers: FloatArray, out: FloatArray
) -> None:
    """Add the part of each count above its cap, times its row's multiplier, to ``out``."""
    for i in range(len(out)):
        for p in get_entry_range(rows, i):
            j = np.uint32(rows.indices[p])
            if rows.data[p] > count_cap[j]:
                out[i, j] += (rows.data[p] - count_cap[j]) * multipliers[i]


@jit_kernel
def write_counts(
    rows: CSRBlock, is_observed: BoolArray, multipliers: FloatArray, out: FloatArray
) -> None:
    """Set the columns ``is_observed`` of ``out`` to the counts times their row's multiplier."""
    columns = np.flatnonzero(is_observed)
    for i in range(len(out)):
        for j in columns:
            out[i, j] = 0
        for p in get_entry_range(rows, i):
            if is_observed[rows.indices[p]]:
                out[i, rows.indices[p]] = rows.data[p] * multipliers[i]


@jit_kernel
def sample_posterior(
    values: FloatArray,
    rows: CSRBlock,
    count_cap: FloatArray,
    dispersion: FloatArray,
    rates: FloatArray,
    library_size: FloatArray,
    seed: int,
    cells: IntArray,
    genes: IntArray,
) -> None:
    """Replace each value by a draw from its gamma posterior, of shape 1 / dispersion + count.

    A value is the posterior mean or, where ``rates`` is not 0, the prior mean. ``cells`` and
    ``genes`` key the random streams, so a draw does not depend on the block.
    """
    counts = zeros(len(genes), np.float64)
    shapes = empty(len(genes), np.float64)
    keys = empty(len(genes), np.uint64)
    columns = empty(len(genes), np.uint32)
    prior_shapes = empty(len(genes), np.float64)
    for j in range(len(genes)):
        prior_shapes[j] = 1 / np.float64(dispersion[j])
    for i in range(len(values)):
        counts[:] = 0
        for p in get_entry_range(rows, i):
            counts[rows.indices[p]] = min(rows.data[p], count_cap[rows.indices[p]])
        key = derive_key(np.uint64(seed), cells[i])
        size = np.uint64(0)
        for j in range(len(genes)):
            columns[size] = j
            shapes[size] = prior_shapes[j] + counts[j]
            keys[size] = derive_key(key, genes[j])
            size += np.uint64(values[i, j] > 0)
        for k, draw in enumerate(sample_gamma(shapes[:size], keys)):
            column = columns[k]
            rate = rates[column]
            exposure = library_size[i] * rate if rate else counts[column]
            values[i, column] *= draw / (prior_shapes[column] + exposure)


@jit_kernel
def log1p_inplace(values: FloatArray, multiplier: float) -> None:
    """Replace each value by ``multiplier * log1p(value)``."""
    n_vectorized = values.shape[1] - values.shape[1] % SIMD_WIDTH
    remainder = zeros((1, SIMD_WIDTH), np.float32)
    for i in range(len(values)):
        for j in range(0, n_vectorized, SIMD_WIDTH):
            store(values, i, j, log1p(load(values, i, j)) * multiplier)
        for j in range(n_vectorized, values.shape[1]):
            remainder[0, j - n_vectorized] = values[i, j]
        store(remainder, 0, 0, log1p(load(remainder, 0, 0)) * multiplier)
        for j in range(n_vectorized, values.shape[1]):
            values[i, j] = remainder[0, j - n_vectorized]
