"""Experiments that score imputed values, or a conclusion drawn from them, against a known truth.

Each ``measure_*`` function takes a method and a seed, and returns its scores by name.
"""

from functools import cache
from typing import Any

import anndata
import numpy as np
import scanpy as sc
from sklearn.metrics import roc_auc_score

import scmend
from benchmarks import datasets, peers, scenarios, scores

MONOCYTES = "CD14+ Monocytes"
CD4_T_CELLS = "CD4+ T cells"
NK_CELLS = "NK cells"
_TRAIN_FRACTION = 0.7
_BETA_LINEAGE = ["Ductal", "Ngn3 low EP", "Ngn3 high EP", "Pre-endocrine", "Beta"]
#: On 2,700 cells, one run of these peers takes from minutes to half an hour of CPU time.
_MAX_CELL_COUNTS = {"bipca": 1000, "scvi": 1000}

type Scores = dict[str, float]


class InputTooLargeError(ValueError):
    """The counts have more cells than ``_MAX_CELL_COUNTS`` allows for the method."""


def impute(method: str, counts: Any, seed: int, obs: Any = None, **options: Any) -> np.ndarray:
    """Return a dense estimate. Only scmend uses ``obs``, ``seed`` and ``options``."""
    if method == "counts":
        return counts.toarray()
    if method == "scmend-draw":
        return impute("scmend", counts, seed, obs, estimate="draw", **options)
    if method == "scmend":
        adata = anndata.AnnData(counts, obs)
        scmend.pp.impute(adata, rng=seed, **options)
        return adata.layers["imputed"]
    if counts.shape[0] > _MAX_CELL_COUNTS.get(method, np.inf):
        msg = f"{method} runs on at most {_MAX_CELL_COUNTS[method]} cells; got {counts.shape[0]}."
        raise InputTooLargeError(msg)
    is_expressed = counts.getnnz(axis=0) > 0
    estimate = np.zeros(counts.shape, np.float32)
    estimate[:, is_expressed] = peers.run_method(method, counts[:, is_expressed]).estimate
    return estimate


@cache
def _load_control_cells() -> anndata.AnnData:
    kang = datasets.load("kang_ifnb")
    return kang[kang.obs["condition"] == "control"].copy()


def _get_labels(adata: anndata.AnnData, key: str = "label") -> np.ndarray:
    return np.array([str(label) for label in adata.obs[key]])


def measure_held_out_counts(method: str, seed: int, name: str) -> Scores:
    """Score the held-out gain in the data set ``name``, and its proteins or mixtures if any."""
    adata = datasets.load(name)
    split = scores.split_molecules(adata, seed)
    estimate = impute(method, split.train, seed)
    result = {"gain": scores.compute_method_gain(method, estimate, split)}
    if "protein" in adata.obsm:
        result["protein_correlation"] = scores.compute_protein_correlation(
            estimate, split.genes, adata.obsm["protein"]
        )
    if "mRNA_amount" in adata.obs:
        result["mixture_error"] = scores.compute_mixture_error(estimate, split, adata.obs["label"])
    return result


def measure_gating(method: str, seed: int) -> Scores:
    """Score how well CD4 and FOXP3 identify zheng_sorted's sorted populations among T cells."""
    adata = datasets.load("zheng_sorted")
    is_t_cell = _get_labels(adata, "label_coarse") == "T cell"
    labels = _get_labels(adata)[is_t_cell]
    genes = adata.var_names.get_indexer(["CD4", "FOXP3"])
    cd4, foxp3 = scores.log_normalize(impute(method, adata.X, seed), genes)[is_t_cell].T
    return {
        "cd4_auc": roc_auc_score(np.strings.startswith(labels, "CD4+"), cd4),
        "foxp3_auc": roc_auc_score(labels == "CD4+/CD25 T Reg", foxp3),
    }


def measure_null_genes(method: str, seed: int, name: str) -> Scores:
    """Score false positives among null genes that are appended to the data set ``name``."""
    adata = datasets.load(name)
    counts, genes = scenarios.add_null_genes(adata.X[:, adata.X.getnnz(axis=0) > 0], seed=seed + 1)
    estimate = impute(method, counts, seed)
    labels = _get_labels(adata)
    rates = scores.compute_false_positive_rates(estimate, genes, labels)
    significant, markers = scores.compute_scanpy_false_positive_rates(estimate, genes, labels)
    return {
        "null_significant": rates.called,
        "null_markers": rates.markers,
        "null_correlated": rates.correlated,
        "scanpy_significant": significant,
        "scanpy_markers": markers,
    }


