"""Detect cells of a type that a labeled reference lacks, calibrated on the reference's own cells.

The correlation residual is a cell's correlation with its type's profile, minus the correlation
that reference cells of that type reach with as many detected genes. It uses the query's highly
variable genes, since the reference's markers omit the genes that distinguish an absent type.

A batch effect lowers all residuals, so the threshold is lowered too, but only for clusters that
retain the markers of some type. Genes that a batch or a stimulus induces do not affect retention.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scmend._clustering.kmeans import run_kmeans
from scmend._clustering.neighbors import build_neighbor_graph
from scmend._kernels.csr import CSRBlock, csr_to_dense, matmul, sum_rows
from scmend._matrix.normalized import ObservedExpression
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_N_VARIABLE_GENES = 150
_TREND_WINDOW = 101
_N_COMPONENTS = 15
_N_NEIGHBORS = 14
#: The quantile of the reference cells' residuals that is the threshold without a batch effect.
_RESIDUAL_QUANTILE = 0.06
#: A batch effect is measured on the best-matching type; it is up to this factor larger in others.
_BATCH_EFFECT_FACTOR = 2.5
_MIN_TYPE_SIZE = 15
_CELLS_PER_CLUSTER = 50
_MAX_CLUSTER_COUNT = 100
_N_MARKERS = 30
#: Markers are measured against this quantile of all types, since many types may be related.
_BASELINE_QUANTILE = 0.25
#: The threshold for marker retention, as a fraction of this quantile over the query's cells.
_MIN_RELATIVE_RETENTION = 0.6
_RETENTION_QUANTILE = 0.9


class CalibrationCells(NamedTuple):
    """A sample of a reference's labeled cells."""

    #: Cells x genes, log-normalized; the genes are the rows of the reference's profiles.
    values: sparse.csr_array
    #: Each cell's type, as a column index of the profiles. Every type occurs.
    type_indices: IntArray
    #: The number of cells that each profile averages.
    type_sizes: IntArray


def find_novel_cells(
    observed: ObservedExpression,
    gene_indices: IntArray,
    type_indices: IntArray,
    profiles: FloatArray,
    calibration: CalibrationCells,
    context: ExecutionContext,
) -> BoolArray:
    """Return the mask of cells that match their assigned type worse than its own cells do.

    ``type_indices`` are the assigned types. The rows of ``profiles`` (genes x types) and the
    columns of ``calibration.values`` correspond to the columns ``gene_indices`` of ``observed``.
    """
    mean, std = observed.compute_mean_std(gene_indices, context)
    variable = _select_variable_genes(mean, std**2)
    variable_genes = gene_indices[variable]
    variable_profiles = profiles[variable].T
    variable_mean = mean[variable]

    def count_detected_genes(rows: CSRBlock) -> FloatArray:
        return sum_rows(rows._replace(data=np.sign(rows.data)))

    def correlate_block(rows: CSRBlock, block_types: IntArray) -> tuple[FloatArray, FloatArray]:
        values = csr_to_dense(rows, len(variable))
        centered = values - variable_mean
        return _correlate_rows(values, variable_profiles[block_types]), centered.T @ centered

    detected_counts = np.concatenate(
        list(observed.map_blocks(count_detected_genes, gene_indices, context))
    )
    correlations, scatter_matrices = zip(
        *observed.map_blocks(correlate_block, variable_genes, context, type_indices), strict=True
    )
    intercepts, slope, threshold = _calibrate_correlation(calibration, variable, variable_profiles)
    expected = np.minimum(intercepts[type_indices] + slope * np.log1p(detected_counts), 1)
    residuals = np.concatenate(correlations) - expected
    batch_offset = _BATCH_EFFECT_FACTOR * _estimate_batch_effect(residuals, type_indices)
    if observed.n_cells <= _N_NEIGHBORS:
        return residuals < threshold + batch_offset

    # Both statistics are too noisy in one cell to separate related lineages.
    axes = np.linalg.eigh(sum(scatter_matrices))[1][:, -_N_COMPONENTS:]
    blocks = observed.map_blocks(lambda rows: matmul(rows, axes), variable_genes, context)
    points = np.vstack(list(blocks))
    graph = build_neighbor_graph(points, _N_NEIGHBORS, context)
    residuals = (residuals + graph @ residuals) / (_N_NEIGHBORS + 1)
    retention = _compute_marker_retention(observed, gene_indices, profiles, points, context)
    min_retention = _MIN_RELATIVE_RETENTION * np.quantile(retention, _RETENTION_QUANTILE)
    return residuals < threshold + np.where(retention < min_retention, 0, batch_offset)


