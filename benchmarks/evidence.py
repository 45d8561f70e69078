"""Benchmark dropout, RSPR-NR and the report: ``make bench-evidence``."""

import logging
import runpy
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import scmend
from benchmarks import datasets, scenarios
from benchmarks.tables import print_table


def _measure_dropout_correction() -> Iterator[list[str]]:
    for seed in range(3):
        splat = scmend.simulate(dropout=True, rng=seed)
        scmend.pp.impute(splat)
        clusters = KMeans(5, n_init=10, random_state=0).fit_predict(splat.obsm["X_imputed_latent"])
        values = splat.layers["imputed"]
        scores = (
            *scenarios.compute_dropout_errors(values, splat),
            adjusted_rand_score(splat.obs["group"], clusters),
            values.sum(dtype=float) / splat.layers["true_counts"].sum(),
        )
        yield [str(seed), *(f"{value:.4f}" for value in scores)]


def _measure_rspr_on_simulations() -> Iterator[list[str]]:
    for sd in (0.25, 0.5, 1):
        scores = []
        for seed in range(5):
            large, small, noisy = blocks = scenarios.simulate_noisy_blocks(sd, seed)
            fits = scmend.pp.rspr(noisy), scenarios.fit_best_truncated_pca(noisy, large + small)
            scores.append([scenarios.compute_error_and_retention(fit, *blocks) for fit in fits])
        yield [str(sd), *(f"{value:.2f}" for value in np.mean(scores, 0).ravel())]


def _measure_rspr_on_real_data() -> Iterator[list[str]]:
    reference = runpy.run_path(Path(__file__).parents[1] / "tests/python/rspr_reference.py")["rspr"]
    for name in ("spellman_cdc15", "golub_leukemia"):
        values = datasets.load_table(f"tables/{name}.csv").to_numpy().T
        calls = partial(scmend.pp.rspr, n_jobs=1), scmend.pp.rspr, reference
        seconds = [min(timeit.repeat(partial(call, values), number=1, repeat=3)) for call in calls]
        relative_errors = []
        for noise_ratio in (0.5, 1):
            noise = np.random.default_rng(0).normal(0, noise_ratio * values.std(), values.shape)
            relative_errors.append(
                np.linalg.norm(scmend.pp.rspr(values + noise) - values) / np.linalg.norm(noise)
            )
        yield [name, *(f"{value:.2f}" for value in (*seconds, *relative_errors))]


def _time_report() -> Iterator[list[str]]:
    adata = datasets.load("pbmc3k")
    with tempfile.TemporaryDirectory() as directory:
        for title in ("First call in a process", "Second call"):
            start = time.perf_counter()
            scmend.report(adata, Path(directory, "report.html"), label_key="label")
            yield [title, f"{time.perf_counter() - start:.1f}"]


if __name__ == "__main__":
    logging.getLogger("scmend").setLevel(logging.WARNING)
    print_table("Report", ["pbmc3k", "Seconds"], _time_report())
    print_table(
        "Dropout",
        ["Seed", "Error", "Dropped", "ARI", "Total over true"],
        _measure_dropout_correction(),
    )
    header = ["Noise", "Error", "Retention", "PCA: error", "PCA: retention"]
    print_table("RSPR-NR", header, _measure_rspr_on_simulations())
    header = ["Table", "One thread", "Two", "NumPy", "Error, half noise", "Error, equal noise"]
    print_table("RSPR-NR on real tables", header, _measure_rspr_on_real_data())
