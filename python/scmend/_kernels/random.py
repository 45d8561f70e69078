"""Exact random sampling with a counter-based generator.

A key is derived from a seed, a cell index and a gene index, so a variate does not depend on the
block or thread that computes it.
"""

import math
from typing import NamedTuple

import numpy as np

from scmend._kernels.arrays import empty
from scmend._kernels.csr import CSRBlock, get_entry_range
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._utils.types import FloatArray, IntArray

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
#: Counts below this are thinned by inversion of a tabulated CDF.
_TABLE_SIZE = 64
#: The number of leading bits of a key that index the table of draws.
_N_TABULATED_BITS = 10


@jit_inline
def derive_key(key: np.uint64, index: int) -> np.uint64:
    """Return the child ``index`` of ``key``: that output of SplitMix64, seeded with ``key``."""
    z = np.uint64(key) + (np.uint64(index) + np.uint64(1)) * _GOLDEN_GAMMA
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@jit_inline
def sample_uniform(key: np.uint64) -> float:
    """Convert ``key`` to a uniform variate in the open interval (0, 1)."""
    return (np.int64(key >> np.uint64(12)) + 0.5) * 2.0**-52


class BinomialTable(NamedTuple):
    """The distributions Binomial(n, ``probability``) for n below ``_TABLE_SIZE``."""

    probability: float
    cdf: FloatArray
    #: The draw by n and the leading bits of a key, flattened; -1 if these do not decide it. A last
    #: row of -1 stands for all other counts.
    draws: IntArray

    @classmethod
    def from_probability(cls, probability: float) -> BinomialTable:
        """Tabulate the CDFs by Pascal's recurrence."""
        cdf = np.ones((_TABLE_SIZE, _TABLE_SIZE))
        for n in range(1, _TABLE_SIZE):
            cdf[n, :n] = (1 - probability) * cdf[n - 1, :n]
            cdf[n, 1:n] += probability * cdf[n - 1, : n - 1]
        edges = np.linspace(0, 1, 2**_N_TABULATED_BITS + 1)
        draws = np.full((_TABLE_SIZE + 1, len(edges) - 1), -1, np.int8)
        for n, row in enumerate(cdf):
            lowest = row.searchsorted(edges[:-1], "right")
            draws[n] = np.where(row[lowest] >= edges[1:], lowest, -1)
        return cls(float(probability), cdf, draws.ravel())


@jit_kernel
def _sample_binomial(n: int, p: float, key: np.uint64) -> int:
    """Sample by Hörmann's (1993) BTRS, or by inversion if the mean is below 10; ``p`` <= 0.5."""
    odds = p / (1 - p)
    if n * p < 10:
        remainder = sample_uniform(key)
        mass = math.exp(n * math.log1p(-p))
        k = 0
        while 0 < mass < remainder and k < n:
            remainder -= mass
            mass *= odds * (n - k) / (k + 1)
            k += 1
        return k
    std = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * std
    a = -0.0873 + 0.0248 * b + 0.01 * p
    mode = math.floor((n + 1) * p)
    while True:
        u = sample_uniform(derive_key(key, 0)) - 0.5
        v = sample_uniform(derive_key(key, 1))
        key = derive_key(key, 2)
        margin = 0.5 - abs(u)
        k = math.floor((2 * a / margin + b) * u + n * p + 0.5)
        if k < 0 or k > n:
            continue
        if margin >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        envelope = v * (2.83 + 5.1 / b) * std / (a / margin**2 + b)
        log_ratio = math.lgamma(mode + 1) + math.lgamma(n - mode + 1)
        log_ratio -= math.lgamma(k + 1) + math.lgamma(n - k + 1)
        if math.log(envelope) <= log_ratio + (k - mode) * math.log(odds):
            return k


@jit_inline
def _thin_count(count: float, table: BinomialTable, key: np.uint64) -> float:
    """Sample from a binomial. The fractional part of ``count`` is one more trial of that weight."""
    n = int(count)
    p = table.probability
    if n < _TABLE_SIZE:
        successes = 0
        while sample_uniform(key) > table.cdf[n, successes]:
            successes += 1
    else:
        successes = _sample_binomial(n, p if p <= 0.5 else 1 - p, key)
        successes = successes if p <= 0.5 else n - successes
    if count > n and sample_uniform(derive_key(key, 3)) < p:
        return successes + (count - n)
    return np.float64(successes)


