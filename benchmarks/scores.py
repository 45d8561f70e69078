"""Accuracy metrics of an estimate: a dense (n_cells, n_genes) array on the count scale.

They do not use ``scmend._evaluation``, so the tests can use them as an independent reference.
"""

from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse, stats

PROTEIN_BY_GENE = {
    "CD3E": "CD3",
    "CD4": "CD4",
    "CD8A": "CD8a",
    "CD19": "CD19",
    "IL2RA": "CD25",
    "PDCD1": "PD-1",
    "TIGIT": "TIGIT",
    "IL7R": "CD127",
}
_MIN_GROUP_SIZE = 30


class CountSplit(NamedTuple):
    """Training and test counts, restricted to the genes that have training counts."""

    train: sparse.csr_matrix
    test: sparse.csr_matrix
    genes: pd.Index


def thin_counts(
    counts: sparse.csr_matrix, fraction: float, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Return a copy of ``counts`` that keeps each molecule with probability ``fraction``."""
    thinned = counts.copy()
    thinned.data[:] = rng.binomial(counts.data.astype(np.int64), fraction)
    thinned.eliminate_zeros()
    return thinned


def split_molecules(
    adata: anndata.AnnData, seed: int = 0, train_fraction: float | None = None
) -> CountSplit:
    """Split the molecules. ``train_fraction`` defaults to 0.9, or 0.1 for the deep RNA mixtures."""
    if train_fraction is None:
        train_fraction = 0.1 if "mRNA_amount" in adata.obs else 0.9
    train = thin_counts(adata.X, train_fraction, np.random.default_rng(seed))
    is_expressed = train.getnnz(axis=0) > 0
    test = adata.X - train
    return CountSplit(train[:, is_expressed], test[:, is_expressed], adata.var_names[is_expressed])


def sum_axis(matrix: Any, axis: int) -> np.ndarray:
    """Sum a dense or sparse matrix over ``axis``, into a 1-D float64 array."""
    return np.asarray(matrix.sum(axis, dtype=np.float64)).ravel()


def to_dense(matrix: Any) -> np.ndarray:
    """Convert a sparse matrix to an array; return an array unchanged."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def compute_held_out_gain(
    estimate: np.ndarray, split: CountSplit, mixture_weights: tuple[float, ...] = (1e-3,)
) -> float:
    """Return the log-likelihood gain over the mean profile, in nats per test molecule.

    The estimate is mixed with the mean profile at the best of ``mixture_weights``.
    """
    test = split.test.tocoo()
    mean_profile = sum_axis(split.train, 0) / split.train.sum(dtype=np.float64)
    proportions = estimate[test.row, test.col] / sum_axis(estimate, 1).clip(1e-30)[test.row]
    likelihood_ratio = proportions / mean_profile[test.col]
    return max(
        np.average(np.log(weight + (1 - weight) * likelihood_ratio), weights=test.data)
        for weight in mixture_weights
    )


def compute_recalibrated_gain(estimate: np.ndarray, split: CountSplit) -> float:
    """Return the held-out gain after raking to the training margins, at the best mixture weight."""
    estimate = estimate.astype(np.float32)
    for axis in (1, 0) * 3:
        correction = sum_axis(split.train, axis) / sum_axis(estimate, axis).clip(1e-20)
        estimate *= np.expand_dims(correction, axis)
    return compute_held_out_gain(estimate, split, (1e-3, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9))


def compute_method_gain(method: str, estimate: np.ndarray, split: CountSplit) -> float:
    """Return the held-out gain. Only other methods are recalibrated, which favors them."""
    if method == "scmend":
        return compute_held_out_gain(estimate, split)
    return compute_recalibrated_gain(estimate, split)


def log_normalize(matrix: Any, genes: Any = slice(None)) -> np.ndarray:
    """Return log1p of counts per 10,000 for the columns ``genes``."""
    values = to_dense(matrix[:, genes])
    return np.log1p(values.clip(0) * (1e4 / sum_axis(matrix, 1).clip(1e-20))[:, None])


