"""Map a cell's counts to its latent vector, exposure and leaf."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scmend._kernels.csr import CSRBlock, cap_values, sum_rows
from scmend._matrix import BlockSource, GeneSelector, ValidatedCounts, move_to_device
from scmend._models.thinning.dropout import ZeroImputer
from scmend._models.thinning.encoder import Encoder, compute_retained_fraction
from scmend._models.thinning.features import TrainingSet, select_features
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.kmeans import compute_label_means, sample_kmeans_plusplus
from scmend._models.thinning.leaves import EncodedSample, LeafClassifier, fit_leaves
from scmend._models.thinning.rare_populations import find_rare_populations
from scmend._models.thinning.score_test import compute_weighted_moments
from scmend._models.thinning.statistics import GeneStatistics
from scmend._models.thinning.training import train_encoder
from scmend._models.thinning.tree import PopulationTree
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

_CELL_CHUNK_SIZE = 512


@dataclass(frozen=True)
class CellEncoder:
    """The part of the model that describes a cell from its counts."""

    encoder: Encoder
    classifier: LeafClassifier
    #: The mean embedding of the training cells.
    embedding_mean: FloatArray
    #: With dropout, it imputes the zeros before the cell is encoded.
    zero_imputer: ZeroImputer | None = None

    def embed(self, latent: FloatArray) -> FloatArray:
        """Return centered coordinates that suit Euclidean and cosine distances."""
        return latent @ self.encoder.metric - self.embedding_mean

    def prepare_counts(self, validated: ValidatedCounts, context: ExecutionContext) -> BlockSource:
        """Return the counts on the device that encodes them; only the CPU can impute zeros."""
        return validated.counts if self.zero_imputer else move_to_device(validated, context)

    def encode(
        self, rows: CSRBlock, count_cap: FloatArray, library_size: FloatArray
    ) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return the latent vectors, exposures and leaves of rows with all columns."""
        input_size = library_size
        if self.zero_imputer is not None:
            rows = self.zero_imputer.impute(cap_values(rows, count_cap), library_size)
            input_size = sum_rows(cap_values(rows, count_cap))
        rows = GeneSelector.from_indices_and_caps(self.encoder.columns, count_cap)(rows)
        latent = self.encoder.encode(rows, input_size)
        exposure = self.encoder.compute_exposure(latent, input_size)
        exposure *= library_size / np.maximum(input_size, 1e-30)
        return latent, exposure, self.classifier.predict(rows, input_size)

    def reindex_genes(
        self, model_columns: IntArray, new_columns: IntArray, abundance: FloatArray
    ) -> CellEncoder:
        """Return the encoder for counts with other columns.

        ``model_columns`` maps those columns to the model's, and ``new_columns`` is its inverse.
        Both are -1 for a gene without a match.
        """
        encoder = self.encoder.reindex_genes(new_columns, abundance)
        coverage = compute_retained_fraction(abundance, new_columns >= 0)
        return replace(
            self,
            encoder=encoder,
            classifier=self.classifier.scale_rates((encoder.columns >= 0) / coverage),
            zero_imputer=self.zero_imputer and self.zero_imputer.reindex_genes(model_columns),
        )


class CellStructure(NamedTuple):
    """What is learned about the cells from the sample."""

    cell_encoder: CellEncoder
    tree: PopulationTree
    #: Points that cover ``latent @ metric``, where distance is difference in log expression.
    metric: FloatArray
    landmarks: FloatArray


def fit_cell_structure(
    statistics: GeneStatistics, rng: np.random.Generator, context: ExecutionContext
) -> CellStructure:
    """Train the encoder, and build the population tree on its embedding."""
    rare = find_rare_populations(statistics, context)
    markers = np.concatenate([np.zeros(0, np.int64), *(population.markers for population in rare)])
    features = select_features(statistics, markers, rng, context)
    training_set = features.training_set
    if features.basis.size:
        encoder = train_encoder(features, statistics, rng, context)
    else:
        encoder = Encoder.create_constant()
        training_set = training_set.select_genes(encoder.columns)
        rare = []

    sample, landmarks = _encode_sample(encoder, training_set, rng, context)
    input_indices = np.zeros(len(statistics.columns), np.int64)
    input_indices[training_set.genes] = np.arange(len(training_set.genes))
    classifier, leaves = fit_leaves(
        sample,
        landmarks,
        [population._replace(markers=input_indices[population.markers]) for population in rare],
        statistics.quasi_likelihood_weight[training_set.genes].astype(np.float32),
        context,
    )
    tree = _build_tree(sample.embedding, leaves)
    mean, transform = _fit_output_transform(sample.embedding)
    output_encoder = replace(encoder, metric=encoder.metric @ transform)
    cell_encoder = CellEncoder(output_encoder, classifier, mean @ transform)
    return CellStructure(cell_encoder, tree, encoder.metric, landmarks)


def _fit_output_transform(embedding: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean of the embedding, and a map to its principal axes with bounded variances.

    Without the bound, one or two axes decide cosine distances, and Harmony corrects too coarsely.
    """
    mean, covariance = compute_weighted_moments(embedding, np.ones(len(embedding)))
    variances, axes = np.linalg.eigh(covariance)
    std = np.sqrt(np.maximum(variances[::-1], 1e-20))
    scale = np.minimum(HP.max_axis_ratio * np.median(std) / std, 1)
    return mean.astype(np.float32), np.ascontiguousarray(axes[:, ::-1] * scale, np.float32)


def _build_tree(embedding: FloatArray, leaves: IntArray) -> PopulationTree:
    """Link the leaves by Ward's criterion. Those that mix lineages are linked only at the root."""
    centers, sizes = compute_label_means(embedding, leaves, np.ones(len(leaves)))
    variances = np.bincount(leaves, np.sum((embedding - centers[leaves]) ** 2, 1)) / sizes
    total_variance = embedding.var(0).sum()
    # Inside a lineage, such a leaf would make every gene of that lineage variable.
    is_mixed = variances > max(total_variance / 2, 3 * np.median(variances))
    offsets = is_mixed * np.sqrt(total_variance * len(leaves))
    return PopulationTree.from_ward_linkage(np.column_stack([centers, offsets]), sizes)


def _encode_sample(
    encoder: Encoder, training_set: TrainingSet, rng: np.random.Generator, context: ExecutionContext
) -> tuple[EncodedSample, FloatArray]:
    """Return the encoded cells, and landmarks that cover their embedding."""
    rows, library_size = training_set.rows, training_set.library_size
    chunks = list(iter_slices(rows.n_rows, _CELL_CHUNK_SIZE))
    expected = np.empty((rows.n_rows, len(encoder.columns)), np.float32)

    def encode_chunk(cells: slice) -> FloatArray:
        return encoder.encode(rows.slice_rows(cells.start, cells.stop), library_size[cells])

    def decode_chunk(cells: slice) -> None:
        encoder.decode(latent[cells], library_size[cells], expected[cells])

    latent = np.concatenate(list(context.map_tasks(encode_chunk, chunks)))
    embedding = latent @ encoder.metric
    landmarks, _ = context.pool.call_both(
        lambda: sample_kmeans_plusplus(embedding, HP.n_landmarks, rng),
        lambda: list(context.pool.map(decode_chunk, chunks)),
    )
    return EncodedSample(embedding, rows, library_size, expected), landmarks
