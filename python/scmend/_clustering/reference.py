"""Reference component analysis (Li et al. 2017): correlate cells with cell-type profiles."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scmend._clustering.labels import (
    MAX_LABEL_COUNT,
    UNKNOWN_LABEL,
    Labels,
    make_names_unique,
    name_clusters_by_majority,
)
from scmend._clustering.novelty import CalibrationCells, find_novel_cells
from scmend._clustering.tree_cut import assign_to_nearest_centroid, cluster_cells
from scmend._kernels.csr import CSRBlock, matmul, sum_rows
from scmend._matrix.normalized import NormalizedExpression, ObservedExpression
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_number, format_names

_MIN_TYPE_COUNT = 3
_MIN_GENE_COUNT = 10
#: Fewer shared genes than this give a warning.
_MIN_RELIABLE_GENE_COUNT = 50
_MIN_DETECTION_RATE = 0.01
_CORRELATION_EXPONENT = 4
_N_COMPONENTS = 10
_MIN_CLUSTER_SIZE = 10
_DEEP_SPLIT = 3
#: A reference table with a larger value is not on a log scale, to any base.
_MAX_REFERENCE_VALUE = 40
_MAX_CALIBRATION_CELLS = 5000


@dataclass(frozen=True, kw_only=True)
class ProjectionOptions:
    """The options of :func:`scmend.tl.project_reference`, with their defaults."""

    n_markers: int | None = 30
    min_correlation: float | None = None

    def __post_init__(self) -> None:
        if self.n_markers is not None:
            check_number("n_markers", self.n_markers, _MIN_GENE_COUNT, integer=True)
        if self.min_correlation is not None:
            check_number("min_correlation", self.min_correlation, -1, 1)


class ProjectionResult(NamedTuple):
    """The query cells' similarities to the reference types."""

    labels: Labels
    #: Signed powers of the correlations, standardized in each cell, of shape (n_cells, n_types).
    scores: pd.DataFrame
    #: Each cell's highest correlation.
    correlation: FloatArray
    #: Clusters of the scores.
    clusters: Labels
    #: The columns of the query over which the correlations were computed.
    gene_indices: IntArray


def compute_reference_profiles(
    observed: ObservedExpression, labels: object, gene_names: pd.Index, context: ExecutionContext
) -> tuple[pd.DataFrame, CalibrationCells]:
    """Return log1p of each type's mean normalized expression (genes x types), and a cell sample."""
    types = Labels.from_values(labels, Message(t"The column {Parameter('reference_key')}"))
    (totals,) = observed.sum_by_label([np.expm1], types.codes, observed.gene_indices, context)
    profiles = pd.DataFrame(
        np.log1p(totals.T / types.sizes), gene_names[observed.gene_indices], types.names
    )
    cells_by_type = [np.flatnonzero(types.codes == code) for code in range(len(types.names))]
    max_per_type = _MAX_CALIBRATION_CELLS // len(cells_by_type)
    cells = np.sort(
        np.hstack([x[get_evenly_spaced_indices(len(x), max_per_type)] for x in cells_by_type])
    )
    rows = observed.read_rows(observed.gene_indices, cells, context)
    values = sparse.csr_array((rows.data, rows.indices, rows.indptr), (len(cells), len(profiles)))
    return profiles, CalibrationCells(values, types.codes[cells], types.sizes)


def project_onto_reference(
    observed: ObservedExpression,
    expression: NormalizedExpression,
    gene_names: pd.Index,
    reference: pd.DataFrame,
    calibration: CalibrationCells | None,
    options: ProjectionOptions,
    context: ExecutionContext,
) -> ProjectionResult:
    """Select genes on ``observed``, and correlate ``expression`` with each reference type.

    ``gene_names`` name the columns of ``observed``, and ``reference`` is genes x types.
    """
    reference_genes = reference.index.astype(str)
    reference = _validate_reference(reference)
    shared_indices = _find_shared_genes(observed, gene_names, reference.index, context)
    profiles = reference.loc[gene_names[shared_indices]].to_numpy()
    markers = _select_type_markers(profiles, options.n_markers)
    gene_indices = shared_indices[markers]
    correlations = _correlate_with_profiles(expression, gene_indices, profiles[markers], context)
    type_indices = correlations.argmax(1)
    max_correlations = correlations.max(1)
    scores = np.sign(correlations) * correlations.astype(np.float64) ** _CORRELATION_EXPONENT
    scores -= scores.mean(1, keepdims=True)
    scores /= np.maximum(scores.std(1, ddof=1, keepdims=True), 1e-300)

    is_cell = observed.is_cell
    is_unknown = ~scores.any(1)
    if options.min_correlation is not None:
        is_unknown |= max_correlations < options.min_correlation
    else:
        is_unknown |= ~is_cell
        # Three standard errors of a correlation of zero.
        is_unknown |= max_correlations < max(3 / np.sqrt(len(gene_indices)), 0.1)
        if calibration is not None:
            first_indices = np.flatnonzero(~reference_genes.duplicated())
            columns = first_indices[reference.index.get_indexer(gene_names[shared_indices])]
            calibration = calibration._replace(values=calibration.values[:, columns])
            cells = observed.drop_empty_droplets()
            is_unknown[is_cell] |= find_novel_cells(
                cells, shared_indices, type_indices[is_cell], profiles, calibration, context
            )
    labels = Labels(type_indices, list(reference.columns)).mark_unknown(is_unknown)
    clusters = name_clusters_by_majority(_cluster_scores(scores, is_cell, context), labels)
    logger.info(
        Message(
            t"read {observed.n_cells:,} cells from {observed}, and matched their "
            t"{expression.origin} values to {reference.shape[1]:,} types on {len(gene_indices):,} "
            t"genes. {is_unknown.sum():,} cells are {Value(UNKNOWN_LABEL)}."
        )
    )
    score_table = pd.DataFrame(scores.astype(np.float32), columns=reference.columns)
    return ProjectionResult(labels, score_table, max_correlations, clusters, gene_indices)


