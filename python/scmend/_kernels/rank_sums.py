"""Wilcoxon rank-sum statistics of all pairs of groups, from one sort of each gene's values."""

import numpy as np

from scmend._kernels.jit import jit_inline, jit_kernel
from scmend._utils.types import FloatArray, IntArray


@jit_inline
def _compute_tie_terms(tie_products: FloatArray, group_sizes: FloatArray, out: FloatArray) -> None:
    """Expand (s + t)^3 - (s + t), for ties of s cells of one group with t cells of another.

    ``tie_products[a, b]`` is the sum of s^2 t over the ties of groups a and b.
    """
    for a in range(len(group_sizes)):
        for b in range(len(group_sizes)):
            cross_terms = tie_products[a, b] + tie_products[b, a]
            cubes = tie_products[a, a] + tie_products[b, b] + 3 * cross_terms
            out[a, b] = cubes - group_sizes[a] - group_sizes[b]


@jit_kernel
def compute_pairwise_rank_sums(
    indptr: IntArray, values: FloatArray, groups: IntArray, group_sizes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Mann-Whitney U statistics, and the sums of t^3 - t over ties of size t.

    Both have shape (n_genes, n_groups, n_groups). Gene j has the ascending positive values
    ``values[indptr[j] : indptr[j + 1]]``, in cells of ``groups``; all other cells are zero.
    """
    n_groups = len(group_sizes)
    u_statistics, tie_terms = np.zeros((2, len(indptr) - 1, n_groups, n_groups))
    n_tied = np.zeros(n_groups)
    tied_groups = np.empty(n_groups, np.int64)
    for j in range(len(indptr) - 1):
        # The zeros are the first tie.
        n_smaller = group_sizes.copy()
        tie_products = np.zeros((n_groups, n_groups))
        for p in range(indptr[j], indptr[j + 1]):
            n_smaller[groups[p]] -= 1
        for a in range(n_groups):
            u_statistics[j, a] = n_smaller[a] * n_smaller / 2
            tie_products[a] = n_smaller[a] ** 2 * n_smaller
        p = indptr[j]
        while p < indptr[j + 1]:
            value = values[p]
            n_tied_groups = 0
            while p < indptr[j + 1] and values[p] == value:
                if not n_tied[groups[p]]:
                    tied_groups[n_tied_groups] = groups[p]
                    n_tied_groups += 1
                n_tied[groups[p]] += 1
                p += 1
            for k in range(n_tied_groups):
                a = tied_groups[k]
                u_row = u_statistics[j, a]
                tie_size = n_tied[a]
                for b in range(n_groups):
                    u_row[b] += tie_size * n_smaller[b]
                for m in range(n_tied_groups):
                    b = tied_groups[m]
                    u_row[b] += tie_size * n_tied[b] / 2
                    tie_products[a, b] += tie_size * tie_size * n_tied[b]
            for k in range(n_tied_groups):
                n_smaller[tied_groups[k]] += n_tied[tied_groups[k]]
                n_tied[tied_groups[k]] = 0
        _compute_tie_terms(tie_products, group_sizes, tie_terms[j])
    return u_statistics, tie_terms
