"""Assign cells to the leaves of the population tree, with a Poisson mixture of the input genes.

The counts decide, not the embedding, so leaves also follow what the encoder underfits, such as a
change of a few genes in one cell type.
"""

from dataclasses import dataclass, replace

import numpy as np

from scmend._kernels.csr import CSRBlock, csr_to_dense, sum_rows_by_label, take_rows
from scmend._kernels.glm import add_rows_by_label
from scmend._matrix import CountMatrix, GeneSelector
from scmend._matrix.primitives import matmul
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.kmeans import run_kmeans
from scmend._models.thinning.rare_populations import RarePopulation
from scmend._models.thinning.score_test import whiten
from scmend._models.thinning.shrinkage import estimate_reliability, shrink_counts
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

_N_POWER_ITERATIONS = 15
#: Multiplies the log odds of a rare population, so that it wins exactly if they are positive.
RARE_SCORE_SCALE = 1e8


@dataclass(frozen=True)
class LeafClassifier:
    """The score of each leaf: ``counts @ count_weights - library_size * sum(rates) + bias``."""

    #: Shape (n_input_genes, n_leaves).
    count_weights: FloatArray
    rates: FloatArray
    bias: FloatArray

    def predict(self, rows: CSRBlock, library_size: FloatArray) -> IntArray:
        """Return each cell's most likely leaf, from its counts of the input genes."""
        expected = np.outer(library_size, self.rates.sum(0))
        return np.argmax(matmul(rows, self.count_weights) - expected + self.bias, 1)

    def scale_rates(self, factors: FloatArray) -> LeafClassifier:
        """Return the classifier with each input gene's rates multiplied; by 0 if it is missing."""
        return replace(self, rates=(self.rates * factors[:, None]).astype(np.float32))

    def select_leaves(self, leaves: IntArray) -> LeafClassifier:
        """Return the classifier for a subset of the leaves."""
        return LeafClassifier(
            self.count_weights[:, leaves], self.rates[:, leaves], self.bias[leaves]
        )


@dataclass(frozen=True)
class EncodedSample:
    """The sampled cells, with their observed and expected counts of the input genes."""

    embedding: FloatArray
    rows: CSRBlock
    library_size: FloatArray
    expected: FloatArray

    def sum_by_label(self, labels: IntArray, context: ExecutionContext) -> FloatArray:
        """Return the observed and expected sums, of shape (2, n_labels, n_input_genes)."""
        shape = 2, labels.max() + 1, self.expected.shape[1]

        def sum_chunk(cells: slice) -> FloatArray:
            sums = np.zeros(shape, np.float32)
            sum_rows_by_label(self.rows.slice_rows(cells.start, cells.stop), labels[cells], sums[0])
            add_rows_by_label(self.expected[cells], labels[cells], sums[1])
            return sums

        chunks = CountMatrix.get_block_slices(len(labels))
        return sum(context.pool.map(sum_chunk, chunks), np.zeros(shape, np.float32))

    def classify(self, classifier: LeafClassifier, context: ExecutionContext) -> IntArray:
        """Return the leaf of every cell."""

        def classify_chunk(cells: slice) -> IntArray:
            rows = self.rows.slice_rows(cells.start, cells.stop)
            return classifier.predict(rows, self.library_size[cells])

        chunks = CountMatrix.get_block_slices(self.rows.n_rows)
        return np.concatenate(list(context.pool.map(classify_chunk, chunks)))