def compute_mixture_error(estimate: Any, split: CountSplit, labels: pd.Series) -> float:
    """Return the RMSE against each mixture's pooled test profile, in the top 2,000 genes."""
    codes = labels.factorize()[0]
    truth = log_normalize(np.eye(codes.max() + 1)[codes].T @ split.test)
    genes = np.argsort(truth.var(0))[-2000:]
    return float(np.sqrt(np.mean((log_normalize(estimate, genes) - truth[:, genes][codes]) ** 2)))


def compute_protein_correlation(estimate: Any, genes: pd.Index, protein: pd.DataFrame) -> float:
    """Return the mean Pearson's r of ``PROTEIN_BY_GENE`` with the proteins' centered log counts."""
    log_counts = np.log1p(protein)
    centered = log_counts.sub(log_counts.mean(axis=1), axis=0)[list(PROTEIN_BY_GENE.values())]
    values = log_normalize(estimate, genes.get_indexer(list(PROTEIN_BY_GENE)))
    return float(centered.corrwith(pd.DataFrame(values, centered.index, centered.columns)).mean())


class FalsePositiveRates(NamedTuple):
    """False positive rates among null genes."""

    #: The fraction of genes that a rank-sum test calls.
    called: float
    #: The fraction of genes that it calls with a log2 fold change above 0.25.
    markers: float
    #: The fraction of gene pairs with an absolute correlation above 0.3.
    correlated: float


def compute_false_positive_rates(
    matrix: Any, null_genes: slice, labels: np.ndarray
) -> FalsePositiveRates:
    """Run one-sided rank-sum tests of each label against the rest, and correlate gene pairs."""
    values = log_normalize(matrix, null_genes).round(4)
    is_called, is_marker = np.zeros((2, values.shape[1]), bool)
    for label in _get_testable_labels(labels):
        group = values[labels == label]
        rest = values[labels != label]
        p_values = stats.mannwhitneyu(group, rest, alternative="greater").pvalue
        is_significant = stats.false_discovery_control(np.nan_to_num(p_values, nan=1)) < 0.05
        is_called |= is_significant
        is_marker |= is_significant & (np.expm1(group.mean(0)) > 2**0.25 * np.expm1(rest.mean(0)))
    correlations = pd.DataFrame(values).corr().to_numpy()[np.triu_indices(values.shape[1], 1)]
    is_correlated = np.abs(correlations) > 0.3
    return FalsePositiveRates(is_called.mean(), is_marker.mean(), is_correlated.mean())


def compute_scanpy_false_positive_rates(
    matrix: Any, null_genes: slice, labels: np.ndarray
) -> tuple[float, float]:
    """Return the ``called`` and ``markers`` rates of scanpy's two-sided Wilcoxon test."""
    import scanpy as sc

    adata = anndata.AnnData(matrix.copy())
    adata.obs["label"] = pd.Categorical(labels)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    nulls = adata[:, null_genes].copy()
    sc.tl.rank_genes_groups(nulls, "label", groups=_get_testable_labels(labels), method="wilcoxon")
    called = sc.get.rank_genes_groups_df(nulls, None, pval_cutoff=0.05)
    markers = called[called["logfoldchanges"].abs() > 0.25]
    return called["names"].nunique() / nulls.n_vars, markers["names"].nunique() / nulls.n_vars


def _get_testable_labels(labels: np.ndarray) -> list[str]:
    names, sizes = np.unique(labels, return_counts=True)
    return names[sizes >= _MIN_GROUP_SIZE].tolist()