def measure_type_specific_effect(
    method: str, seed: int, cell_type: str, gene_count: int, batch_key: str | None
) -> Scores:
    """Score an effect of the random annotation "arm" in ``cell_type``, and in a control type."""
    adata = _load_control_cells()
    cell_types = _get_labels(adata, "cell_type")
    in_target = cell_types == cell_type
    in_control = cell_types == (MONOCYTES if cell_type == CD4_T_CELLS else CD4_T_CELLS)
    counts, is_treated, genes = scenarios.add_type_specific_effect(
        adata.X, in_target, in_control, np.random.default_rng(seed), gene_count
    )
    values = impute(method, counts, seed, {"arm": is_treated}, batch_key=batch_key)[:, genes]
    library_size = scores.sum_axis(counts, 1)
    target_arms = in_target & is_treated, in_target & ~is_treated
    control_arms = in_control & is_treated, in_control & ~is_treated

    def compute_median_change(columns: np.ndarray, arms: tuple[np.ndarray, np.ndarray]) -> float:
        return np.median(scores.compute_log2_fold_changes(columns, library_size, *arms))

    observed_change = compute_median_change(counts[:, genes].toarray(), target_arms)
    is_significant = scores.find_significant_genes(values, library_size, *control_arms)
    return {
        "effect_retained": compute_median_change(values, target_arms) / observed_change,
        "control_significant": is_significant.mean(),
        "control_change": compute_median_change(values, control_arms),
    }


def measure_random_labels(method: str, seed: int, batch_key: str | None) -> Scores:
    """Count the genes that differ by the random annotation "arm", in the two largest types."""
    adata = _load_control_cells()
    is_treated = np.random.default_rng(seed).random(adata.n_obs) < 0.5
    is_tested = adata.X.getnnz(axis=0) >= 0.05 * adata.n_obs
    values = impute(method, adata.X, seed, {"arm": is_treated}, batch_key=batch_key)[:, is_tested]
    library_size = scores.sum_axis(adata.X, 1)
    significant_count = 0
    for cell_type in (MONOCYTES, CD4_T_CELLS):
        in_type = _get_labels(adata, "cell_type") == cell_type
        arms = in_type & is_treated, in_type & ~is_treated
        significant_count += scores.find_significant_genes(values, library_size, *arms).sum()
    return {"significant_count": significant_count}


def measure_donor_gene(method: str, seed: int) -> Scores:
    """Append a gene with mean 2 in half of the donors and 0.004 in the rest; score the rest."""
    adata = _load_control_cells()
    rng = np.random.default_rng(seed)
    donors = _get_labels(adata, "donor")
    is_expressing = np.isin(donors, rng.permutation(np.unique(donors))[::2])
    library_size = scores.sum_axis(adata.X, 1)
    means = np.where(is_expressing, 2, 0.004) * library_size / library_size.mean()
    counts, gene = scenarios.append_genes(adata.X, rng.poisson(means)[:, None])
    return {"off_mean": impute(method, counts, seed, adata.obs)[~is_expressing, gene].mean()}


def measure_knockouts(method: str, seed: int) -> Scores:
    """Score each knock-out's log fold change in its own gene, against non-targeting guides."""
    adata = datasets.load("papalexi_eccite")
    estimate = impute(method, adata.X, seed, adata.obs, batch_key="target")
    library_size = scores.sum_axis(adata.X, 1)
    targets = _get_labels(adata, "target")
    retained = []
    for target in np.intersect1d(targets, adata.var_names):
        gene = adata.var_names.get_loc(target)
        columns = np.column_stack([estimate[:, gene], adata.X[:, gene].toarray()])
        imputed_change, observed_change = scores.compute_log2_fold_changes(
            columns, library_size, targets == target, targets == "non-targeting"
        )
        retained.append(imputed_change / observed_change)
    return {"median_retained": np.median(retained), "min_retained": min(retained)}


def measure_lineage_genes(method: str, seed: int) -> Scores:
    """Score false markers between zheng_sorted's T-cell subtypes, of genes constant in T cells."""
    adata = datasets.load("zheng_sorted")
    in_lineage = _get_labels(adata, "label_coarse") == "T cell"
    counts, genes = scenarios.add_lineage_genes(adata.X, in_lineage, np.random.default_rng(seed))
    rates = scores.compute_false_positive_rates(
        impute(method, counts, seed)[in_lineage], genes, _get_labels(adata)[in_lineage]
    )
    return {"subtype_significant": rates.called, "subtype_markers": rates.markers}


def measure_leakage(method: str, seed: int, name: str, depth_fraction: float = 1) -> Scores:
    """Score marker leakage in the data set ``name``, thinned to ``depth_fraction``."""
    adata = datasets.load(name)
    # The thinning must be independent of the split, which uses the same seed.
    adata.X = scores.thin_counts(adata.X, depth_fraction, np.random.default_rng([seed, 1]))
    split = scores.split_molecules(adata, seed, _TRAIN_FRACTION)
    estimate = impute(method, split.train, seed)
    return {"leakage": scores.compute_leakage(estimate, split, _get_labels(adata), _TRAIN_FRACTION)}