def _compute_marker_retention(
    observed: ObservedExpression,
    gene_indices: IntArray,
    profiles: FloatArray,
    points: FloatArray,
    context: ExecutionContext,
) -> FloatArray:
    """Return for each cell the highest marker retention of any type in its k-means cluster."""
    baseline = np.quantile(profiles, _BASELINE_QUANTILE, axis=1)
    enrichment = profiles - baseline[:, None]
    # Both have shape (n_markers, n_types).
    markers = np.argsort(-enrichment, axis=0, kind="stable")[:_N_MARKERS]
    expected = np.maximum(np.take_along_axis(enrichment, markers, 0), 1e-3)
    n_clusters = min(max(len(points) // _CELLS_PER_CLUSTER, 1), _MAX_CLUSTER_COUNT)
    clusters = run_kmeans(points, n_clusters, np.random.default_rng(0))
    (totals,) = observed.sum_by_label([np.expm1], clusters, gene_indices, context)
    log_means = np.log1p(totals / np.maximum(np.bincount(clusters), 1)[:, None])
    retained = np.clip((log_means - baseline)[:, markers], 0, expected)
    return (retained.sum(1) / expected.sum(0)).max(1)[clusters]


def _select_variable_genes(mean: FloatArray, variance: FloatArray) -> IntArray:
    """Return the indices of the genes whose variance most exceeds the mean-variance trend."""
    order = np.argsort(mean, kind="stable")
    trend = pd.Series(variance[order]).rolling(_TREND_WINDOW, min_periods=1, center=True).median()
    ranking = np.argsort(trend.to_numpy() - variance[order], kind="stable")
    return np.sort(order[ranking[:_N_VARIABLE_GENES]])


def _correlate_rows(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return Pearson's r between corresponding rows; 0 for a constant row."""
    first, second = (x - x.mean(1, np.float64, keepdims=True) for x in (first, second))
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.vecdot(first, second) / np.maximum(norms, 1e-6)


def _calibrate_correlation(
    calibration: CalibrationCells, variable: IntArray, profiles: FloatArray
) -> tuple[FloatArray, float, float]:
    """Regress the reference cells' correlations on their type and log1p of their detected genes.

    Return an intercept for each type, the common slope, and the threshold for residuals.
    """
    types = calibration.type_indices
    values = calibration.values[:, variable].toarray()
    sizes = calibration.type_sizes[types, None]
    # Leave each cell out of its profile, which it would otherwise match too well in a rare type.
    other_sums = np.maximum(np.expm1(profiles[types]) * sizes - np.expm1(values), 0)
    correlations = _correlate_rows(values, np.log1p(other_sums / np.maximum(sizes - 1, 1)))
    table = pd.DataFrame({"x": np.log1p((calibration.values > 0).sum(1)), "y": correlations})
    medians = table.groupby(types).median().to_numpy()
    x, y = (table.to_numpy() - medians[types]).T
    slope = x @ y / max(x @ x, 1e-6)
    intercepts = medians[:, 1] - slope * medians[:, 0]
    return intercepts, slope, np.quantile(y - slope * x, _RESIDUAL_QUANTILE)


def _estimate_batch_effect(residuals: FloatArray, type_indices: IntArray) -> float:
    """Return the median residual of the best-matching type that has enough cells; at most 0."""
    by_type = pd.Series(residuals).groupby(type_indices)
    sizes = by_type.size()
    return min(by_type.median()[sizes >= min(_MIN_TYPE_SIZE, sizes.max())].max(), 0)
