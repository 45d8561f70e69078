"""Repeat the DeepImpute paper's experiments with each method: ``make bench-paper``."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from sklearn import metrics

import scmend
from benchmarks import datasets, fish, peers, scenarios, scores
from benchmarks.tables import print_tables

_METHODS = ("scmend", "scmend-deepimpute", "deepimpute", "magic", "alra")
#: ALRA fails on this many cells or fewer.
_ALRA_RANK = 100
_SUBSET_FRACTIONS = (0.05, 0.1, 0.4, 1)
_SIZES = (100, 500, 1000, 5000)


def _drop_empty_genes(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    return counts[:, counts.getnnz(axis=0) > 0]


def _generate_estimates(counts: sparse.csr_matrix) -> Iterator[tuple[str, np.ndarray]]:
    yield "Counts", counts.toarray()
    for method in _METHODS:
        if method != "alra" or counts.shape[0] > _ALRA_RANK:
            yield peers.TITLES[method], peers.run_method(method, counts).estimate.clip(0)


def _load_masked(name: str) -> tuple[sparse.csr_matrix, sparse.coo_matrix]:
    train, masked = scmend.pp.mask_counts(_drop_empty_genes(datasets.load(name).X), rng=1)
    # ALRA drops empty genes.
    genes = train.getnnz(axis=0) > 0
    return train[:, genes], masked[:, genes].tocoo()


def _run_masking() -> Iterator[list[str]]:
    for name in ("pbmc3k", "kang_ifnb"):
        train, masked = _load_masked(name)
        predictions = {"Counts": np.zeros(masked.nnz)}
        costs = {"Counts": ["", ""]}
        for method in _METHODS:
            run = peers.run_method(method, train)
            title = peers.TITLES[method]
            predictions[title] = run.estimate[masked.row, masked.col].clip(0)
            costs[title] = [f"{run.seconds:.1f}", f"{run.peak / 1e9:.2f}"]
        # Both DeepImpute implementations impute only their target genes.
        is_target = np.all([predictions[peers.TITLES[method]] > 0 for method in _METHODS[1:3]], 0)
        for title, values in predictions.items():
            truth = masked.data[is_target]
            predicted = values[is_target]
            errors = (
                scores.compute_log_mse(predicted, truth),
                scores.compute_log_mse(np.log1p(predicted), np.log1p(truth)),
                scores.compute_log_mse(values, masked.data),
            )
            correlation = (
                f"{np.corrcoef(np.log1p([predicted, truth]))[0, 1]:.3f}" if predicted.any() else ""
            )
            yield [name, title, *(f"{error:.4f}" for error in errors), correlation, *costs[title]]


def _compute_marker_auc(
    adata: sc.AnnData, is_differential: pd.DataFrame, n_top: int | None
) -> float:
    sc.tl.rank_genes_groups(adata, "group", method="wilcoxon", n_genes=n_top)
    tests = sc.get.rank_genes_groups_df(adata, None)
    truth = [
        is_differential[g].iloc[int(j)] for g, j in zip(tests["group"], tests["names"], strict=True)
    ]
    return metrics.roc_auc_score(truth, 1 - tests["pvals_adj"])


def _run_splat() -> Iterator[list[str]]:
    splat = scmend.simulate(dropout=True)
    splat = splat[:, splat.X.getnnz(axis=0) > 0].copy()
    groups = splat.obs["group"].to_numpy()
    is_differential = splat.varm["de_factors"] != 1
    for title, values in _generate_estimates(splat.X):
        adata = scenarios.cluster_like_paper(values)
        sc.tl.umap(adata)
        all_genes = sc.AnnData(scores.log_normalize(values))
        adata.obs["group"] = all_genes.obs["group"] = pd.Categorical(groups)
        agreements = (
            metrics.adjusted_rand_score,
            metrics.adjusted_mutual_info_score,
            metrics.fowlkes_mallows_score,
        )
        results = [
            *scenarios.compute_dropout_errors(values, splat),
            *(agreement(groups, adata.obs["leiden"]) for agreement in agreements),
            metrics.silhouette_score(adata.obsm["X_umap"], groups),
            _compute_marker_auc(adata, is_differential, 500),
            _compute_marker_auc(all_genes, is_differential, None),
        ]
        yield [title, *(f"{value:.3f}" for value in results)]


def _generate_estimates_and_draw(counts: sparse.csr_matrix) -> Iterator[tuple[str, np.ndarray]]:
    yield from _generate_estimates(counts)
    yield 'scmend, `estimate="draw"`', scmend.pp.impute(counts, estimate="draw")


def _run_subsets() -> Iterator[list[str]]:
    train, masked = _load_masked("pbmc3k")
    predictions = {method: [] for method in _METHODS[:3]}
    for fraction in _SUBSET_FRACTIONS:
        cells = np.random.default_rng(0).permutation(train.shape[0])[
            : int(fraction * train.shape[0])
        ]
        estimates = {"scmend": scmend.fit(train[np.sort(cells)]).apply(train).block()}
        estimates |= {
            method: peers.run_method(method, train, cell_subset=fraction).estimate
            for method in _METHODS[1:3]
        }
        for method, estimate in estimates.items():
            predictions[method].append(estimate[masked.row, masked.col])
    is_target = np.all(
        [values > 0 for method in _METHODS[1:3] for values in predictions[method]], 0
    )
    for method, runs in predictions.items():
        errors = (
            scores.compute_log_mse(values[is_target], masked.data[is_target]) for values in runs
        )
        yield [peers.TITLES[method], *(f"{error:.3f}" for error in errors)]


def _run_sizes() -> Iterator[list[str]]:
    counts = datasets.load("kang_ifnb").X
    order = np.random.default_rng(0).permutation(counts.shape[0])
    for method in _METHODS:
        row = [peers.TITLES[method]]
        for size in _SIZES:
            try:
                run = peers.run_method(method, _drop_empty_genes(counts[np.sort(order[:size])]))
                row.append(f"{run.seconds:.1f} s, {run.peak / 1e9:.1f} GB")
            except RuntimeError as error:
                print(error, file=sys.stderr)
                row.append("Failed")
        yield row


_TABLES = {
    "masking": (
        _run_masking,
        ["Set", "Method", "MSE", "MSE, log twice", "MSE, all genes", "r", "Seconds", "Peak GB"],
    ),
    "splat": (
        _run_splat,
        ["Values", "Error", "Dropped", "ARI", "AMI", "FM", "Silhouette", "AUC", "AUC, all genes"],
    ),
    "fish": (partial(fish.compare_with_fish, _generate_estimates_and_draw), fish.COLUMNS),
    "subsets": (_run_subsets, ["Method", *(f"{fraction:.0%}" for fraction in _SUBSET_FRACTIONS)]),
    "sizes": (_run_sizes, ["Method", *(f"{size:,} cells" for size in _SIZES)]),
}

if __name__ == "__main__":
    print_tables(_TABLES)
