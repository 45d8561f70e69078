"""Test what scmend retains of known signals in kang_ifnb and Splat: ``make bench-conclusions``."""

from collections.abc import Iterator

import numpy as np

import scmend
from benchmarks import datasets, scenarios
from benchmarks.tables import print_tables

_SEEDS = range(3)


def _measure_signal_retention(seed: int) -> dict[str, float]:
    kang = datasets.load("kang_ifnb")
    retention = {}
    background = kang.X[np.random.default_rng(seed).choice(kang.n_obs, 5000, replace=False)]
    counts, cells, markers = scenarios.add_rare_population(background, seed=seed)
    imputed = scmend.fit(counts, rng=seed).apply(counts).block(cells, markers)
    retention["Marker counts retained by the rare population"] = (
        imputed.sum() / counts[cells, markers].sum()
    )
    knockdown = scenarios.simulate_knockdown(kang, seed)
    for title, keys in {
        "no `batch_key`": None,
        "by donor and condition": ["donor", "condition"],
    }.items():
        scmend.pp.impute(knockdown.adata, batch_key=keys, rng=seed)
        values = knockdown.adata.layers.pop("imputed")[:, knockdown.genes]
        retention[f"Log fold change retained, {title}"] = knockdown.compute_retained_effect(values)
    splat = scmend.simulate(rng=seed)
    scmend.pp.impute(splat, rng=seed)
    is_structured = splat.var["imputed_structured"].to_numpy()[
        scenarios.find_detectable_genes(splat)
    ]
    retention["Detectable genes that are flagged"] = is_structured.mean()
    return retention


def _measure_retention_by_seed() -> Iterator[list[str]]:
    runs = [_measure_signal_retention(seed) for seed in _SEEDS]
    return ([title, *(f"{run[title]:.1%}" for run in runs)] for title in runs[0])


def _measure_marker_leakage() -> Iterator[list[str]]:
    kang = datasets.load("kang_ifnb")
    scmend.pp.impute(kang, batch_key=["donor", "condition"])
    for cell_type, cells in kang.obs.groupby("cell_type", observed=True).indices.items():
        subset = kang[cells, "CD3D"]
        yield [cell_type, f"{subset.X.mean():.3f}", f"{subset.layers['imputed'].mean():.3f}"]


if __name__ == "__main__":
    print_tables(
        {
            "signals": (
                _measure_retention_by_seed,
                ["Score", *(f"Seed {seed}" for seed in _SEEDS)],
            ),
            "leakage": (_measure_marker_leakage, ["Mean CD3D", "Counts", "Imputed"]),
        }
    )
