"""Select the encoder's input genes with a cross-fitted score test, and compute their PCA."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scmend._kernels.csr import (
    CSRBlock,
    log_normalize,
    matmul,
    matmul_transposed,
    sum_rows,
    take_rows,
    vstack_blocks,
)
from scmend._kernels.pca import compute_principal_axes
from scmend._matrix import GeneSelector
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.score_test import ScoreTest, reject_by_fdr, whiten
from scmend._models.thinning.statistics import GeneStatistics
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.types import FloatArray, IntArray


@dataclass(frozen=True)
class TrainingSet:
    """The winsorized counts of some genes in the sampled cells."""

    #: Indices among the expressed genes.
    genes: IntArray
    rows: CSRBlock
    #: Over all genes.
    library_size: FloatArray

    def select_genes(self, indices: IntArray) -> TrainingSet:
        """Return the genes at ``indices``."""
        selector = GeneSelector.from_indices(indices, len(self.genes))
        return TrainingSet(self.genes[indices], selector(self.rows), self.library_size)

    def subsample(self, max_cell_count: int) -> TrainingSet:
        """Return at most ``max_cell_count`` evenly spaced cells."""
        cells = get_evenly_spaced_indices(len(self.library_size), max_cell_count)
        return TrainingSet(self.genes, take_rows(self.rows, cells), self.library_size[cells])


class EncoderFeatures(NamedTuple):
    """The input genes, and the map from their logs to half-whitened principal components."""

    training_set: TrainingSet
    #: Shape (n_input_genes, n_components). It is empty if no genes covary.
    basis: FloatArray


def select_features(
    statistics: GeneStatistics,
    markers: IntArray,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> EncoderFeatures:
    """Select ``markers``, and the overdispersed genes that covary with other genes."""
    ranked = _rank_genes_by_overdispersion(statistics)
    genes = np.concatenate([markers, ranked[~np.isin(ranked, markers)]])[: HP.n_candidate_genes]

    # The inverse SD of each gene's noise: sampling, and some cell-to-cell variation.
    weights = 1 / np.sqrt(statistics.sampling_variance + 0.1 * statistics.detection_rate + 0.02)
    p_values, n_components = _test_candidates(genes, statistics, weights, rng, context)
    p_values[: len(markers)] = 0
    selected = np.flatnonzero(reject_by_fdr(p_values, HP.feature_p_value))
    genes = genes[selected[: HP.max_input_genes]]
    blocks = statistics.sample_matrix.map_blocks(statistics.create_selector(genes), context)
    library_size = statistics.library_size[statistics.sample_indices]
    training_set = TrainingSet(genes, vstack_blocks(list(blocks)), library_size)

    subsample = training_set.subsample(HP.subsample_size)
    scale = statistics.median_library_size / np.maximum(subsample.library_size, 1)
    weights = weights[training_set.genes]
    axes = compute_principal_axes(
        log_normalize(subsample.rows, scale),
        weights,
        n_components,
        rng,
        map_function=context.pool.map,
    )
    return EncoderFeatures(training_set, axes.vectors * weights[:, None] / axes.variances**0.25)


def _rank_genes_by_overdispersion(statistics: GeneStatistics) -> IntArray:
    """Return the genes in descending order of their log variance beyond sampling."""
    sampling = statistics.sampling_variance
    score = (statistics.log_variance - 0.8 * sampling) / np.sqrt(sampling + 0.01)
    return np.argsort(-score, kind="stable")


def _test_candidates(
    genes: IntArray,
    statistics: GeneStatistics,
    weights: FloatArray,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> tuple[FloatArray, int]:
    """Return the p-values of ``genes``, and the number of components to keep.

    Each half of the genes is tested on the components of the other half, because a gene's own
    noise would otherwise count as structure.
    """
    cells = get_evenly_spaced_indices(len(statistics.sample_indices), HP.subsample_size // 2)
    rows = take_rows(statistics.sample, cells)
    library_size = statistics.library_size[statistics.sample_indices[cells]]

    def select_half(half: IntArray) -> TrainingSet:
        return TrainingSet(half, statistics.create_selector(half)(rows), library_size)

    halves = list(context.pool.map(select_half, (genes[::2], genes[1::2])))
    generators = rng.spawn(2)

    def test_half(index: int) -> tuple[FloatArray, int]:
        predictors = halves[1 - index]
        return _test_genes(
            halves[index], predictors, statistics, weights[predictors.genes], generators[index]
        )

    p_values = np.ones(len(genes))
    n_supported = np.zeros(2)
    for index, result in enumerate(context.map_tasks(test_half, (0, 1))):
        p_values[index::2], n_supported[index] = result
    # Spare components let the network find more than the halves did; many would add noise.
    return p_values, int(np.clip(np.ceil(1.5 * n_supported.mean()), 2, HP.max_components))


def _test_genes(
    tested: TrainingSet,
    predictors: TrainingSet,
    statistics: GeneStatistics,
    weights: FloatArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, int]:
    """Return p-values on the components of ``predictors``, and how many components replicate."""
    n_genes = len(tested.genes)
    library_size = tested.library_size
    sampled_fraction = library_size.sum() / statistics.library_size.sum()
    total = statistics.total[tested.genes] * sampled_fraction
    excess_variance = statistics.excess_variance[tested.genes] * sampled_fraction
    tested_size = sum_rows(tested.rows)
    other_size = np.maximum(library_size - tested_size, 1)
    logs = log_normalize(predictors.rows, np.median(other_size) / other_size)
    axes = compute_principal_axes(logs, weights, HP.max_latent_dimensions, rng)
    covariates, _, transform = whiten(matmul(logs, axes.vectors * weights[:, None]), library_size)
    scores = matmul_transposed(tested.rows, covariates, n_genes).astype(np.float64)

    # The weakest component is taken to be noise, and gets little weight.
    variances = 1 / np.sum(transform**2, 0)
    metric = np.diag(1 - 0.9 * variances.min(initial=np.inf) / variances)
    test = ScoreTest(covariates, library_size, metric)
    p_values = test.compute_p_values(scores, total, excess_variance)
    # In a small panel, low counts of the predictors raise the tested genes' fraction of the
    # library. A gene must therefore also deviate from the total of its own half.
    if n_genes > 1 and tested_size.any():
        shift = np.outer(total, tested_size @ covariates / tested_size.sum())
        relative_p_values = test.compute_p_values(scores - shift, total, excess_variance)
        p_values = np.maximum(p_values, relative_p_values)

    # A squared z score has a mean of 1 under the null.
    variance = total[:, None] + np.outer(excess_variance, np.diag(test.excess_covariance))
    return p_values, int(np.count_nonzero(np.sum(scores**2 / variance, 0) > 1.5 * n_genes))
