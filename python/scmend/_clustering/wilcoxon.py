"""Wilcoxon rank-sum tests between all pairs of groups, and each pair's marker genes."""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from scmend._clustering.labels import MIN_GROUP_SIZE, Labels
from scmend._kernels.rank_sums import compute_pairwise_rank_sums
from scmend._matrix import as_csr_array
from scmend._matrix.normalized import ObservedExpression
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message, Parameter
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

_MAX_GROUP_COUNT = 200
_MIN_DETECTION_RATE = 0.2
_MIN_LOG_FOLD_CHANGE = 0.5
_FALSE_DISCOVERY_RATE = 0.1
#: Two groups of at most this size get exact p-values if there are no ties, as in R.
_MAX_EXACT_GROUP_SIZE = 49
#: The number of nonzero values that are in memory at a time.
_VALUE_CHUNK_SIZE = 2**24
_GENE_CHUNK_SIZE = 16
_MARKER_DTYPES = {
    "group": int,
    "other": int,
    "gene": int,
    "log_fold_change": float,
    "q_value": float,
}


class PairwiseTests(NamedTuple):
    """Test results for the genes that pass the filters in at least one pair of groups."""

    #: Group codes, of shape (2, n_pairs).
    pairs: IntArray
    #: Column indices, of shape (n_genes,).
    gene_indices: IntArray
    #: Two-sided p-values, of shape (n_pairs, n_genes); NaN where a pair does not test a gene.
    p_values: FloatArray
    #: log1p of the mean normalized expression, of shape (n_groups, n_genes).
    log_means: FloatArray


def run_pairwise_tests(
    observed: ObservedExpression, groups: Labels, context: ExecutionContext
) -> PairwiseTests:
    """Test each pair of groups on the genes that pass the detection and fold-change filters."""
    sizes = groups.sizes
    tested_codes = np.flatnonzero(sizes >= MIN_GROUP_SIZE)
    if len(tested_codes) > _MAX_GROUP_COUNT:
        msg = Message(
            t"The labels in {Parameter('keys')} form {len(tested_codes):,} groups; at most "
            t"{_MAX_GROUP_COUNT} can be compared. Use coarser labels."
        )
        raise ValueError(msg)
    detected_counts, totals = observed.sum_by_label(
        [np.sign, np.expm1], groups.codes, observed.gene_indices, context
    )
    is_expressed = detected_counts / sizes[:, None] > _MIN_DETECTION_RATE
    log_means = np.log1p(totals / sizes[:, None])
    pairs = tested_codes[np.array(np.triu_indices(len(tested_codes), 1))]

    candidates = np.flatnonzero(is_expressed[tested_codes].any(0))
    is_tested = np.zeros((pairs.shape[1], len(candidates)), bool)
    for pair_index, pair in enumerate(pairs.T):
        first_mean, second_mean = log_means[np.ix_(pair, candidates)]
        is_changed = np.abs(first_mean - second_mean) > _MIN_LOG_FOLD_CHANGE
        is_tested[pair_index] = is_changed & is_expressed[np.ix_(pair, candidates)].any(0)
    selected = candidates[is_tested.any(0)]
    is_tested = is_tested[:, is_tested.any(0)]
    gene_indices = observed.gene_indices[selected]

    cell_indices = np.flatnonzero(np.isin(groups.codes, tested_codes))
    cell_codes = np.searchsorted(tested_codes, groups.codes[cell_indices])
    tested_sizes = sizes[tested_codes].astype(np.float64)
    batch_ids = detected_counts[:, selected].sum(0).cumsum() // _VALUE_CHUNK_SIZE
    p_value_blocks: list[FloatArray] = [np.empty((pairs.shape[1], 0))]
    for batch_id in np.unique(batch_ids):
        batch = gene_indices[batch_ids == batch_id]
        rows = observed.read_rows(batch, cell_indices, context)
        columns = as_csr_array(rows, len(batch)).tocsc()
        p_value_blocks += _test_columns(columns, cell_codes, tested_sizes, context)
    p_values = np.where(is_tested, np.hstack(p_value_blocks), np.nan)
    return PairwiseTests(pairs, gene_indices, p_values, log_means[:, selected])


