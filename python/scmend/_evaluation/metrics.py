"""Metrics of an estimate: a non-negative (n_cells, n_genes) matrix on the count scale.

``scipy.stats`` and scikit-learn are imported where they are used, because both are slow to load.
"""

import numpy as np
from scipy import sparse, special

from scmend._evaluation.preprocessing import sum_axis
from scmend._matrix import as_dense_array
from scmend._utils.parallel import limit_openmp_threads
from scmend._utils.types import BoolArray, FloatArray, IntArray

type Estimate = FloatArray | sparse.csr_array

#: Mixture weights of the mean profile. The first keeps the likelihood of a predicted zero finite.
_MIXTURE_WEIGHTS = (1e-3, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 0.97)
_N_RAKING_ITERATIONS = 3
_MIN_GROUP_SIZE = 30
_MAX_CLUSTERS = 8
_FALSE_DISCOVERY_RATE = 0.05
_MIN_LOG2_FOLD_CHANGE = 0.25
_CORRELATION_THRESHOLD = 0.3
#: A gene is off in a label whose rate is below this fraction of the highest label's rate, if that
#: highest rate would give the label ``_MIN_MARKER_COUNT`` molecules.
_MAX_OFF_RATE_RATIO = 0.1
_MIN_MARKER_COUNT = 100
#: Fewer held-out molecules give the leakage a standard error above 5%.
_MIN_LEAKAGE_MOLECULES = 400


class _MaskedEstimate:
    """An estimate with zeros at the ``masked`` entries. It copies only the rows that have any."""

    def __init__(self, estimate: Estimate, masked: sparse.coo_matrix) -> None:
        self._estimate = estimate
        self._rows, inverse_indices = np.unique(masked.row, return_inverse=True)
        self._masked_rows = as_dense_array(estimate[self._rows])
        self._masked_rows[inverse_indices, masked.col] = 0

    def sum_rows(self, gene_factors: FloatArray) -> FloatArray:
        sums = self._estimate @ gene_factors
        sums[self._rows] = self._masked_rows @ gene_factors
        return sums

    def sum_columns(self, cell_factors: FloatArray) -> FloatArray:
        other_factors = cell_factors.copy()
        other_factors[self._rows] = 0
        return other_factors @ self._estimate + cell_factors[self._rows] @ self._masked_rows


def compute_held_out_gains(
    estimate: Estimate,
    train: sparse.csr_matrix,
    held_out: sparse.coo_matrix,
    masked: sparse.coo_matrix,
) -> tuple[float, float]:
    """Return the recalibrated and the uncalibrated gain, in nats per held-out molecule.

    The gain is the multinomial log-likelihood of ``held_out`` minus that under the mean profile of
    ``train``. Recalibration rakes ``estimate`` to the margins of ``train`` and mixes it with the
    mean profile at the best weight. The ``masked`` entries have no held-out molecules, so they are
    excluded from both distributions.
    """
    library_size = sum_axis(train, 1)
    gene_totals = sum_axis(train, 0)
    rows = held_out.row
    columns = held_out.col
    masked_estimate = _MaskedEstimate(estimate, masked)
    unmasked_totals = gene_totals.sum() - (masked > 0) @ gene_totals
    unnormalized_ratio = estimate[rows, columns] * unmasked_totals[rows] / gene_totals[columns]

    def compute_gain(gene_factors: FloatArray, weights: tuple[float, ...]) -> float:
        row_sums = np.maximum(masked_estimate.sum_rows(gene_factors), 1e-30)
        likelihood_ratio = unnormalized_ratio * gene_factors[columns] / row_sums[rows]
        return max(
            np.average(np.log(weight + (1 - weight) * likelihood_ratio), weights=held_out.data)
            for weight in weights
        )

    gene_factors = np.ones(len(gene_totals), np.float32)
    uncalibrated_gain = compute_gain(gene_factors, _MIXTURE_WEIGHTS[:1])
    for _ in range(_N_RAKING_ITERATIONS):
        row_sums = np.maximum(masked_estimate.sum_rows(gene_factors), 1e-12)
        cell_factors = (library_size / row_sums).astype(np.float32)
        column_sums = np.maximum(masked_estimate.sum_columns(cell_factors), 1e-12)
        gene_factors = (gene_totals / column_sums).astype(np.float32)
    return compute_gain(gene_factors, _MIXTURE_WEIGHTS), uncalibrated_gain


def compute_masked_errors(estimate: Estimate, masked: sparse.coo_matrix) -> tuple[float, float]:
    """Return the MSE and Pearson's r of log1p values at the stored entries of ``masked``."""
    if not masked.nnz:
        return np.nan, np.nan
    truth, predicted = np.log1p([masked.data, estimate[masked.row, masked.col]], dtype=np.float64)
    has_variance = np.ptp(truth) > 0 and np.ptp(predicted) > 0
    correlation = np.corrcoef(truth, predicted)[0, 1] if has_variance else np.nan
    return np.mean((truth - predicted) ** 2), correlation