def _validate_reference(reference: pd.DataFrame) -> pd.DataFrame:
    """Return a float64 copy with unique type names, in which duplicate genes are averaged."""
    for name, dtype in reference.dtypes.items():
        if dtype.kind not in "iuf":
            msg = Message(
                t"The column {Value(name)} of {Parameter('reference')} has the non-numeric dtype "
                t"{dtype}. Make the gene names its index."
            )
            raise TypeError(msg)
    if not _MIN_TYPE_COUNT <= reference.shape[1] <= MAX_LABEL_COUNT:
        msg = Message(
            t"{Parameter('reference')} must be genes x types, with {_MIN_TYPE_COUNT} to "
            t"{MAX_LABEL_COUNT:,} types; its columns are {format_names(reference.columns)}."
        )
        raise ValueError(msg)
    values = reference.to_numpy(np.float64, na_value=np.nan)
    is_valid = np.abs(values) <= _MAX_REFERENCE_VALUE
    if not is_valid.all():
        msg = Message(
            t"{Parameter('reference')} must hold log-transformed expression, without missing "
            t"values; got {values[~is_valid][0]:g}."
        )
        raise ValueError(msg)
    type_names = make_names_unique(map(str, reference.columns))
    table = pd.DataFrame(values, reference.index.astype(str), type_names)
    return table.groupby(level=0, sort=False).mean()


def _find_shared_genes(
    observed: ObservedExpression,
    gene_names: pd.Index,
    reference_genes: pd.Index,
    context: ExecutionContext,
) -> IntArray:
    """Return the first column of each reference gene that enough query cells express."""
    names = gene_names[observed.gene_indices]
    gene_indices = observed.gene_indices[names.isin(reference_genes) & ~names.duplicated()]
    (detection_rates,) = observed.average_over_cells([np.sign], gene_indices, context)
    gene_indices = gene_indices[detection_rates >= _MIN_DETECTION_RATE]
    if len(gene_indices) < _MIN_GENE_COUNT:
        msg = Message(
            t"Only {len(gene_indices)} genes of {Parameter('reference')} are detected in "
            t"{_MIN_DETECTION_RATE:.0%} of the cells; the minimum is {_MIN_GENE_COUNT}. The "
            t"reference has {format_names(reference_genes)}; the cells have "
            t"{format_names(gene_names)}. Use the same gene identifiers, with genes as rows of a "
            t"reference table."
        )
        raise ValueError(msg)
    if len(gene_indices) < _MIN_RELIABLE_GENE_COUNT:
        logger.warning(
            Message(
                t"only {len(gene_indices)} genes are shared with {Parameter('reference')}, so the "
                t"labels are unreliable."
            )
        )
    return gene_indices


def _select_type_markers(profiles: FloatArray, n_markers: int | None) -> IntArray:
    """Return the union of each type's ``n_markers`` rows that most exceed the median type."""
    if n_markers is None:
        return np.arange(len(profiles))
    log_fold_changes = profiles - np.median(profiles, 1, keepdims=True)
    return np.unique(np.argsort(-log_fold_changes, axis=0, kind="stable")[: int(n_markers)])


def _correlate_with_profiles(
    expression: NormalizedExpression,
    gene_indices: IntArray,
    profiles: FloatArray,
    context: ExecutionContext,
) -> FloatArray:
    """Return Pearson's r (n_cells, n_types) from one sparse product; 0 for a constant cell."""
    unit_profiles = profiles - profiles.mean(0)
    unit_profiles /= np.maximum(np.linalg.norm(unit_profiles, axis=0), 1e-12)

    def correlate_block(rows: CSRBlock) -> FloatArray:
        squares = sum_rows(rows._replace(data=np.square(rows.data)))
        centered_squares = squares - sum_rows(rows) ** 2 / len(gene_indices)
        has_variance = centered_squares > 1e-5 * squares
        norms = np.sqrt(np.where(has_variance, centered_squares, np.inf), dtype=np.float64)
        return (matmul(rows, unit_profiles) / norms[:, None]).astype(np.float32)

    return np.vstack(list(expression.map_blocks(correlate_block, gene_indices, context)))


def _cluster_scores(scores: FloatArray, is_cell: BoolArray, context: ExecutionContext) -> IntArray:
    """Return cluster codes from a dynamic tree cut on the principal components of ``scores``."""
    cell_scores = scores[is_cell]
    axes = np.linalg.eigh(cell_scores.T @ cell_scores)[1][:, ::-1]
    points = scores @ axes[:, : min(_N_COMPONENTS, len(axes) - 1)]
    codes = cluster_cells(points, is_cell, _MIN_CLUSTER_SIZE, [_DEEP_SPLIT], context)[_DEEP_SPLIT]
    return assign_to_nearest_centroid(codes, points)