def _test_columns(
    columns: sparse.csc_array, codes: IntArray, sizes: FloatArray, context: ExecutionContext
) -> list[FloatArray]:
    """Return p-values (n_pairs, n_genes) for consecutive chunks of the cells x genes matrix."""
    first, second = np.triu_indices(len(sizes), 1)

    def test_chunk(chunk: slice) -> FloatArray:
        indptr = columns.indptr[chunk.start : chunk.stop + 1].astype(np.int64)
        entries = slice(indptr[0], indptr[-1])
        indptr -= indptr[0]
        # Positive floats sort as their bit patterns do, so one key holds the value and the group.
        keys = columns.data[entries].view(np.uint32).astype(np.uint64) << np.uint64(32)
        keys |= codes[columns.indices[entries]].astype(np.uint64)
        for start, stop in pairwise(indptr):
            keys[start:stop].sort()
        values = (keys >> np.uint64(32)).astype(np.uint32).view(np.float32)
        u, tie_terms = compute_pairwise_rank_sums(indptr, values, keys.astype(np.uint32), sizes)
        return _compute_p_values(
            u[:, first, second], tie_terms[:, first, second], sizes[first], sizes[second]
        ).T

    return list(context.pool.map(test_chunk, iter_slices(columns.shape[1], _GENE_CHUNK_SIZE)))


def _compute_p_values(
    u: FloatArray, tie_terms: FloatArray, m: FloatArray, n: FloatArray
) -> FloatArray:
    """Return two-sided p-values of Mann-Whitney's ``u`` (n_genes, n_pairs) for sizes m and n."""
    variance = m * n / 12 * (m + n + 1 - tie_terms / ((m + n) * (m + n - 1)))
    z = (np.abs(u - m * n / 2) - 0.5) / np.sqrt(np.maximum(variance, 1e-30))
    p_values = 2 * special.ndtr(-z)
    for gene, pair in np.argwhere((tie_terms == 0) & (np.maximum(m, n) <= _MAX_EXACT_GROUP_SIZE)):
        lower_u = min(u[gene, pair], m[pair] * n[pair] - u[gene, pair])
        p_values[gene, pair] = 2 * _compute_exact_cdf(int(m[pair]), int(n[pair]))[int(lower_u)]
    return np.minimum(p_values, 1)


@cache
def _compute_exact_cdf(m: int, n: int) -> FloatArray:
    """Return P(U <= u) without ties, from the coefficients of the Gaussian binomial."""
    coefficients = [1] + [0] * (m * n)
    for i in range(1, m + 1):
        for u in reversed(range(n + i, len(coefficients))):
            coefficients[u] -= coefficients[u - n - i]
        for u in range(i, len(coefficients)):
            coefficients[u] += coefficients[u - i]
    return np.cumsum(np.array(coefficients, np.float64)) / math.comb(m + n, m)


def select_markers(tests: PairwiseTests, n_top_genes: int) -> pd.DataFrame:
    """Return each pair's significant genes with the largest absolute log fold change.

    Genes that tie with the last are included. Groups are codes, and genes are column indices.
    """
    from scipy.stats import false_discovery_control

    records = []
    for (group, other), p_values in zip(tests.pairs.T, tests.p_values, strict=True):
        tested = np.flatnonzero(~np.isnan(p_values))
        q_values = false_discovery_control(p_values[tested])
        log_fold_changes = tests.log_means[group, tested] - tests.log_means[other, tested]
        effects = np.where(q_values < _FALSE_DISCOVERY_RATE, np.abs(log_fold_changes), 0)
        min_effect = np.sort(effects)[-n_top_genes:].min(initial=np.inf)
        marker_count = np.count_nonzero((effects >= min_effect) & (effects > 0))
        records += [
            (group, other, tests.gene_indices[tested[i]], log_fold_changes[i], q_values[i])
            for i in np.argsort(-effects, kind="stable")[:marker_count]
        ]
    return pd.DataFrame(records, columns=list(_MARKER_DTYPES)).astype(_MARKER_DTYPES)
