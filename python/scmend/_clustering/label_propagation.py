"""Semi-supervised label propagation with a graph Laplacian penalty (Haber 2019).

The class scores U minimize the labeled cells' weighted cross-entropy plus
alpha / 2 x tr(U'(L + decay D)U), where L is the Laplacian and D the degree matrix. The published
objective has no decay term, so many distant labels can outweigh a few nearby ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse.csgraph import dijkstra

from scmend._clustering.labels import UNKNOWN_LABEL, Labels
from scmend._kernels.laplacian import multiply_laplacian, take_step, update_direction
from scmend._kernels.simd import aligned_zeros, get_padded_size
from scmend._matrix import as_csr_block
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.indexing import iter_slices
from scmend._utils.logging import logger
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray
from scmend._utils.validation import check_choice, check_number

_MAX_ITERATIONS = 500
_GRADIENT_RTOL = 1e-4
#: Scores below this fraction of the labeled cells' median score are rounding error.
_MIN_RELATIVE_SCORE = 1e-5
_CELL_CHUNK_SIZE = 16_384


@dataclass(frozen=True, kw_only=True)
class PropagationOptions:
    """The options of :func:`scmend.tl.spread_labels`, with their defaults."""

    #: One label or several that are treated as missing.
    unlabelled: Any = None
    alpha: float = 0.01
    decay: float = 0.15

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 1e-12, 1e6)
        check_number("decay", self.decay, 0, 100)


class PropagationResult(NamedTuple):
    """The labels of all cells."""

    labels: Labels
    #: The assigned label's fraction of each cell's scores, of shape (n_cells,).
    score: FloatArray
    #: The number of cells that had a label in the input.
    n_labeled: int


def propagate_labels(
    graph: Any, labels: Any, options: PropagationOptions, context: ExecutionContext
) -> PropagationResult:
    """Label every cell that ``graph`` connects to a labeled cell; keep the provided labels."""
    seeds = _encode_seed_labels(labels, options.unlabelled)
    graph = _symmetrize_graph(graph)
    is_labeled = seeds.codes >= 0
    labeled_indices = np.flatnonzero(is_labeled)
    scores = minimize_energy(graph, labeled_indices, seeds.codes[labeled_indices], options, context)

    codes = np.where(is_labeled, seeds.codes, scores.argmax(1))
    scores = scores - scores.min(1, keepdims=True)
    score_fraction = scores[np.arange(len(codes)), codes] / np.maximum(scores.sum(1), 1e-30)
    max_scores = scores.max(1)
    min_score = _MIN_RELATIVE_SCORE * np.median(max_scores[labeled_indices])
    is_unscored = ~is_labeled & (max_scores <= min_score)
    is_disconnected = np.zeros_like(is_unscored)
    if is_unscored.any():
        # Scores underflow far from all labels, so such cells copy the nearest scored cell.
        graph.eliminate_zeros()
        _, _, nearest_indices = dijkstra(
            graph,
            indices=np.flatnonzero(~is_unscored),
            min_only=True,
            unweighted=True,
            return_predecessors=True,
        )
        codes = codes[nearest_indices.clip(0)]
        score_fraction[is_unscored] = 0
        is_disconnected = nearest_indices < 0
    logger.info(
        Message(
            t"spread {len(seeds.names):,} labels from {len(labeled_indices):,} of {len(codes):,} "
            t"cells. {is_disconnected.sum():,} cells have no path to a labeled cell, and are "
            t"{Value(UNKNOWN_LABEL)}."
        )
    )
    result = Labels(codes, seeds.names).mark_unknown(is_disconnected)
    return PropagationResult(result, score_fraction, len(labeled_indices))


def _encode_seed_labels(values: Any, unlabelled: Any) -> Labels:
    """Encode ``values`` with the labels in ``unlabelled`` as missing, and require missing ones."""
    values = pd.Series(values)
    if unlabelled is not None:
        placeholders = list(unlabelled) if pd.api.types.is_list_like(unlabelled) else [unlabelled]
        for placeholder in placeholders:
            check_choice("unlabelled", placeholder, values.dropna().unique().tolist())
        values = values.mask(values.isin(placeholders))
    seeds = Labels.from_values(values, Message(t"The column {Parameter('key')}"))
    if (seeds.codes >= 0).all():
        msg = Message(
            t"Every cell has a label already. Set {Parameter('unlabelled')} to the label that "
            t"marks unlabeled cells."
        )
        raise ValueError(msg)
    return seeds


def _symmetrize_graph(graph: Any) -> sparse.csr_array:
    """Validate the weights and make the edges undirected, so that the energy has a minimum."""
    graph = sparse.csr_array(graph, dtype=np.float32)
    is_valid = np.isfinite(graph.data) & (graph.data >= 0)
    if not is_valid.all():
        msg = Message(
            t"The neighbor graph's weights must be finite and non-negative; got "
            t"{graph.data[~is_valid][0]:g}. Compute the graph again."
        )
        raise ValueError(msg)
    return graph.maximum(graph.T)


def minimize_energy(
    graph: sparse.csr_array,
    labeled_indices: IntArray,
    codes: IntArray,
    options: PropagationOptions,
    context: ExecutionContext,
) -> FloatArray:
    """Return the scores (n_cells, n_classes) for the labels ``codes`` at ``labeled_indices``.

    The solver is Jacobi-preconditioned nonlinear conjugate gradient (Polak-Ribiere), with one
    sparse matrix product per iteration.
    """
    n_cells = graph.shape[0]
    n_classes = codes.max() + 1
    degree = ((1 + options.decay) * graph.sum(1)).astype(np.float32)
    # The geometric mean of equal weights per cell and equal weights per class.
    weight = np.bincount(codes)[codes, None] ** -0.5
    weight /= options.alpha * weight.sum()
    diagonal = degree + np.bincount(labeled_indices, weight[:, 0] / 4, n_cells)
    preconditioner = np.divide(1, diagonal, out=np.zeros(n_cells, np.float32), where=diagonal > 0)
    scores, gradient, direction, hessian_product = (
        aligned_zeros(n_cells, get_padded_size(n_classes)) for _ in range(4)
    )
    labeled = np.s_[labeled_indices, :n_classes]
    probability = np.full((len(codes), n_classes), 1 / n_classes)
    gradient[labeled] = weight * (probability - np.eye(n_classes)[codes])
    chunks = list(iter_slices(n_cells, _CELL_CHUNK_SIZE))
    adjacency = as_csr_block(graph)
    blocks = {chunk: adjacency.slice_rows(chunk.start, chunk.stop) for chunk in chunks}

    def sum_over_chunks(kernel: Callable[..., Any], *arrays: FloatArray, scalar: float) -> Any:
        results = context.pool.map(lambda chunk: kernel(*tree_take(arrays, chunk), scalar), chunks)
        return np.sum(list(results), 0)

    def multiply_chunk(chunk: slice) -> float:
        return multiply_laplacian(blocks[chunk], chunk.start, degree, direction, hessian_product)

    squared_norm = float(np.einsum("ij,ij,i", gradient, gradient, preconditioner))
    tolerance = _GRADIENT_RTOL**2 * squared_norm
    beta = 0.0
    for _ in context.track_progress(range(_MAX_ITERATIONS), _MAX_ITERATIONS):
        if squared_norm <= tolerance:
            break
        slope = sum_over_chunks(update_direction, direction, gradient, preconditioner, scalar=beta)
        curvature = sum(context.map_tasks(multiply_chunk, chunks))
        labeled_direction = direction[labeled].astype(np.float64)
        mean_direction = np.sum(probability * labeled_direction, 1, keepdims=True)
        curvature += np.sum(weight * probability * (labeled_direction - mean_direction) ** 2)
        # A Newton step along the direction, limited to where the cross-entropy is near quadratic.
        step = -slope / max(curvature, 1e-300)
        step /= max(1, abs(step) * np.ptp(labeled_direction, axis=1).max())
        next_probability = special.softmax(scores[labeled] + step * labeled_direction, 1)
        hessian_product[labeled] += weight * (next_probability - probability) / (step or 1)
        next_squared_norm, inner_product = sum_over_chunks(
            take_step, scores, gradient, direction, hessian_product, preconditioner, scalar=step
        )
        beta = max((next_squared_norm - inner_product) / squared_norm, 0.0)
        squared_norm = next_squared_norm
        probability = next_probability
    return scores[:, :n_classes]
