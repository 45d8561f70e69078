"""ClusterFit (Yan et al. 2020): train a new network to predict the clusters of an embedding."""

from typing import Any, NamedTuple

import numpy as np

from scmend._clustering.classifier import train_classifier
from scmend._clustering.kmeans import run_kmeans
from scmend._clustering.neighbors import validate_embedding
from scmend._kernels.csr import CSRBlock, csr_to_dense, take_rows
from scmend._kernels.moments import normalize_variance
from scmend._matrix.normalized import MAX_Z_SCORE, ObservedExpression
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message
from scmend._utils.logging import logger
from scmend._utils.types import FloatArray
from scmend._utils.validation import check_number

_N_VARIABLE_GENES = 2000
_CELLS_PER_CLUSTER = 50
#: The bounds of the default ``n_clusters``.
_CLUSTER_COUNT_RANGE = (10, 500)
_MIN_CELL_COUNT = 20
_MAX_TRAINING_CELL_COUNT = 50_000


class ClusterFitResult(NamedTuple):
    """The new embedding, with the statistics of its classifier."""

    #: The activations before the output layer, of shape (n_cells, 32).
    embedding: FloatArray
    n_clusters: int
    #: The classification accuracy on held-out cells.
    accuracy: float


def refit_embedding(
    observed: ObservedExpression,
    embedding: Any,
    n_clusters: int | None,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> ClusterFitResult:
    """Train a classifier from the variable genes to the k-means clusters of ``embedding``."""
    points = validate_embedding(embedding)
    cell_indices = np.flatnonzero(observed.is_cell)
    n_cells = len(cell_indices)
    check_number(Message("The number of cells"), n_cells, _MIN_CELL_COUNT)
    training_indices = np.sort(rng.permutation(cell_indices)[:_MAX_TRAINING_CELL_COUNT])
    if n_clusters is None:
        n_clusters = int(np.clip(n_cells // _CELLS_PER_CLUSTER, *_CLUSTER_COUNT_RANGE))
    check_number("n_clusters", n_clusters, 2, len(training_indices), integer=True)
    cluster_codes = run_kmeans(points[training_indices], int(n_clusters), rng)
    n_clusters = int(cluster_codes.max()) + 1
    if n_clusters < 2:
        msg = Message(
            "All cells have the same coordinates in the embedding, so it has no clusters to "
            "learn. Pass another embedding."
        )
        raise ValueError(msg)

    mean, std = observed.compute_mean_std(observed.gene_indices, context)
    ranking = np.argsort(-normalize_variance(mean, std**2), kind="stable")
    variable = np.sort(ranking[:_N_VARIABLE_GENES])
    gene_indices = observed.gene_indices[variable]
    mean = mean[variable]
    std = std[variable]

    def standardize(rows: CSRBlock) -> FloatArray:
        values = csr_to_dense(rows, len(gene_indices))
        values -= mean
        values /= std
        return np.minimum(values, MAX_Z_SCORE, out=values)

    training_rows = observed.read_rows(gene_indices, training_indices, context)
    embed, accuracy = train_classifier(
        lambda batch: standardize(take_rows(training_rows, batch)), cluster_codes, rng, context
    )
    blocks = list(observed.map_blocks(lambda rows: embed(standardize(rows)), gene_indices, context))
    logger.info(
        Message(
            t"read {n_cells:,} cells from {observed}; a network on {len(gene_indices):,} genes "
            t"predicts {n_clusters:,} clusters of the embedding with {accuracy:.0%} accuracy on "
            t"held-out cells."
        )
    )
    return ClusterFitResult(np.vstack(blocks), n_clusters, accuracy)
