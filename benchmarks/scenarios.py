"""Simulated data and spike-ins with a known ground truth, and the metrics that use it."""

from typing import Any, NamedTuple

import anndata
import numpy as np
from scipy import sparse, stats

import scmend
from benchmarks.scores import compute_log_mse, log_normalize, sum_axis, to_dense


def append_genes(counts: Any, columns: np.ndarray) -> tuple[sparse.csr_matrix, slice]:
    """Return ``counts`` with ``columns`` appended, and the slice of the new genes."""
    blocks = [sparse.csr_matrix(counts), sparse.csr_matrix(columns)]
    return sparse.hstack(blocks, format="csr", dtype=np.float32), slice(counts.shape[1], None)


def add_null_genes(counts: Any, n: int = 500, seed: int = 1) -> tuple[sparse.csr_matrix, slice]:
    """Append ``n`` genes that depend only on library size.

    They are negative binomial with size 5 and means from 0.02 to 2.
    """
    rng = np.random.default_rng(seed)
    library_size = sum_axis(counts, 1)
    means = np.outer(library_size / library_size.mean(), 0.02 * 100 ** rng.random(n))
    return append_genes(counts, rng.negative_binomial(5, 5 / (5 + means)))


def add_rare_population(
    counts: Any, n_cells: int = 25, seed: int = 0, marker_count: int = 20
) -> tuple[sparse.csr_matrix, np.ndarray, slice]:
    """Append markers with mean 2 in ``n_cells`` random cells and 0.02 in the rest.

    Return the counts, the indices of those cells and the slice of the markers.
    """
    rng = np.random.default_rng(seed)
    cell_indices = rng.choice(counts.shape[0], n_cells, replace=False)
    means = np.full((counts.shape[0], marker_count), 0.02)
    means[cell_indices] = 2
    augmented, markers = append_genes(counts, rng.poisson(means))
    return augmented, cell_indices, markers


def add_lineage_genes(
    counts: Any, in_lineage: np.ndarray, rng: np.random.Generator, gene_count: int = 300
) -> tuple[sparse.csr_matrix, slice]:
    """Append Poisson genes with one rate in the lineage, and a quarter of it in other cells."""
    library_size = sum_axis(counts, 1)
    exposure = np.where(in_lineage, 1, 0.25) * library_size / library_size.mean()
    means = np.exp(rng.uniform(np.log(0.05), np.log(2), gene_count))
    return append_genes(counts, rng.poisson(np.outer(exposure, means)))


def _thin_to_quarter(
    counts: sparse.csr_matrix, is_treated: np.ndarray, genes: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    thinned = counts.copy()
    is_selected = np.repeat(is_treated, np.diff(counts.indptr)) & np.isin(counts.indices, genes)
    thinned.data[is_selected] = rng.binomial(counts.data[is_selected].astype(np.int64), 0.25)
    thinned.eliminate_zeros()
    return thinned


def add_type_specific_effect(
    counts: sparse.csr_matrix,
    in_target: np.ndarray,
    in_control: np.ndarray,
    rng: np.random.Generator,
    gene_count: int,
) -> tuple[sparse.csr_matrix, np.ndarray, np.ndarray]:
    """Treat a random half of the cells, and thin genes to 25% in those of the target type.

    The genes have a mean of 0.5 to 5 in the target type and above 0.2 in the control type.
    Return the counts, the mask of treated cells and the gene indices.
    """
    is_treated = rng.random(counts.shape[0]) < 0.5
    target_means = np.asarray(counts[in_target].mean(0)).ravel()
    control_means = np.asarray(counts[in_control].mean(0)).ravel()
    is_candidate = (target_means > 0.5) & (target_means < 5) & (control_means > 0.2)
    genes = rng.choice(np.flatnonzero(is_candidate), gene_count, replace=False)
    return _thin_to_quarter(counts, in_target & is_treated, genes, rng), is_treated, genes


def add_empty_droplets(
    counts: Any, droplet_count: int, profile: np.ndarray | None = None, seed: int = 0
) -> sparse.csr_matrix:
    """Append barcodes with 2.5 counts on average, from ``profile`` or the mean of ``counts``."""
    rng = np.random.default_rng(seed)
    profile = sum_axis(counts, 0) if profile is None else profile
    rows = np.repeat(np.arange(droplet_count), rng.geometric(0.4, droplet_count))
    columns = rng.choice(len(profile), len(rows), p=profile / profile.sum())
    shape = droplet_count, len(profile)
    droplets = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)
    return sparse.vstack([sparse.csr_matrix(counts), droplets], "csr", np.float32)


class Knockdown(NamedTuple):
    """Counts in which ``genes`` were thinned to 25% in the ``treated`` cells."""

    adata: anndata.AnnData
    genes: np.ndarray
    treated: np.ndarray
    control: np.ndarray

    def compute_retained_effect(self, values: np.ndarray) -> float:
        """Return the mean log fold change in ``values`` divided by that in the counts.

        ``values`` has shape (n_cells, len(genes)).
        """
        library_size = sum_axis(self.adata.X, 1)[:, None]

        def compute_log_fold_change(columns: np.ndarray) -> float:
            normalized = columns / library_size
            fold_change = normalized[self.treated].mean(0) / normalized[self.control].mean(0)
            return np.log(fold_change).mean()

        counts = self.adata.X[:, self.genes].toarray()
        return compute_log_fold_change(values) / compute_log_fold_change(counts)