def compute_leakage(
    estimate: np.ndarray, split: CountSplit, labels: np.ndarray, train_fraction: float
) -> float:
    """Return estimated over held-out counts, in the (label, gene) pairs where the gene is off.

    A gene is off in a label if its training rate is below a tenth of its highest label's, and
    that highest rate would give 100 counts. The label "nan" is ignored.
    """
    names = [name for name in _get_testable_labels(labels) if name != "nan"]
    membership = np.equal.outer(names, labels).astype(np.float32)
    train_sums = membership @ split.train
    label_totals = train_sums.sum(1, keepdims=True)
    rates = train_sums / label_totals
    max_rates = rates.max(0)
    is_off = (rates < max_rates / 10) & (max_rates * label_totals >= 100)
    expected = (membership @ split.test)[is_off].sum() * train_fraction / (1 - train_fraction)
    return float((membership @ estimate)[is_off].sum() / expected)


def compute_log2_fold_changes(
    values: np.ndarray, library_size: np.ndarray, is_treated: np.ndarray, is_control: np.ndarray
) -> np.ndarray:
    """Return each column's log2 ratio of pooled rates, treated over control cells."""
    treated_rates = values[is_treated].sum(0) / library_size[is_treated].sum()
    control_rates = values[is_control].sum(0) / library_size[is_control].sum()
    return np.log2(treated_rates / control_rates)


def find_significant_genes(
    values: np.ndarray, library_size: np.ndarray, is_treated: np.ndarray, is_control: np.ndarray
) -> np.ndarray:
    """Return a mask of the columns that a two-sided rank-sum test rejects at an FDR of 0.05."""
    # Rounding keeps float32 noise from breaking ties.
    log_values = np.log1p(values / library_size[:, None] * 1e4).round(4)
    p_values = stats.mannwhitneyu(log_values[is_treated], log_values[is_control]).pvalue
    return stats.false_discovery_control(np.nan_to_num(p_values, nan=1)) < 0.05


def compute_running_rates(
    values: np.ndarray, library_size: np.ndarray, window_size: int
) -> np.ndarray:
    """Return the pooled counts per 10,000 in each window of ``window_size`` consecutive rows."""
    window_sums = sliding_window_view(values, window_size, axis=0).sum(-1, dtype=np.float64)
    return 1e4 * window_sums / sliding_window_view(library_size, window_size).sum(-1)[:, None]


def compute_largest_step(values: np.ndarray, library_size: np.ndarray) -> float:
    """Return the median over columns of the largest step, as a fraction of the column's range.

    Rows are in pseudotime order. A step is the change in rate between adjacent windows of 10
    cells, and the range is that of windows of 50. A step function scores 1.
    """
    step_window_size = 10
    rates = compute_running_rates(values, library_size, step_window_size)
    steps = np.abs(rates[step_window_size:] - rates[:-step_window_size])
    ranges = np.ptp(compute_running_rates(values, library_size, 50), axis=0)
    return float(np.median(steps.max(0) / ranges))


def _find_neighbors(embedding: np.ndarray) -> np.ndarray:
    """Return the indices (n_cells, 15) of each cell's nearest other cells."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=15).fit(embedding).kneighbors(return_distance=False)


def compute_neighbor_accuracy(embedding: np.ndarray, labels: np.ndarray) -> float:
    """Return the balanced accuracy of a majority vote among each cell's 15 neighbors."""
    from sklearn.metrics import balanced_accuracy_score

    codes = np.unique(labels, return_inverse=True)[1]
    votes = stats.mode(codes[_find_neighbors(embedding)], axis=1).mode
    return float(balanced_accuracy_score(codes, votes))


def compute_batch_mixing(embedding: np.ndarray, batches: np.ndarray, labels: np.ndarray) -> float:
    """Return the fraction of neighbors from another batch, divided by its expectation.

    The expectation is that of batches shuffled within each label.
    """
    sizes = stats.contingency.crosstab(labels, batches).count
    expected_fraction = (sizes * (1 - sizes / sizes.sum(1, keepdims=True))).sum() / len(labels)
    is_other_batch = batches[_find_neighbors(embedding)] != batches[:, None]
    return float(is_other_batch.mean() / expected_fraction)


def compute_log_mse(estimate: Any, truth: np.ndarray) -> float:
    """Return the mean squared error of log1p values."""
    return float(np.mean((np.log1p(to_dense(estimate)) - np.log1p(truth)) ** 2))
