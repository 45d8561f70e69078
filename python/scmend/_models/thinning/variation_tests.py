"""Test in which nodes of the population tree each gene varies. Elsewhere it is pooled."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from scmend._kernels.csr import matmul_transposed, sum_columns, take_rows
from scmend._matrix import GeneSelector
from scmend._models.thinning.encoder import Encoder, compute_loading_covariance
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.loadings import Regression
from scmend._models.thinning.score_test import (
    ScoreTest,
    compute_deviance,
    reject_by_fdr,
    whiten,
)
from scmend._models.thinning.statistics import GeneStatistics
from scmend._models.thinning.sufficient_statistics import SufficientStatistics
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: The noncentrality of a gene that is just detectable, for which the root test is most powerful.
_DETECTABLE_NONCENTRALITY = 15
_GENE_CHUNK_SIZE = 256


def find_variable_genes(
    is_input: BoolArray,
    statistics: GeneStatistics,
    sums: SufficientStatistics,
    encoder: Encoder,
    context: ExecutionContext,
) -> BoolArray:
    """Return whether each expressed gene follows the latent vectors over all cells."""
    covariates, mean, transform = whiten(
        sums.cells.latent, statistics.library_size, context.pool.map
    )
    scores = (sums.latent_sums.T - np.outer(statistics.total, mean)) @ transform
    # Each direction is weighted by how much the input genes vary along it.
    inverse = np.linalg.pinv(transform)
    covariance = inverse @ compute_loading_covariance(encoder.decoder_weights) @ inverse.T
    variances, axes = np.linalg.eigh(covariance)
    signal = _DETECTABLE_NONCENTRALITY * variances.clip(0) / max(variances.sum(), 1e-30)
    metric = (axes * (signal / (1 + signal))) @ axes.T
    test = ScoreTest(covariates, statistics.library_size, metric, context.pool.map)
    p_values = test.compute_p_values(scores, statistics.total, statistics.excess_variance)
    # The input genes have passed a cross-fitted test already.
    p_values[is_input] = 0
    return reject_by_fdr(p_values, HP.root_p_value, HP.root_fdr)


def find_rate_differences(
    is_input: BoolArray, sums: SufficientStatistics, context: ExecutionContext
) -> BoolArray:
    """Return (n_nodes, n_genes): whether two siblings below the node clearly differ in rate.

    This finds a signal in a small descendant, which the test of its ancestors would dilute.
    The input genes define the leaves, so their noise differs between siblings too. Unlike a real
    difference, that adds nothing to the variance in the parent, which must therefore confirm it.
    """
    library_size = sums.node_library_size
    critical_value = float(special.chdtri(1, HP.strict_p_value))
    n_cells = sums.tree.membership @ np.bincount(sums.cells.leaf, minlength=sums.tree.n_leaves)
    dispersion = sums.node_dispersion
    merges = list(sums.tree.iter_merges())

    def test_siblings(merge: tuple[int, IntArray]) -> BoolArray:
        node, children = merge
        expected = sums.node_counts[node] * (library_size[children] / library_size[node])
        deviance = compute_deviance(sums.node_counts[children], expected).sum(0)
        # The expected excess of Pearson's statistic is about the deviance if real, and otherwise 0.
        is_confirmed = (dispersion[node] - 1) * n_cells[node] > deviance / 2
        return (deviance > critical_value * dispersion[node]) & (is_confirmed | ~is_input)

    differs = np.zeros(dispersion.shape, bool)
    for (node, children), is_significant in zip(
        merges, context.pool.map(test_siblings, merges), strict=True
    ):
        differs[node] = is_significant | differs[children].any(0)
    return differs


def find_constant_nodes(
    regression: Regression,
    encoder: Encoder,
    statistics: GeneStatistics,
    sums: SufficientStatistics,
    context: ExecutionContext,
) -> BoolArray:
    """Return (n_nodes, n_genes): whether the node's sampled cells are consistent with one rate.

    The test is one-sided, along the gene's loadings after removing the node's own influence on
    them. It therefore has one degree of freedom.
    """
    genes, fit, distribution, _ = regression
    top, nodes = sums.tree.cut(HP.n_populations)
    leaves = sums.cells.leaf[statistics.sample_indices]
    population = sums.tree.get_leaf_populations(HP.n_populations)[leaves]
    members = [np.flatnonzero(population == index) for index in range(top.n_leaves)]
    population_sums, moments = zip(
        *_sum_populations(members, regression, encoder, statistics, sums, context), strict=True
    )
    sizes = top.membership @ np.bincount(population, minlength=top.n_leaves)
    is_tested = sizes >= HP.min_node_size
    is_tested[-1] = False
    membership = top.membership[is_tested]
    node_moments = np.tensordot(membership, moments, 1)
    node_moments /= node_moments[:, -1:, -1:]
    mean = node_moments[:, :-1, -1:]
    covariance = (node_moments[:, :-1, :-1] - mean * mean.mT).astype(np.float32)
    critical_value = -special.ndtri(HP.node_p_value)
    dispersion = sums.node_dispersion[nodes[is_tested]]
    is_constant = np.zeros((len(sums.tree.membership), len(genes)), bool)

    def test_genes(chunk: slice) -> None:
        """Test all nodes together, in arrays of shape (n_nodes, k, n_genes)."""
        coefficients, influence = (np.ascontiguousarray(array[chunk].T) for array in fit)
        node_sums = np.tensordot(membership, [table[:, chunk] for table in population_sums], 1)
        total = node_sums[:, -1]
        scores = node_sums[:, :-1] - mean.astype(np.float32) * total[:, None]
        direction = coefficients - influence * scores
        variance = np.einsum("nkg,nkg->ng", covariance @ direction, direction).clip(0)
        sd = np.sqrt(variance * total * dispersion[:, genes[chunk]])
        is_null = np.einsum("nkg,nkg->ng", scores, direction) <= critical_value * sd
        # Without this bound, a lack of power would turn weak gradients into steps.
        max_variance = HP.max_pooled_variance * (distribution.variances @ coefficients**2)
        is_small = np.einsum("nkg,kg->ng", covariance @ coefficients, coefficients) <= max_variance
        is_constant[nodes[is_tested], chunk] = is_null & is_small

    list(context.pool.map(test_genes, iter_slices(len(genes), _GENE_CHUNK_SIZE)))
    return is_constant


def _sum_populations(
    members: Sequence[IntArray],
    regression: Regression,
    encoder: Encoder,
    statistics: GeneStatistics,
    sums: SufficientStatistics,
    context: ExecutionContext,
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield design' @ counts and the design's weighted second moments, for each of ``members``.

    ``members`` are indices into the sample. The design is the regression's covariates, and ones.
    """
    genes, _, distribution, _ = regression
    sample = statistics.sample_indices
    covariates = (sums.cells.latent[sample] - distribution.mean) @ distribution.transform
    covariates = covariates.astype(np.float32)
    library_size = statistics.library_size[sample]
    selector = statistics.create_selector(genes)
    input_genes = selector.column_map[encoder.columns]
    input_selector = GeneSelector.from_indices(input_genes, len(genes))

    def sum_population(cells: IntArray) -> tuple[FloatArray, FloatArray]:
        rows = selector(take_rows(statistics.sample, cells))
        scores = matmul_transposed(rows, covariates[cells], len(genes))
        # An input gene's sampling noise moves the latent vector, which is not evidence.
        self_covariance = encoder.compute_self_covariance(input_selector(rows), library_size[cells])
        scores[input_genes] -= self_covariance @ distribution.transform.astype(np.float32)
        design = np.column_stack([covariates[cells], np.ones(len(cells))])
        return (
            np.vstack([scores.T, sum_columns(rows, len(genes))], dtype=np.float32),
            design.T @ (design * library_size[cells, None]),
        )

    return context.map_tasks(sum_population, members)
