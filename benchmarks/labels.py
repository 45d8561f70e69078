"""Benchmarks of the clustering and labeling tools: ``make bench-labels``."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading

import scmend
from benchmarks import datasets
from benchmarks.measuring import measure_seconds
from benchmarks.tables import print_tables
from scmend import tl

_DATASETS = ("zheng_sorted", "pbmc3k", "kang_ifnb")
_LABELED_FRACTION = 0.02
#: A cell type belongs to the first lineage whose pattern its label matches.
_LINEAGES = {
    "Myeloid": "Mono|DC",
    "B": r"\bB\b",
    "T and NK": r"\bT\b|NK|CD[48]\+",
    "CD34+": "CD34",
    "Ductal": "Ductal",
    "Beta": "Beta",
}
#: Pairs of a reference and a query.
_PROJECTIONS = (
    *((name, name) for name in (*_DATASETS, "pancreas_endocrine")),
    ("pbmc3k", "zheng_sorted"),
    ("zheng_sorted", "pbmc3k"),
    ("pbmc3k", "kang_ifnb"),
    ("kang_ifnb", "pbmc3k"),
)
_MIN_TYPE_SIZE = 40


@cache
def _load_preprocessed(name: str) -> sc.AnnData:
    """Return the labeled cells with PCA, neighbors and two labelings; X remains the counts."""
    adata = datasets.load(name)
    adata = adata[adata.obs["label"].notna()].copy()
    normalized = adata.copy()
    sc.pp.normalize_total(normalized, target_sum=1e4)
    sc.pp.log1p(normalized)
    sc.pp.highly_variable_genes(normalized, n_top_genes=2000, subset=True)
    sc.pp.scale(normalized, max_value=10)
    adata.obsm["scaled"] = normalized.X
    adata.obsm["X_pca"] = sc.pp.pca(normalized.X, n_comps=30)
    sc.pp.neighbors(adata, use="obsm.X_pca", transformer="sklearn")
    adata.obs["leiden"] = _run_leiden(adata, 1)
    tl.project_reference(adata, datasets.load_table("reference/cbmc_ref.csv"))
    return adata


def _run_leiden(adata: sc.AnnData, resolution: float) -> pd.Series:
    sc.tl.leiden(adata, resolution, key_added="trial", flavor="igraph", n_iterations=2)
    return adata.obs.pop("trial")


def _find_leiden_clusters(adata: sc.AnnData, n_clusters: int) -> pd.Series:
    low = 0.02
    high = 30.0
    for _ in range(14):
        clusters = _run_leiden(adata, middle := np.sqrt(low * high))
        if clusters.nunique() == n_clusters:
            break
        low, high = (middle, high) if clusters.nunique() < n_clusters else (low, middle)
    return clusters


def _format_f1(adata: sc.AnnData, clusters: pd.Series) -> str:
    """Format the macro F1 over the true types, assigning each cluster its most frequent type."""
    truth = adata.obs["label"].astype(str)
    majority_types = pd.crosstab(clusters, truth).idxmax(axis=1)[clusters]
    return f"{f1_score(truth, majority_types, average='macro'):.3f} ({clusters.nunique()})"


def _measure_consensus() -> Iterator[list[str]]:
    columns = []
    for adata in map(_load_preprocessed, _DATASETS):
        results = {"Leiden": adata.obs["leiden"], "Reference labels": adata.obs["reference"]}
        scmend.pp.impute(adata, lazy=True)
        for title, options in {
            "Published rule": {"method": "tree"},
            "Published rule, imputed": {"method": "tree", "imputed": "imputed"},
            "Tree, deep_split=4": {"method": "tree", "deep_split": 4},
            "Default": {},
            "Default, imputed": {"imputed": "imputed"},
        }.items():
            tl.consensus_clusters(adata, ["leiden", "reference"], **options)
            results[title] = adata.obs["consensus"]
            results[f"Leiden with as many as: {title.lower()}"] = _find_leiden_clusters(
                adata, results[title].nunique()
            )
        columns.append({title: _format_f1(adata, clusters) for title, clusters in results.items()})
    return ([title, *(column[title] for column in columns)] for title in columns[0])


def split_cells(adata: sc.AnnData) -> tuple[sc.AnnData, sc.AnnData]:
    """Return two random halves of up to 4,000 labeled cells, with ``obs["lineage"]``."""
    adata = adata[adata.obs["label"].notna()]
    adata = adata[np.random.default_rng(1).permutation(adata.n_obs)[:4000]].copy()
    labels = adata.obs["label"].astype(str)
    matches = [labels.str.contains(pattern) for pattern in _LINEAGES.values()]
    adata.obs["lineage"] = np.select(matches, list(_LINEAGES), labels)
    return adata[::2].copy(), adata[1::2].copy()


def measure_unknown_fractions(
    reference: sc.AnnData, query: sc.AnnData, lineage: str
) -> tuple[float, float, float]:
    """Project ``query`` on ``reference`` without ``lineage``, and return fractions of "unknown".

    They are those of the lineage, of all present lineages, and of the worst present type.
    """
    reference = reference[reference.obs["lineage"] != lineage]
    tl.project_reference(query, reference, reference_key="label")
    is_unknown = query.obs["reference"] == "unknown"
    is_present = query.obs["lineage"].isin(reference.obs["lineage"])
    by_type = is_unknown[is_present].groupby(query.obs["label"])
    return (
        is_unknown[query.obs["lineage"] == lineage].mean(),
        is_unknown[is_present].mean(),
        by_type.mean()[by_type.size() >= _MIN_TYPE_SIZE].max(),
    )


def _measure_absent_lineages() -> Iterator[list[str]]:
    load_halves = cache(lambda name: split_cells(datasets.load(name)))
    for reference_name, query_name in _PROJECTIONS:
        reference, _ = load_halves(reference_name)
        _, query = load_halves(query_name)
        lineages = [name for name in _LINEAGES if (query.obs["lineage"] == name).any()]
        absent, present, worst = zip(
            *(measure_unknown_fractions(reference, query, name) for name in lineages), strict=True
        )
        by_lineage = ", ".join(f"{name} {x:.0%}" for name, x in zip(lineages, absent, strict=True))
        yield [reference_name, query_name, by_lineage, f"{max(present):.0%}", f"{max(worst):.0%}"]


def subsample_labels(truth: pd.Series, seed: int) -> pd.Series:
    """Return ``truth`` with all but a random 2% of the labels missing."""
    return truth.where(
        np.random.default_rng(seed).permutation(len(truth)) < _LABELED_FRACTION * len(truth)
    )


def create_propagation_methods(adata: sc.AnnData) -> dict[str, Callable[[], np.ndarray]]:
    """Return functions, by name, that predict all cells' label codes from ``obs["few"]``."""

    def run_scmend() -> np.ndarray:
        tl.spread_labels(adata, "few")
        names = adata.obs["few"].cat.categories.astype(str)
        return pd.Categorical(adata.obs["few_spread"], names).codes

    def create_sklearn_runner(**options: object) -> Callable[[], np.ndarray]:
        codes = adata.obs["few"].cat.codes.to_numpy()
        return lambda: (
            LabelSpreading(n_jobs=-1, **options).fit(adata.obsm["X_pca"], codes).transduction_
        )

    def get_graph(*_: object) -> object:
        return adata.obsp["connectivities"].copy()

    return {
        "`spread_labels`": run_scmend,
        "LabelSpreading, kNN": create_sklearn_runner(kernel="knn"),
        "LabelSpreading, scanpy's graph": create_sklearn_runner(kernel=get_graph),
        "The same, alpha = 0.9": create_sklearn_runner(kernel=get_graph, alpha=0.9),
    }


