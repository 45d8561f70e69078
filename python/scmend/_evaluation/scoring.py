"""Compute all metrics of one estimate on a holdout benchmark."""

import operator
from typing import Any

import numpy as np
from scipy import sparse

from scmend._evaluation import metrics
from scmend._evaluation.benchmark import HoldoutBenchmark
from scmend._evaluation.metrics import Estimate
from scmend._evaluation.preprocessing import (
    compute_log_components,
    log_normalize_dense,
    sum_axis,
)
from scmend._matrix import as_dense_array
from scmend._utils.errors import Message, Shape, Value
from scmend._utils.parallel import ThreadPool
from scmend._utils.types import BoolArray, FloatArray

_LINEAGE_METRICS = ("lineage_markers", "effect_retained", "effect_spillover")


def score_estimate(
    benchmark: HoldoutBenchmark, estimate: Any, seconds: float, name: str
) -> dict[str, float]:
    """Return the metrics of ``estimate``, which the method ``name`` computed from the benchmark.

    Negative values are clipped to zero.
    """
    is_baseline = estimate is benchmark.counts
    values: Estimate
    if is_baseline:
        values = sparse.csr_array(estimate)
    else:
        values = _validate_estimate(estimate, benchmark.counts.shape, name)
    n_genes = len(benchmark.gene_indices)
    real_values = values[:, :n_genes]
    train = benchmark.counts[:, :n_genes]

    def score_withheld_counts() -> dict[str, float]:
        held_out = benchmark.held_out
        gains = metrics.compute_held_out_gains(real_values, train, held_out, benchmark.masked)
        errors = metrics.compute_masked_errors(real_values, benchmark.masked)
        names = "held_out_gain", "gain_as_is", "masked_mse", "masked_r"
        return dict(zip(names, (*gains, *errors), strict=True))

    def score_markers() -> dict[str, float]:
        scores = _score_control_genes(
            benchmark, as_dense_array(values[:, n_genes:]), sum_axis(values, 1)
        )
        groups = benchmark.marker_groups
        leakage = metrics.compute_leakage(real_values, train, benchmark.held_out, groups)
        return scores | {"leakage": leakage, "seconds": seconds}

    def score_clusters() -> dict[str, float]:
        if benchmark.labels is None:
            return {}
        components = benchmark.components
        if not is_baseline:
            variable_values = real_values[:, benchmark.variable_genes]
            components = compute_log_components(variable_values, sum_axis(real_values, 1))
        return metrics.compute_cluster_metrics(components, benchmark.labels)

    with ThreadPool(benchmark.n_jobs) as pool:
        # The longest task starts first.
        cluster_scores, count_scores, marker_scores = pool.map(
            operator.call, (score_clusters, score_withheld_counts, score_markers)
        )
    scores = count_scores | marker_scores | cluster_scores
    return {metric: float(value) for metric, value in scores.items()}


def _validate_estimate(estimate: Any, expected_shape: tuple[int, int], name: str) -> FloatArray:
    shape = getattr(estimate, "shape", None)
    if shape != expected_shape:
        actual = type(estimate).__name__ if shape is None else f"shape {shape}"
        msg = Message(
            t"The method {Value(name)} must return a matrix with the shape of its input, "
            t"{Shape(expected_shape)}; got {actual}."
        )
        raise ValueError(msg)
    values = np.asarray(as_dense_array(estimate), np.float32)
    minimum = values.min()
    if not np.isfinite([minimum, values.max()]).all():
        msg = Message(t"The method {Value(name)} returned values that are missing or infinite.")
        raise ValueError(msg)
    return values if minimum >= 0 else np.maximum(values, 0)


def _score_control_genes(
    benchmark: HoldoutBenchmark, values: FloatArray, library_size: FloatArray
) -> dict[str, float]:
    """Return the metrics of the control genes' estimates, (n_cells, n_control_genes)."""
    controls = benchmark.controls
    # This is the default of scanpy.pp.normalize_total.
    log_values = log_normalize_dense(values, library_size, float(np.median(library_size)))
    null_values = log_values[:, controls.null_columns]
    scores = {
        "false_markers": metrics.compute_false_marker_rate(null_values, benchmark.marker_groups),
        # Rounding errors in constant genes are correlated.
        "false_correlations": metrics.compute_false_correlation_rate(null_values.round(4)),
    }
    major = controls.in_major_lineage
    if major.all():
        return scores | dict.fromkeys(_LINEAGE_METRICS, np.nan)

    def compute_effect(matrix: FloatArray, mask: BoolArray) -> float:
        effect_values = matrix[mask, controls.effect_columns]
        return metrics.compute_effect_size(effect_values, controls.is_treated[mask])

    observed = controls.counts.toarray()
    observed_effect = compute_effect(observed, ~major)
    if observed_effect <= 0:
        observed_effect = np.nan
    # The major lineage's own markers are in the even columns.
    lineage_values = log_values[major, controls.lineage_columns][:, ::2]
    return scores | {
        "lineage_markers": metrics.compute_false_marker_rate(
            lineage_values, benchmark.marker_groups[major]
        ),
        "effect_retained": compute_effect(values, ~major) / observed_effect,
        "effect_spillover": abs(compute_effect(values, major)) / observed_effect,
    }