def fit_leaves(
    sample: EncodedSample,
    landmarks: FloatArray,
    rare_populations: list[RarePopulation],
    gene_weights: FloatArray,
    context: ExecutionContext,
) -> tuple[LeafClassifier, IntArray]:
    """Return the classifier, and the leaf of each sampled cell.

    Hard-assignment EM starts from k-means clusters that are split in two. A rare population then
    gets a leaf if these do not explain its markers, which are indices among the input genes.
    ``gene_weights`` are the quasi-likelihood weights of the input genes.
    """
    n_clusters = int(np.clip(sample.rows.n_rows // HP.cells_per_cluster, 1, HP.max_clusters))
    # A split direction is estimated in several clusters together, which gives it more power.
    clusters, lineages = context.pool.map(
        lambda count: run_kmeans(sample.embedding, landmarks[:count], HP.n_em_iterations),
        (n_clusters, max(n_clusters // 4, 1)),
    )
    labels: IntArray = 2 * clusters + _split_by_residuals(sample, clusters, lineages, context)
    for _ in range(HP.n_em_iterations):
        rates = _estimate_rates(sample, labels, gene_weights, context)
        weights = gene_weights[:, None]
        arrays = np.log(rates) * weights, rates * weights, np.zeros(rates.shape[1], np.float32)
        labels = sample.classify(LeafClassifier(*arrays), context)

    rare_leaves = _fit_rare_leaves(sample, rare_populations, rates, labels, gene_weights)
    classifier = LeafClassifier(*map(np.hstack, zip(arrays, *rare_leaves, strict=True)))
    leaves, labels = np.unique(sample.classify(classifier, context), return_inverse=True)
    return classifier.select_leaves(leaves), labels


def _estimate_rates(
    sample: EncodedSample, labels: IntArray, gene_weights: FloatArray, context: ExecutionContext
) -> FloatArray:
    """Return the rates (n_input_genes, n_used_labels), shrunk towards the decoder's."""
    labels = np.unique(labels, return_inverse=True)[1]
    observed, expected = sample.sum_by_label(labels, context)
    expected *= (observed.sum(0) + 0.5) / (expected.sum(0) + 0.5)
    reliability = estimate_reliability(
        observed * gene_weights, expected * gene_weights, map_function=context.pool.map
    )
    fitted = np.maximum(shrink_counts(observed, expected, reliability), 1e-6)
    return np.divide(fitted.T, np.bincount(labels, sample.library_size), dtype=np.float32)


def _fit_rare_leaves(
    sample: EncodedSample,
    populations: list[RarePopulation],
    rates: FloatArray,
    labels: IntArray,
    gene_weights: FloatArray,
) -> list[tuple[FloatArray, ...]]:
    """Return the classifier's arrays for each population that ``rates`` underpredicts.

    Its score depends on the markers alone, because its cells may be of any type.
    """
    leaf_sizes = np.bincount(labels, sample.library_size, rates.shape[1])
    leaves = []
    for markers, cells in populations:
        selector = GeneSelector.from_indices(markers, len(rates))
        observed = csr_to_dense(selector(take_rows(sample.rows, cells)), len(markers)).sum(0)
        library_size = sample.library_size[cells]
        expected = rates[np.ix_(markers, labels[cells])] @ library_size
        if observed.sum() > HP.min_rare_excess * expected.sum():
            inside = (observed + 0.5) / library_size.sum()
            outside = np.maximum(rates[markers] @ leaf_sizes - observed, 0.5) / leaf_sizes.sum()
            weights = np.zeros((2, len(rates), 1))
            weights[:, markers, 0] = gene_weights[markers] * (
                np.log(inside / outside),
                inside - outside,
            )
            arrays = *weights, np.log([len(cells) / len(labels)])
            leaves.append(tuple((RARE_SCORE_SCALE * x).astype(np.float32) for x in arrays))
    return leaves


def _split_by_residuals(
    sample: EncodedSample, clusters: IntArray, lineages: IntArray, context: ExecutionContext
) -> IntArray:
    """Return 0 or 1 for each cell: the sign of the first residual component of its lineage."""
    observed_sums, expected_sums = sample.sum_by_label(clusters, context) + 1e-3
    ratios = observed_sums / expected_sums

    def split_lineage(cells: IntArray) -> BoolArray:
        abundance = np.bincount(clusters[cells], minlength=len(ratios)) @ observed_sums
        genes = np.argsort(-abundance, kind="stable")[: HP.n_split_genes]
        selector = GeneSelector.from_indices(genes, len(abundance))
        observed = csr_to_dense(selector(take_rows(sample.rows, cells)), len(genes))
        expected = sample.expected.take(cells[:, None] * len(abundance) + genes)
        expected *= ratios.take(genes, 1)[clusters[cells]]
        residuals = (observed - expected) / np.sqrt(expected + 0.3)
        residuals = np.clip(residuals / np.maximum(residuals.std(0), 1), -3, 3)
        residuals -= residuals.mean(0)
        # The part that the embedding predicts has little noise, so it gets three times the weight.
        basis = whiten(sample.embedding[cells], np.ones(len(cells))).covariates
        residuals += basis @ (basis.T @ residuals * (2 / len(cells)))
        scores = residuals.sum(1)
        for _ in range(_N_POWER_ITERATIONS):
            scores = residuals @ (scores / (np.linalg.norm(scores) + 1e-30) @ residuals)
        return scores > 0

    members = [np.flatnonzero(lineages == lineage) for lineage in range(lineages.max() + 1)]
    signs = np.zeros(len(clusters), np.int64)
    signs[np.concatenate(members)] = np.concatenate(list(context.pool.map(split_lineage, members)))
    return signs