def _measure_propagation() -> Iterator[list[str]]:
    results: dict[str, list[str]] = {}
    for adata in map(_load_preprocessed, _DATASETS):
        truth = adata.obs["label"]
        runs = []
        for seed in range(5):
            adata.obs["few"] = subsample_labels(truth, seed)
            is_unlabeled = adata.obs["few"].isna().to_numpy()
            runs.append(
                {
                    k: np.mean((run() == truth.cat.codes)[is_unlabeled])
                    for k, run in create_propagation_methods(adata).items()
                }
            )
        for title, accuracy in pd.DataFrame(runs).mean().items():
            results.setdefault(title, []).append(f"{accuracy:.3f}")
    return ([title, *row] for title, row in results.items())


def _format_probe_scores(points: np.ndarray, truth: np.ndarray, is_training: np.ndarray) -> str:
    models = (
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
        KNeighborsClassifier(15),
    )
    predictions = (
        model.fit(points[is_training], truth[is_training]).predict(points[~is_training])
        for model in models
    )
    return " / ".join(
        f"{f1_score(truth[~is_training], prediction, average='macro'):.3f}"
        for prediction in predictions
    )


def _measure_cluster_fit() -> Iterator[list[str]]:
    """Train the embeddings and probes on half of the labels, and score the other half."""
    for name in _DATASETS:
        adata = _load_preprocessed(name)
        rng = np.random.default_rng(0)
        adata = adata[np.sort(rng.permutation(adata.n_obs)[:5000])].copy()
        truth = adata.obs["label"].cat.codes.to_numpy()
        is_training = rng.random(adata.n_obs) < 0.5
        embeddings = {"PCA": adata.obsm["X_pca"]}
        scaled = adata.obsm["scaled"].astype(np.float32)
        for noise_fraction in (0, 0.5):
            labels = truth[is_training]
            is_shuffled = rng.random(is_training.sum()) < noise_fraction
            labels[is_shuffled] = rng.permutation(labels[is_shuffled])
            network = MLPClassifier((64,), max_iter=30, random_state=0).fit(
                scaled[is_training], labels
            )
            hidden = np.maximum(scaled @ network.coefs_[0] + network.intercepts_[0], 0)
            embeddings[f"A network, {noise_fraction:.0%} of labels shuffled"] = hidden
        for title, adata.obsm["X_start"] in embeddings.items():
            tl.cluster_fit(adata, "X_start")
            yield [
                name,
                title,
                *(
                    _format_probe_scores(adata.obsm[k], truth, is_training)
                    for k in ("X_start", "X_cluster_fit")
                ),
            ]


