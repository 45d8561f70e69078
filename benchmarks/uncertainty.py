"""Benchmark credible intervals, draws and gene correlations: ``make bench-uncertainty``."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import anndata
import numpy as np
from scipy import special

import scmend
from benchmarks import datasets, fish, scenarios
from benchmarks.scores import sum_axis
from benchmarks.tables import print_tables

_SEEDS = range(3)
_GRADIENT_LEVELS = {"shallow": -1.0, "deeper": 0.5}
#: Coverage is scored on a random sample of the cells and of the expressed genes.
_SCORED_CELL_COUNT = 300
_SCORED_GENE_COUNT = 300
#: The posterior is integrated by the midpoint rule over the bounds of these intervals.
_INTEGRATION_LEVELS = (np.arange(20) + 0.5) / 20


def _sample_entries(adata: anndata.AnnData, layer: str | None) -> anndata.AnnData:
    """Return random cells, and genes with counts in ascending order of their means."""
    rng = np.random.default_rng(0)
    totals = sum_axis(adata.X if layer is None else adata.layers[layer], 0)
    genes = rng.permutation(np.flatnonzero(totals))[:_SCORED_GENE_COUNT]
    cells = np.sort(rng.permutation(adata.n_obs)[:_SCORED_CELL_COUNT])
    return adata[cells, genes[np.argsort(totals[genes])]].copy()


def _average_by_third(values: np.ndarray) -> list[float]:
    return [values.mean(), *(third.mean() for third in np.array_split(values, 3, axis=1))]


def compute_rate_coverage(adata: anndata.AnnData) -> list[float]:
    """Return how often 90% intervals cover ``layers["true_rate"]``: overall, and by gene third."""
    scmend.pp.impute(adata, lazy=True)
    del adata.layers["imputed"]
    sample = _sample_entries(adata, None)
    lower, upper = scmend.get.posterior_interval(sample, sample.var_names)
    truth = sample.layers["true_rate"]
    return _average_by_third((lower.to_numpy() <= truth) & (truth <= upper.to_numpy()))


def compute_held_out_coverage(adata: anndata.AnnData) -> list[float]:
    """Return how often 90% predictive intervals cover held-out counts: overall, and by third.

    Counts are discrete, so a count on a bound is covered with the probability that makes the
    interval's level exact. Otherwise the zeros alone would give over 90%.
    """
    scmend.pp.split_counts(adata)
    scmend.pp.impute(adata, layer="train", lazy=True)
    del adata.layers["imputed"]
    sample = _sample_entries(adata, "train")
    held_out = sample.layers["test"].toarray()
    rates = np.vstack(
        [scmend.get.posterior_interval(sample, sample.var_names, x) for x in _INTEGRATION_LEVELS]
    ).astype(float)
    cdf = special.pdtr(held_out, rates).mean(0)
    below = np.where(held_out > 0, special.pdtr(np.maximum(held_out - 1, 0), rates).mean(0), 0)
    transformed = np.random.default_rng(0).uniform(below, np.maximum(cdf, below))
    return _average_by_third(np.abs(transformed - 0.5) <= 0.45)


def compute_pair_correlation(adata: anndata.AnnData, seed: int = 0) -> float:
    """Return the mean estimate for five appended gene pairs whose true correlation is 1."""
    rng = np.random.default_rng(seed)
    library_size = sum_axis(adata.X, 1)
    factors = rng.gamma(2, 0.5, (adata.n_obs, 5)).repeat(2, axis=1)
    columns = rng.poisson(2 * factors * (library_size / library_size.mean())[:, None])
    counts, genes = scenarios.append_genes(adata.X, columns)
    augmented = anndata.AnnData(counts)
    correlation = scmend.tl.gene_correlation(augmented, augmented.var_names[genes]).to_numpy()
    return correlation.diagonal(1)[::2].mean()


def compute_false_correlation_rate(
    adata: anndata.AnnData, in_lineage: np.ndarray, seed: int = 0
) -> float:
    """Return the fraction of independent gene pairs beyond 0.3 within a lineage.

    The model is fitted to all cells, in which these genes are correlated.
    """
    counts, genes = scenarios.add_lineage_genes(adata.X, in_lineage, np.random.default_rng(seed))
    augmented = anndata.AnnData(counts)
    correlation = scmend.tl.gene_correlation(
        augmented[in_lineage], augmented.var_names[genes], model=scmend.fit(augmented)
    ).to_numpy()
    return np.mean(np.abs(correlation[np.triu_indices(len(correlation), 1)]) > 0.3)


def compute_splat_correlation_errors() -> list[float]:
    """Return ``scenarios.compute_correlation_errors`` for 150 genes of a Splat simulation."""
    splat = scmend.simulate(2000, 1000, depth=2000, de_location=0.8, de_share=0.3)
    genes = np.flatnonzero(splat.X.getnnz(axis=0) >= 100)[:150]
    return scenarios.compute_correlation_errors(splat, splat.layers["true_rate"], genes)


def generate_draws(counts: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the counts, the posterior means and a posterior draw, each with its title."""
    yield "Counts", counts.toarray()
    yield "Posterior means", scmend.pp.impute(counts)
    yield "Draws", scmend.pp.impute(counts, estimate="draw")


