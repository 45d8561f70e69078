"""Select the target genes of each sub-network, and the predictor genes that are its inputs."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from scmend._kernels.csr import CSRBlock, csr_to_dense, matmul_transposed, sum_columns
from scmend._matrix import GeneSelector
from scmend._models.deepimpute.options import DeepImputeOptions
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.indexing import iter_slices
from scmend._utils.types import BoolArray, FloatArray, IntArray
from scmend._utils.validation import format_names

_TARGET_CHUNK_SIZE = 64
_CELL_CHUNK_SIZE = 8192


class GeneAssignment(NamedTuple):
    """Column indices of the counts, with a row for each sub-network that is padded with -1."""

    predictors: IntArray
    targets: IntArray


def assign_genes(
    rows: CSRBlock,
    is_gene: BoolArray,
    gene_names: pd.Index | None,
    options: DeepImputeOptions,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> GeneAssignment:
    """Split the targets among the sub-networks, and select predictors on the training ``rows``."""
    mean, variance = _compute_mean_variance(rows, len(is_gene))
    std = np.sqrt(variance.clip(0))
    variable_genes = np.flatnonzero(is_gene & (variance > 1e-12 * mean**2))
    targets: IntArray
    if options.genes_to_impute is None:
        dispersion = (variance / (1 + mean))[variable_genes]
        targets = variable_genes[_select_by_dispersion(dispersion, options)]
    else:
        targets = _find_named_genes(options.genes_to_impute, is_gene, gene_names)
    if options.mode == "random":
        targets = rng.permutation(targets)
    variation = std[variable_genes] / mean[variable_genes]
    candidates = np.sort(variable_genes[np.argsort(-variation, kind="stable")[: options.n_pred]])

    # A target is no predictor of its own block, so a single block would exclude the best ones.
    block_size = min(options.sub_outputdim, math.ceil(len(targets) / 2))
    blocks = [targets[chunk] for chunk in iter_slices(len(targets), block_size)]
    if not blocks or any(np.isin(candidates, block).all() for block in blocks):
        msg = Message(
            t"DeepImpute has no predictor for some targets: only {len(candidates):,} candidate "
            t"genes vary in {rows.n_rows:,} cells. Pass more genes, or raise {Parameter('n_pred')}."
        )
        raise ValueError(msg)
    predictors = _select_predictors(rows, blocks, candidates, mean, std, options.ntop, context)
    return GeneAssignment(_stack_padded(predictors), _stack_padded(blocks))


def compute_mean_logs(rows: CSRBlock, n_genes: int) -> FloatArray:
    """Return the mean of ``log1p(count)`` for each gene."""
    return sum_columns(rows._replace(data=np.log1p(rows.data)), n_genes) / rows.n_rows


def _compute_mean_variance(rows: CSRBlock, n_genes: int) -> tuple[FloatArray, FloatArray]:
    mean = sum_columns(rows, n_genes) / rows.n_rows
    squares = sum_columns(rows._replace(data=np.square(rows.data, dtype=np.float64)), n_genes)
    return mean, (squares - rows.n_rows * mean**2) / (rows.n_rows - 1)


def _select_by_dispersion(dispersion: FloatArray, options: DeepImputeOptions) -> IntArray:
    """Return the indices of the largest values; their number is rounded up to whole blocks."""
    n_requested = options.NN_lim or max(int(np.sum(dispersion > options.minVMR)), 1)
    n_targets = math.ceil(n_requested / options.sub_outputdim) * options.sub_outputdim
    return np.argsort(-dispersion, kind="stable")[:n_targets]


def _find_named_genes(
    names: Collection[str], is_gene: BoolArray, gene_names: pd.Index | None
) -> IntArray:
    """Return the columns called ``names``. Without ``gene_names``, a column's name is its index."""
    if gene_names is None:
        gene_names = pd.RangeIndex(len(is_gene)).astype(str)
    requested = pd.Index(np.ravel(np.asarray(list(names) if isinstance(names, set) else names)))
    requested = requested.astype(str)
    unknown = requested.difference(gene_names[is_gene])
    if not len(requested) or len(unknown):
        msg = Message(
            t"{Parameter('genes_to_impute')} must name genes, such as {Value(gene_names[0])}; "
            t"unknown: {format_names(unknown)}."
        )
        raise ValueError(msg)
    return np.flatnonzero(gene_names.isin(requested) & is_gene)


def _select_predictors(
    rows: CSRBlock,
    blocks: list[IntArray],
    candidates: IntArray,
    mean: FloatArray,
    std: FloatArray,
    n_per_target: int,
    context: ExecutionContext,
) -> list[IntArray]:
    """Return for each block the union of its targets' most correlated candidates outside it."""
    n_genes = len(mean)
    row_chunks = [
        rows.slice_rows(chunk.start, chunk.stop)
        for chunk in iter_slices(rows.n_rows, _CELL_CHUNK_SIZE)
    ]
    candidate_chunks = list(map(GeneSelector.from_indices(candidates, n_genes), row_chunks))

    def find_top_correlations(task: tuple[int, IntArray]) -> IntArray:
        block_index, targets = task
        select_targets = GeneSelector.from_indices(targets, n_genes)
        cross_products = np.zeros(())
        for row_chunk, candidate_chunk in zip(row_chunks, candidate_chunks, strict=True):
            centered = csr_to_dense(select_targets(row_chunk), len(targets)) - mean[targets]
            cross_products = cross_products + matmul_transposed(
                candidate_chunk, centered, len(candidates)
            )
        eligible = np.flatnonzero(~np.isin(candidates, blocks[block_index]))
        # Dividing by the target's standard deviation too would not change the ranking.
        scores = np.abs(cross_products.T[:, eligible]) / std[candidates[eligible]]
        n_selected = min(n_per_target, len(eligible))
        selected = np.argpartition(-scores, n_selected - 1, axis=1)[:, :n_selected]
        return candidates[eligible[selected.ravel()]]

    tasks = [
        (block_index, targets[chunk])
        for block_index, targets in enumerate(blocks)
        for chunk in iter_slices(len(targets), _TARGET_CHUNK_SIZE)
    ]
    predictors: list[set[int]] = [set() for _ in blocks]
    results = context.map_tasks(find_top_correlations, tasks)
    for (block_index, _), genes in zip(tasks, results, strict=True):
        predictors[block_index].update(genes.tolist())
    return [np.array(sorted(genes)) for genes in predictors]


def _stack_padded(rows: list[IntArray]) -> IntArray:
    stacked = np.full((len(rows), max(map(len, rows))), -1, np.int64)
    for index, row in enumerate(rows):
        stacked[index, : len(row)] = row
    return stacked
