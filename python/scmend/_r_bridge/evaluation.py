"""The Python side of R's ``rspr`` and ``evaluate_imputation``.

R runs the user's functions itself, between ``start_benchmark`` and ``score_r_estimate``.
Indices for R start at 1.
"""

from functools import partial
from typing import Any

import numpy as np

from scmend._evaluation import (
    BASELINE_NAME,
    DEFAULT_MAX_CELLS,
    HoldoutBenchmark,
    score_estimate,
    start_evaluation,
)
from scmend._matrix import validate_counts
from scmend._models import select_sample_columns, validate_options
from scmend._r_bridge.inputs import to_count_matrix, to_gene_mask, to_group_labels
from scmend._rspr import reduce_noise
from scmend._utils.types import FloatArray


def run_rspr(values: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Denoise ``values`` (n_genes, n_samples); return them and the noise standard deviation."""
    reduced = reduce_noise(values.T, **options)
    return {"values": reduced.values.T, "sigma": reduced.sigma}


def start_benchmark(
    counts: Any,
    source: str,  # noqa: ARG001 (the dispatcher uses it in error messages)
    options: dict[str, Any],
    names: list[str],
    methods: dict[str, Any],
    labels: list[str | None] | None = None,
    max_cells: int = DEFAULT_MAX_CELLS,
    unused_annotations: dict[str, list[str | None]] | None = None,
    **metadata: Any,
) -> dict[str, Any]:
    """Return a benchmark, its training counts, and the scores of the baseline and ``methods``.

    ``metadata`` has R's gene and cell names, feature types, and either explicit ``groups`` or the
    ``annotations`` (cell metadata columns) from which groups are selected.
    """
    counts = to_count_matrix(counts, metadata.get("gene_names"), metadata.get("outer_cell_names"))
    is_gene = to_gene_mask(counts, metadata.get("feature_types"))
    unused = to_group_labels(unused_annotations or None)
    ignores_samples = (
        unused is not None and select_sample_columns(unused, validate_options()) is not None
    )
    benchmark, scores = start_evaluation(
        partial(validate_counts, counts, is_gene, check_counts=options.get("check_counts", True)),
        names,
        methods,
        groups=to_group_labels(metadata.get("groups") or metadata.get("annotations") or None),
        select_groups=not metadata.get("groups"),
        ignores_samples=ignores_samples,
        labels=labels,
        max_cells=max_cells,
        n_jobs=options.get("n_jobs"),
        rng=options["rng"],
    )
    return {
        "handle": benchmark,
        "counts": benchmark.counts.astype(np.float64).T,
        "cells": benchmark.cell_indices + 1.0,
        "genes": benchmark.gene_names.tolist(),
        "baseline_scores": scores.pop(BASELINE_NAME),
        "scores": scores,
    }


def score_r_estimate(
    benchmark: HoldoutBenchmark, estimate: FloatArray, seconds: float, name: str
) -> dict[str, float]:
    """Return the metrics of ``estimate`` (n_genes, n_cells)."""
    return score_estimate(benchmark, estimate.T, seconds, name)
