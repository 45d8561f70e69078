"""Iterative proportional fitting of each gene's table of populations x groups."""

import numpy as np

from scmend._kernels.arrays import empty
from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._utils.types import FloatArray, IntArray

_MAX_SWEEPS = 20


@jit_inline
def _match_levels(
    observed: FloatArray,
    expected: FloatArray,
    nodes: IntArray,
    levels: IntArray,
    min_count: float,
    sums: FloatArray,
    factors: FloatArray,
) -> float:
    """Update ``factors`` to match each level's total in each node; return the largest step."""
    n_populations, n_groups = observed.shape
    error = 0.0
    for first in range(n_populations):
        node = nodes[first]
        is_new = node >= 0
        for population in range(first):
            is_new &= nodes[population] != node
        if not is_new:
            continue
        for level in range(n_groups):
            sums[level, 0] = sums[level, 1] = 0
        for population in range(first, n_populations):
            if nodes[population] == node:
                for group in range(n_groups):
                    fitted = expected[population, group] * factors[population, group]
                    sums[levels[group], 0] += observed[population, group]
                    sums[levels[group], 1] += fitted
        for level in range(levels[n_groups - 1] + 1):
            count = sums[level, 0]
            mean = sums[level, 1]
            sums[level, 0] = count / mean if mean > 0 and max(count, mean) >= min_count else 1
            error = max(error, abs(sums[level, 0] - 1))
        for population in range(first, n_populations):
            if nodes[population] == node:
                for group in range(n_groups):
                    factors[population, group] *= sums[levels[group], 0]
    return error


@jit_kernel
def fit_group_tables(
    observed: FloatArray,
    expected: FloatArray,
    nodes: IntArray,
    levels: IntArray,
    min_count: float,
    min_total: float,
    tol: float,
    factors: FloatArray,
) -> FloatArray:
    """Update the ``factors`` on ``expected``; return each gene's largest step in the first sweep.

    The tables have the shape (n_genes, n_populations, n_groups). A sweep matches the totals of
    each effect, and then the gene's total if it reaches ``min_total``. Effect e has one total for
    each of its ``levels[e]`` and each set of populations with equal ``nodes[gene, e]``, except -1.
    The last group has the highest level. A total below ``min_count`` is not matched.
    """
    n_genes, n_populations, n_groups = observed.shape
    errors = empty(n_genes, np.float64)
    sums = empty((n_groups, 2), np.float64)
    for gene in range(n_genes):
        counts = observed[gene]
        means = expected[gene]
        table = factors[gene]
        for sweep in range(_MAX_SWEEPS):
            error = 0.0
            for effect in range(len(levels)):
                arguments = nodes[gene, effect], levels[effect], min_count, sums, table
                error = max(error, _match_levels(counts, means, *arguments))
            total = fitted = 0.0
            for population in range(n_populations):
                for group in range(n_groups):
                    total += counts[population, group]
                    fitted += means[population, group] * table[population, group]
            ratio = total / max(fitted, 1e-6) if total >= min_total else 1.0
            for population in range(n_populations):
                for group in range(n_groups):
                    table[population, group] *= ratio
            error = max(error, abs(ratio - 1))
            if sweep == 0:
                errors[gene] = error
            if error <= tol:
                break
    return errors