def _format_row(title: str, values: list[float], spec: str) -> list[str]:
    return [title, *(format(value, spec) for value in values)]


def _run_rates() -> Iterator[list[str]]:
    simulations = {
        "Splat, 60,000 counts a cell": {},
        "Splat, 2,000 counts a cell": {"depth": 2000},
        "Splat, 60,000 counts a cell, dropout": {"dropout": True},
        "Splat, 2,000 counts a cell, dropout": {"depth": 2000, "dropout": True},
    }
    for title, options in simulations.items():
        splat = scmend.simulate(2000, 2000, de_location=0.8, **options)
        yield _format_row(title, compute_rate_coverage(splat), ".1%")
    small = scmend.simulate(1000, 500, depth=15_000, dropout=True, rng=1)
    yield _format_row(
        "Splat, 1,000 cells x 500 genes, dropout", compute_rate_coverage(small), ".1%"
    )
    for title, level in _GRADIENT_LEVELS.items():
        adata = scenarios.simulate_gradients(level=level)
        yield _format_row(f"Gradients, {title}", compute_rate_coverage(adata), ".1%")


def _run_held_out() -> Iterator[list[str]]:
    for name in datasets.UMI_DATASETS:
        yield _format_row(name, compute_held_out_coverage(datasets.load(name)), ".1%")


def _run_correlations() -> Iterator[list[str]]:
    yield _format_row("Splat, five groups", compute_splat_correlation_errors(), ".4f")
    for title, level in _GRADIENT_LEVELS.items():
        adata = scenarios.simulate_gradients(level=level)
        errors = scenarios.compute_correlation_errors(adata, adata.layers["truth"], np.arange(150))
        yield _format_row(f"Gradients, {title}", errors, ".4f")


def _run_spike_ins() -> Iterator[list[str]]:
    kang = datasets.load("kang_ifnb")
    control = kang[kang.obs["condition"] == "control"].copy()
    estimates = [compute_pair_correlation(control, seed) for seed in _SEEDS]
    yield _format_row("True correlation of 1", [np.mean(estimates)], ".3f")
    zheng = datasets.load("zheng_sorted")
    is_t_cell = (zheng.obs["label_coarse"] == "T cell").to_numpy()
    rates = [compute_false_correlation_rate(zheng, is_t_cell, seed) for seed in _SEEDS]
    yield _format_row("Independent pairs beyond 0.3", [np.mean(rates)], ".2%")


_COVERAGE_COLUMNS = ["Data", "All genes", "Lowest third", "Middle third", "Highest third"]
_TABLES = {
    "rates": (_run_rates, _COVERAGE_COLUMNS),
    "held-out": (_run_held_out, _COVERAGE_COLUMNS),
    "draws": (partial(fish.compare_with_fish, generate_draws), fish.COLUMNS),
    "correlations": (_run_correlations, ["Truth", "Counts", "Imputed", "`gene_correlation`"]),
    "spike-ins": (_run_spike_ins, ["Scenario", "`gene_correlation`"]),
}

if __name__ == "__main__":
    print_tables(_TABLES)
