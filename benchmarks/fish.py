"""Compare the distributions of imputed values with those measured by smFISH."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import stats

from benchmarks import datasets, scores

COLUMNS = ["Values", "Genes", "Gini r", "Gini MSE", "KS", "Gini bias"]


def _compute_gini(values: np.ndarray) -> float:
    ordered = np.sort(values) + 1e-8
    n = len(values)
    return (2 * np.arange(1, n + 1) - n - 1) @ ordered / (n * ordered.sum())


def compare_with_fish(
    generate_estimates: Callable[[Any], Iterable[tuple[str, np.ndarray]]],
) -> Iterator[list[str]]:
    """Yield a row for each estimate. Cells are normalized by library size, or by imaged area."""
    statistics: dict[str, list[tuple[float, float, float]]] = {}
    for medium in ("2i", "serum"):
        adata = datasets.load(f"fish/grun_{medium}")
        fish = datasets.load_table(f"fish/grun_{medium}_smfish.csv")
        for title, values in generate_estimates(adata.X):
            for gene in fish.columns.intersection(adata.var_names):
                imaged = (fish[gene] / fish["Area"]).dropna().to_numpy()
                sequenced = values[:, adata.var_names.get_loc(gene)] / scores.sum_axis(values, 1)
                if len(imaged):
                    distance = stats.ks_2samp(
                        sequenced / sequenced.mean(), imaged / imaged.mean()
                    ).statistic
                    statistics.setdefault(title, []).append(
                        (_compute_gini(sequenced), _compute_gini(imaged), distance)
                    )
    for title, rows in statistics.items():
        sequenced, imaged, distance = np.transpose(rows)
        measures = (
            np.corrcoef(sequenced, imaged)[0, 1],
            np.mean((sequenced - imaged) ** 2),
            distance.mean(),
        )
        yield [
            title,
            str(len(rows)),
            *(f"{x:.3f}" for x in (*measures, np.mean(sequenced - imaged))),
        ]