def _time_pairwise_tests() -> Iterator[list[str]]:
    from scmend._clustering import Labels
    from scmend._clustering.wilcoxon import run_pairwise_tests
    from scmend._matrix import ObservedExpression, as_count_matrix
    from scmend._utils.context import open_context

    adata = _load_preprocessed("pbmc3k").copy()
    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    groups = Labels.from_values(adata.obs["label"], "label")

    def run_scmend() -> None:
        with open_context("testing", n_jobs=None) as context:
            observed = ObservedExpression.from_counts(
                as_count_matrix(adata.X), np.ones(adata.n_vars, bool), "auto", context
            )
            run_pairwise_tests(observed, groups, context)

    def run_scanpy(data: sc.AnnData, pairs: list[tuple[str, str]]) -> None:
        for group, other in pairs:
            sc.tl.rank_genes_groups(
                data, "label", groups=[group], reference=other, method="wilcoxon", tie_correct=True
            )

    pairs = list(combinations(groups.names, 2))
    detection_rates = (
        sc.get.aggregate(adata, "label", "count_nonzero").layers["count_nonzero"]
        / groups.sizes[:, None]
    )
    common = adata[:, detection_rates.max(0) > 0.2].copy()
    # Compile before timing.
    run_scmend()
    run_scanpy(adata, pairs[:1])
    yield [f"scmend, {len(pairs)} pairs", f"{measure_seconds(run_scmend):.2f}"]
    yield ["scanpy", f"{measure_seconds(lambda: run_scanpy(adata, pairs)):.2f}"]
    yield [
        "scanpy, on the genes common in some group",
        f"{measure_seconds(lambda: run_scanpy(common, pairs)):.2f}",
    ]


_TABLES = {
    "consensus": (_measure_consensus, ["Mean F1 (clusters)", *_DATASETS]),
    "unknown": (
        _measure_absent_lineages,
        ["Reference", "Query", "Absent lineage", "Present lineages", "Worst present type"],
    ),
    "spreading": (_measure_propagation, ["Accuracy", *_DATASETS]),
    "cluster_fit": (_measure_cluster_fit, ["Set", "Start", "Before", "After"]),
    "pairwise": (_time_pairwise_tests, ["pbmc3k", "Seconds"]),
}

if __name__ == "__main__":
    print_tables(_TABLES)