@jit_kernel
def thin_rows(
    block: CSRBlock, table: BinomialTable, seed: int, cell_indices: IntArray
) -> FloatArray:
    """Return ``block.data`` after binomial thinning, keyed by seed, cell index and column."""
    thinned = empty(len(block.data), np.float32)
    table_indices = empty(len(block.data), np.uint32)
    for i, cell_index in enumerate(cell_indices):
        cell_key = derive_key(np.uint64(seed), cell_index)
        # Without the table lookup, this loop vectorizes.
        for p in get_entry_range(block, i):
            count = block.data[p]
            is_tabulated = (count < np.float32(_TABLE_SIZE)) & (count == np.floor(count))
            n = np.int32(count if is_tabulated else np.float32(_TABLE_SIZE))
            bits = derive_key(cell_key, block.indices[p]) >> np.uint64(64 - _N_TABULATED_BITS)
            table_indices[p] = (n << _N_TABULATED_BITS) + np.int64(bits)
        for p in get_entry_range(block, i):
            draw = table.draws[table_indices[p]]
            thinned[p] = draw
            if draw < 0:
                key = derive_key(cell_key, block.indices[p])
                thinned[p] = _thin_count(block.data[p], table, key)
    return thinned


@jit_kernel
def sample_gamma(shapes: FloatArray, keys: IntArray) -> FloatArray:
    """Sample from Gamma(shape, 1) by Marsaglia and Tsang's (2000) method; overwrites ``keys``.

    Each round tries all pending variates. Its short loops, which append without a branch, let the
    processor overlap the variates.
    """
    size = len(shapes)
    draws = empty(size, np.float64)
    offsets = empty(size, np.float64)
    pending = empty(size, np.uint32)
    candidates = empty(size, np.uint32)
    points = empty((2, size), np.float64)
    n_small = np.uint64(0)
    for j, shape in enumerate(shapes):
        draws[j] = 1
        offsets[j] = shape + (shape < 1) - 1 / 3
        pending[j] = candidates[n_small] = j
        n_small += np.uint64(shape < 1)
    # A shape below 1 is raised by 1, and its variate is multiplied by uniform ** (1 / shape).
    for index in candidates[:n_small]:
        draws[index] = math.log(sample_uniform(keys[index])) / shapes[index]
    for index in candidates[:n_small]:
        draws[index] = math.exp(draws[index])
    n_pending = np.uint64(size)
    while n_pending:
        n_candidates = n_rejected = np.uint64(0)
        for index in pending[:n_pending]:
            keys[index] = key = derive_key(keys[index], 0)
            a = 2 * sample_uniform(key) - 1
            b = 2 * sample_uniform(derive_key(key, 1)) - 1
            points[0, n_candidates] = a
            points[1, n_candidates] = squared_radius = a * a + b * b
            candidates[n_candidates] = pending[n_rejected] = index
            n_candidates += np.uint64(squared_radius < 1)
            n_rejected += np.uint64(squared_radius >= 1)
        for k in range(n_candidates):
            points[0, k] *= math.sqrt(-2 * math.log(points[1, k]) / points[1, k])
        for k in range(n_candidates):
            points[1, k] = (1 + points[0, k] / math.sqrt(9 * offsets[candidates[k]])) ** 3
        for k in range(n_candidates):
            index = candidates[k]
            normal = points[0, k]
            v = points[1, k]
            d = offsets[index]
            u = sample_uniform(derive_key(keys[index], 2))
            if v > 0 and (
                u < 1 - 0.0331 * normal**4
                or math.log(u) < normal**2 / 2 + d * (1 - v + math.log(v))
            ):
                draws[index] *= d * v
            else:
                pending[n_rejected] = index
                n_rejected += np.uint64(1)
        n_pending = n_rejected
    return draws