def measure_rare_population(
    method: str, seed: int, name: str, cell_count: int, marker_count: int
) -> Scores:
    """Score the marker counts that a rare population retains in the data set ``name``."""
    counts, cells, markers = scenarios.add_rare_population(
        datasets.load(name).X, cell_count, seed, marker_count
    )
    estimate = impute(method, counts, seed)
    return {"markers_retained": estimate[cells, markers].sum() / counts[cells, markers].sum()}


def _compute_pca(values: Any, *, scale: bool = True) -> anndata.AnnData:
    """Return the log values of 2,000 variable genes, with their principal components."""
    adata = anndata.AnnData(values.copy())
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    adata.X = scores.to_dense(adata.X)
    if scale:
        sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=30)
    return adata


def measure_neighbor_accuracy(method: str, seed: int, name: str) -> Scores:
    """Score scmend's latent representation, or the better of scaled and unscaled PCA."""
    adata = datasets.load(name)
    if method == "scmend":
        scmend.pp.impute(adata, rng=seed, batch_key=None, lazy=True)
        embeddings = [adata.obsm["X_imputed_latent"]]
    else:
        values = impute(method, adata.X, seed)
        embeddings = [_compute_pca(values, scale=scale).obsm["X_pca"] for scale in (True, False)]
    labels = _get_labels(adata)
    is_labeled = labels != "nan"
    accuracies = (
        scores.compute_neighbor_accuracy(embedding[is_labeled], labels[is_labeled])
        for embedding in embeddings
    )
    return {"type_accuracy": max(accuracies)}


def _sort_beta_lineage(counts: Any, labels: np.ndarray) -> np.ndarray:
    """Return the indices of the cells in ``_BETA_LINEAGE``, in order of diffusion pseudotime."""
    cells = np.flatnonzero(np.isin(labels, _BETA_LINEAGE))
    adata = _compute_pca(counts[cells])
    sc.pp.neighbors(adata, method="gauss")
    sc.tl.diffmap(adata)
    first_component = adata.obsm["X_diffmap"][:, 1]
    direction = np.sign(first_component[labels[cells] == "Ductal"].mean())
    adata.uns["iroot"] = np.argmax(direction * first_component)
    sc.tl.dpt(adata)
    return cells[np.argsort(adata.obs["dpt_pseudotime"].to_numpy())]


def measure_gradients(method: str, seed: int) -> Scores:
    """Score trends along pancreas_endocrine's pseudotime, which uses only the training counts."""
    adata = datasets.load("pancreas_endocrine")
    split = scores.split_molecules(adata, seed, _TRAIN_FRACTION)
    cells = _sort_beta_lineage(split.train, _get_labels(adata))
    estimate = impute(method, split.train, seed)[cells]
    train = split.train[cells].toarray()

    def compute_trends(values: np.ndarray) -> np.ndarray:
        return scores.compute_running_rates(values, scores.sum_axis(values, 1), 50)

    def compute_peak_height(trends: np.ndarray) -> float:
        trend = trends[:, split.genes.get_loc("Pax4")]
        return trend.max() - max(trend[0], trend[-1])

    train_trends = compute_trends(train)
    trends = compute_trends(estimate)
    test_trends = compute_trends(split.test[cells].toarray())
    genes = np.argsort(np.log1p(train_trends).var(0))[-500:]
    return {
        "largest_step": scores.compute_largest_step(estimate[:, genes], estimate.sum(1)),
        "trend_error": np.sqrt(scores.compute_log_mse(trends[:, genes], test_trends[:, genes])),
        "peak_retained": compute_peak_height(trends) / compute_peak_height(train_trends),
    }


def measure_integration(method: str, seed: int) -> Scores:
    """Score Harmony over kang_ifnb's conditions: on scmend's latent representation, or on PCA."""
    adata = datasets.load("kang_ifnb")
    if method == "scmend":
        scmend.pp.impute(adata, rng=seed, lazy=True)
        embedding = adata.obsm["X_imputed_latent"]
    else:
        values = adata.X if method == "counts" else impute(method, adata.X, seed)
        embedding = _compute_pca(values).obsm["X_pca"]
    embedded = anndata.AnnData(obs=adata.obs, obsm={"input": embedding})
    integrated = sc.pp.harmony_integrate(
        embedded, "obs.condition", use="obsm.input", out=True, rng=seed
    )
    labels = _get_labels(adata, "cell_type")
    return {
        "mixing": scores.compute_batch_mixing(integrated, _get_labels(adata, "condition"), labels),
        "type_accuracy": scores.compute_neighbor_accuracy(integrated, labels),
    }
