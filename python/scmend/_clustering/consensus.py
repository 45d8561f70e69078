"""scConsensus (Ranjan et al. 2021): intersect labelings, select markers, and cluster on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmend._clustering.labels import (
    MIN_GROUP_SIZE,
    UNKNOWN_LABEL,
    Labels,
    compute_contingency_table,
    intersect_labelings,
    name_clusters_by_majority,
)
from scmend._clustering.refinement import refine_groups
from scmend._clustering.tree_cut import MAX_DEEP_SPLIT, assign_to_nearest_centroid, cluster_cells
from scmend._clustering.wilcoxon import run_pairwise_tests, select_markers
from scmend._kernels.csr import cap_values, matmul
from scmend._kernels.pca import compute_principal_axes
from scmend._matrix.normalized import MAX_Z_SCORE, NormalizedExpression, ObservedExpression
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Argument, Message, Parameter, Value
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.logging import logger
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import check_choice, check_number

_PCA_SAMPLE_SIZE = 10_000
_DEFAULT_DEEP_SPLIT = 1


@dataclass(frozen=True, kw_only=True)
class ConsensusOptions:
    """The options of :func:`scmend.tl.consensus_clusters`, with their defaults."""

    method: str = "refine"
    min_overlap: float = 0.1
    n_top_genes: int = 30
    n_components: int = 15
    min_size: int = 10
    deep_split: int | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("refine", "tree"))
        check_number("min_overlap", self.min_overlap, 0, 1)
        check_number("n_top_genes", self.n_top_genes, 1, integer=True)
        check_number("n_components", self.n_components, 1, 100, integer=True)
        check_number("min_size", self.min_size, 2, integer=True)
        if self.deep_split is None:
            return
        check_number("deep_split", self.deep_split, 0, MAX_DEEP_SPLIT, integer=True)
        if self.method != "tree":
            msg = Message(
                t"{Argument('deep_split', self.deep_split)} only applies to "
                t"{Argument('method', 'tree')}; got {Argument('method', self.method)}."
            )
            raise ValueError(msg)


class ConsensusResult(NamedTuple):
    """The consensus clusters, with the intermediate results."""

    clusters: Labels
    #: The cells that were in no cluster, or whose group was dissolved, and joined the nearest.
    is_attached: BoolArray
    #: The clusters for each ``deep_split``; empty if no dendrogram was computed.
    cuts: dict[int, Labels]
    #: The intersections of the labelings, between which genes were tested.
    groups: Labels
    #: The contingency table of the first two labelings, or of the only one and the clusters.
    table: pd.DataFrame
    #: One row for each marker of each pair of groups; genes are column indices.
    markers: pd.DataFrame
    #: The union of the markers.
    gene_indices: IntArray
    #: The markers' principal components, of shape (n_cells, n_components).
    components: FloatArray


def find_consensus_clusters(
    observed: ObservedExpression,
    expression: NormalizedExpression,
    labelings: Mapping[str, Any],
    options: ConsensusOptions,
    context: ExecutionContext,
) -> ConsensusResult:
    """Select markers of the ``labelings`` on ``observed``, and cluster cells on ``expression``."""
    if not labelings:
        msg = Message(t"{Parameter('keys')} must name at least one column of labels.")
        raise ValueError(msg)
    input_labels = [
        Labels.from_values(values, Message(t"The column {Value(name)}"))
        for name, values in labelings.items()
    ]
    groups = reduce(partial(intersect_labelings, min_overlap=options.min_overlap), input_labels)
    tests = run_pairwise_tests(observed, groups, context)
    markers = select_markers(tests, int(options.n_top_genes))
    for column in ("group", "other"):
        markers[column] = np.array(groups.names, object)[markers[column]]
    gene_indices = np.unique(markers["gene"])

    is_cell = observed.is_cell
    cuts: dict[int, Labels] = {}
    if len(gene_indices) < 2:
        components: FloatArray = np.zeros((observed.n_cells, 1), np.float32)
        clusters = groups.mark_unknown(groups.codes < 0)
        is_attached = np.zeros(observed.n_cells, bool)
        logger.warning(
            Message(
                t"fewer than 2 genes differ between the groups of at least {MIN_GROUP_SIZE} cells, "
                t"so the clusters are the groups, and unlabeled cells are {Value(UNKNOWN_LABEL)}."
            )
        )
    else:
        components = _compute_components(expression, gene_indices, options, context)
        if options.method == "refine":
            clusters, is_attached = _cluster_by_refinement(
                components, groups, is_cell, options, context
            )
        else:
            clusters, is_attached, cuts = _cluster_by_tree_cut(
                components, groups, is_cell, options, context
            )
    logger.info(
        Message(
            t"read {observed.n_cells:,} cells from {observed}; {len(groups.names):,} groups have "
            t"{len(gene_indices):,} marker genes, whose {expression.origin} values give "
            t"{len(clusters.names):,} clusters. {is_attached.sum():,} unassigned cells joined the "
            t"nearest cluster."
        )
    )
    column_labels = input_labels[1] if len(input_labels) > 1 else clusters
    table = compute_contingency_table(input_labels[0], column_labels)
    return ConsensusResult(
        clusters, is_attached, cuts, groups, table, markers, gene_indices, components
    )


def _compute_components(
    expression: NormalizedExpression,
    gene_indices: IntArray,
    options: ConsensusOptions,
    context: ExecutionContext,
) -> FloatArray:
    """Return centered principal components, with axes fitted to a sample of the cells.

    Genes are standardized for ``method="refine"``; the published method does not scale them.
    """
    weights: FloatArray = np.ones(len(gene_indices))
    caps: FloatArray = np.full(len(gene_indices), np.inf, np.float32)
    if options.method == "refine":
        mean, std = expression.compute_mean_std(gene_indices, context)
        weights = 1 / std
        caps = mean + MAX_Z_SCORE * std
    cell_indices = np.flatnonzero(expression.is_cell)
    cell_indices = cell_indices[get_evenly_spaced_indices(len(cell_indices), _PCA_SAMPLE_SIZE)]
    sample = cap_values(expression.read_rows(gene_indices, cell_indices, context), caps)
    n_components = int(options.n_components)
    # Oversampling makes the leading axes converge.
    axes = compute_principal_axes(
        sample, weights, 3 * n_components, np.random.default_rng(0), map_function=context.pool.map
    ).vectors[:, :n_components]
    loadings = axes * weights[:, None] if axes.size else np.zeros((len(gene_indices), 1))
    blocks = expression.map_blocks(
        lambda rows: matmul(cap_values(rows, caps), loadings), gene_indices, context
    )
    components = np.vstack(list(blocks))
    return components - components[expression.is_cell].mean(0)


def _cluster_by_refinement(
    components: FloatArray,
    groups: Labels,
    is_cell: BoolArray,
    options: ConsensusOptions,
    context: ExecutionContext,
) -> tuple[Labels, BoolArray]:
    """Return the refined groups, and the mask of cells whose original group does not remain."""
    refined_codes = refine_groups(groups.codes, components, is_cell, int(options.min_size), context)
    group_codes, cluster_codes = np.unique(refined_codes, return_inverse=True)
    names = [groups.names[code] if code >= 0 else UNKNOWN_LABEL for code in group_codes]
    return Labels(cluster_codes, names), ~np.isin(groups.codes, group_codes[group_codes >= 0])


def _cluster_by_tree_cut(
    components: FloatArray,
    groups: Labels,
    is_cell: BoolArray,
    options: ConsensusOptions,
    context: ExecutionContext,
) -> tuple[Labels, BoolArray, dict[int, Labels]]:
    """Return the requested cut, the mask of cells that it left unassigned, and all cuts."""
    requested = _DEFAULT_DEEP_SPLIT if options.deep_split is None else int(options.deep_split)
    deep_splits = range(min(requested, 1), MAX_DEEP_SPLIT + 1)
    codes_by_split = cluster_cells(components, is_cell, int(options.min_size), deep_splits, context)
    cuts = {
        deep_split: name_clusters_by_majority(assign_to_nearest_centroid(codes, components), groups)
        for deep_split, codes in codes_by_split.items()
    }
    return cuts[requested], codes_by_split[requested] < 0, cuts