def compute_false_marker_rate(log_values: FloatArray, labels: IntArray) -> float:
    """Return the fraction of the genes in ``log_values`` that are called as markers of any label.

    The test is that of ``scanpy.tl.rank_genes_groups(method="wilcoxon")``: two-sided, against all
    other cells, and without a tie correction. A marker also passes a fold change threshold. Label
    -1 is missing and is not tested. The result is NaN if no label is large enough.
    """
    from scipy import stats

    n_cells = len(labels)
    ranks = stats.rankdata(log_values, axis=0)
    marker_masks = []
    for label, size in enumerate(np.bincount(labels[labels >= 0])):
        if min(size, n_cells - size) < _MIN_GROUP_SIZE:
            continue
        in_group = labels == label
        statistic = ranks[in_group].sum(0, dtype=np.float64) - size * (n_cells + 1) / 2
        z_scores = statistic / np.sqrt(size * (n_cells - size) * (n_cells + 1) / 12)
        p_values = stats.false_discovery_control(2 * special.ndtr(-np.abs(z_scores)))
        group_mean = np.expm1(log_values[in_group].mean(0)) + 1e-9
        rest_mean = np.expm1(log_values[~in_group].mean(0)) + 1e-9
        has_fold_change = np.abs(np.log2(group_mean / rest_mean)) > _MIN_LOG2_FOLD_CHANGE
        marker_masks.append((p_values < _FALSE_DISCOVERY_RATE) & has_fold_change)
    return np.any(marker_masks, 0).mean() if marker_masks else np.nan


def compute_effect_size(values: FloatArray, is_treated: BoolArray) -> float:
    """Return the mean log fold change of effect genes, in the direction of their true effect.

    ``values`` (n_cells, n_effect_genes) has the genes that treatment raises in its even columns.
    The difference from the odd columns cancels any difference in library size.
    """
    treated, control = (
        np.log(np.maximum(values[mask].sum(0, dtype=np.float64), 1e-9))
        for mask in (is_treated, ~is_treated)
    )
    log_fold_changes = treated - control
    return np.mean(log_fold_changes[::2] - log_fold_changes[1::2]) / 2


def compute_leakage(
    estimate: Estimate,
    train: sparse.csr_matrix,
    held_out: sparse.coo_matrix,
    labels: IntArray,
) -> float:
    """Return the estimated over the held-out expression of markers, in labels where they are off.

    Both are fractions of their label's total. ``train`` selects the markers, so that the held-out
    molecules are unbiased. The result is NaN if there are too few of them.
    """
    large_labels = np.flatnonzero(np.bincount(labels[labels >= 0]) >= _MIN_GROUP_SIZE)
    if len(large_labels) < 2:
        return np.nan
    membership = (labels == large_labels[:, None]).astype(np.float32)
    observed, expected, actual = (membership @ matrix for matrix in (train, held_out, estimate))
    totals = observed.sum(1, keepdims=True)
    max_rates = (observed / totals).max(0)
    is_off = observed < _MAX_OFF_RATE_RATIO * max_rates * totals
    is_off &= max_rates * totals >= _MIN_MARKER_COUNT
    if expected[is_off].sum() < _MIN_LEAKAGE_MOLECULES:
        return np.nan
    actual *= (expected.sum(1) / np.maximum(actual.sum(1), 1e-20))[:, None]
    return actual[is_off].sum() / expected[is_off].sum()


def compute_false_correlation_rate(log_values: FloatArray) -> float:
    """Return the fraction of null gene pairs whose absolute correlation exceeds the threshold."""
    standardized = log_values - log_values.mean(0)
    standardized /= np.maximum(np.linalg.norm(standardized, axis=0), 1e-6)
    correlations = (standardized.T @ standardized)[np.triu_indices(log_values.shape[1], 1)]
    return np.mean(np.abs(correlations) > _CORRELATION_THRESHOLD)


def cluster_cells(components: FloatArray) -> IntArray:
    """Return k-means clusters of at least 100 cells on average, to stand in for labels."""
    return run_kmeans(components, int(np.clip(len(components) // 100, 2, _MAX_CLUSTERS)))


def run_kmeans(points: FloatArray, n_clusters: int) -> IntArray:
    """Return the cluster of each point from the best of ten k-means runs."""
    from sklearn.cluster import KMeans

    n_clusters = min(n_clusters, len(np.unique(points, axis=0)))
    with limit_openmp_threads():
        return KMeans(n_clusters, n_init=10, random_state=0).fit_predict(points)


def compute_cluster_metrics(points: FloatArray, labels: IntArray) -> dict[str, float]:
    """Compare k-means clusters of ``points`` with ``labels``, ignoring label -1."""
    from sklearn import metrics

    points = points[labels >= 0]
    labels = labels[labels >= 0]
    clusters = run_kmeans(points, len(np.unique(labels)))
    return {
        "ari": metrics.adjusted_rand_score(labels, clusters),
        "ami": metrics.adjusted_mutual_info_score(labels, clusters),
        "fowlkes_mallows": metrics.fowlkes_mallows_score(labels, clusters),
        "silhouette": float(metrics.silhouette_score(points, labels)),
    }