def simulate_knockdown(kang: anndata.AnnData, seed: int = 0) -> Knockdown:
    """Thin 20 genes with means from 0.5 to 5 in the stimulated CD4 T cells of kang_ifnb."""
    rng = np.random.default_rng(seed)
    adata = kang.copy()
    is_t_cell = (adata.obs["cell_type"] == "CD4+ T cells").to_numpy()
    is_treated = is_t_cell & (adata.obs["condition"] == "stimulated").to_numpy()
    means = sum_axis(adata.X[is_t_cell], 0) / is_t_cell.sum()
    genes = np.sort(rng.choice(np.flatnonzero((means > 0.5) & (means < 5)), 20, replace=False))
    adata.X = _thin_to_quarter(adata.X, is_treated, genes, rng)
    return Knockdown(adata, genes, is_treated, is_t_cell & ~is_treated)


def find_detectable_genes(adata: anndata.AnnData) -> np.ndarray:
    """Return a mask of the genes that differ between the true groups in a Kruskal-Wallis test."""
    is_expressed = sum_axis(adata.X, 0) > 0
    groups = adata.obs["group"].to_numpy()
    values = log_normalize(adata.X, is_expressed)
    p_values = stats.kruskal(*(values[groups == name] for name in set(groups))).pvalue
    is_detectable = np.zeros(adata.n_vars, bool)
    is_detectable[is_expressed] = stats.false_discovery_control(p_values) < 0.05
    return is_detectable


def compute_dropout_errors(estimate: Any, splat: anndata.AnnData) -> tuple[float, float]:
    """Return the log1p MSE against the true counts, over all entries and over dropped entries."""
    truth = splat.layers["true_counts"].toarray()
    is_dropped = (truth > 0) & (splat.X.toarray() == 0)
    estimate = to_dense(estimate)
    dropped_error = compute_log_mse(estimate[is_dropped], truth[is_dropped])
    return compute_log_mse(estimate, truth), dropped_error


def cluster_like_paper(values: Any) -> anndata.AnnData:
    """Run the DeepImpute paper's clustering pipeline with scanpy's defaults."""
    import scanpy as sc

    adata = anndata.AnnData(to_dense(values.copy()))
    sc.pp.recipe_seurat(adata)
    adata.X = np.nan_to_num(adata.X, posinf=0, neginf=0)
    sc.pp.pca(adata)
    sc.pp.neighbors(adata)
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    return adata


def simulate_gradients(
    n_cells: int = 2000, n_genes: int = 1000, level: float = -0.5, seed: int = 0
) -> anndata.AnnData:
    """Simulate three continuous latent factors and independent gamma noise in each gene.

    ``level`` is the mean log expression. ``layers["truth"]`` has equal row sums.
    """
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0, 0.35, (3, n_genes)) * (rng.random((3, n_genes)) < 0.6)
    truth = np.exp(rng.normal(size=(n_cells, 3)) @ loadings + rng.normal(level, 1, n_genes))
    gamma_shape = rng.uniform(2, 6, n_genes)
    truth *= rng.gamma(gamma_shape, 1 / gamma_shape, truth.shape)
    truth *= truth.sum(1).mean() / truth.sum(1, keepdims=True)
    rates = truth * rng.lognormal(0, 0.3, (n_cells, 1))
    counts = sparse.csr_matrix(rng.poisson(rates), dtype=np.float32)
    return anndata.AnnData(counts, layers={"truth": truth, "true_rate": rates})


def compute_correlation_errors(
    adata: anndata.AnnData, truth: np.ndarray, genes: np.ndarray
) -> list[float]:
    """Return the RMSE of correlations from the counts, imputed values and ``gene_correlation``."""
    library_size = sum_axis(adata.X, 1)
    pairs = np.triu_indices(len(genes), 1)

    def correlate(values: np.ndarray, row_sums: np.ndarray) -> np.ndarray:
        return np.corrcoef(np.log1p(values * (np.median(library_size) / row_sums)[:, None]).T)

    estimates = (
        correlate(adata.X[:, genes].toarray(), library_size),
        correlate(scmend.pp.impute(adata.X)[:, genes], library_size),
        scmend.tl.gene_correlation(adata, adata.var_names[genes]).to_numpy(),
    )
    expected = correlate(truth[:, genes], sum_axis(truth, 1))
    return [float(np.sqrt(np.mean((estimate - expected)[pairs] ** 2))) for estimate in estimates]


def simulate_noisy_blocks(sd: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return large features, small features and their noisy sum: 40 samples x 2,000 genes."""
    rng = np.random.default_rng(seed)
    large, small = np.zeros((2, 40, 2000))
    for _ in range(5):
        block = np.ix_(rng.choice(40, 10, replace=False), rng.choice(2000, 400, replace=False))
        large[block] += rng.choice([-2, 2])
    for genes in rng.choice(2000, (20, 5), replace=False):
        small[np.ix_(rng.choice(40, 3, replace=False), genes)] = rng.choice([-3, 3])
    return large, small, large + small + rng.normal(0, sd, large.shape)


def compute_error_and_retention(
    estimate: np.ndarray, large: np.ndarray, small: np.ndarray, noisy: np.ndarray
) -> tuple[float, float]:
    """Return the fractions of the noise and of the small features that remain in ``estimate``."""
    error = np.linalg.norm(estimate - large - small) / np.linalg.norm(noisy - large - small)
    return error, np.sum((estimate - large) * small) / np.sum(small**2)


def fit_best_truncated_pca(noisy: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the PCA reconstruction of ``noisy`` at the rank that is closest to ``truth``."""
    mean = noisy.mean(1, keepdims=True)
    u, s, vt = np.linalg.svd(noisy - mean, full_matrices=False)
    fits = (mean + u[:, :rank] * s[:rank] @ vt[:rank] for rank in range(1, len(s)))
    return min(fits, key=lambda fit: np.linalg.norm(fit - truth))
