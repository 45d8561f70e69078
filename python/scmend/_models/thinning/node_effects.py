"""Correct the regression in each node of the population tree, and pool the constant genes."""

import numpy as np

from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.shrinkage import estimate_reliability, shrink_counts
from scmend._models.thinning.sufficient_statistics import SufficientStatistics
from scmend._utils.context import ExecutionContext
from scmend._utils.types import FloatArray, IntArray


def estimate_leaf_totals(
    genes: IntArray, expected: FloatArray, sums: SufficientStatistics, context: ExecutionContext
) -> FloatArray:
    """Return the fitted counts (n_leaves, n_genes), given those that the regression expects.

    From the root down, each node multiplies its parent's factor by a shrunken ratio of observed
    to expected counts.
    """
    tree = sums.tree
    leaves = np.arange(tree.n_leaves)
    observed = sums.node_counts.take(genes, 1)
    library_size = sums.node_library_size
    expected = tree.membership @ (expected * (observed[-1] / expected.sum(0)))
    typical_rate = np.sum(expected[leaves] ** 2 / library_size[leaves], 0) / observed[-1]
    excess_variance = tree.membership @ sums.node_excess_variance[: tree.n_leaves].take(genes, 1)
    weights = 1 / (1 + excess_variance / np.maximum(observed, 1e-6))

    def estimate_node_reliability(nodes: IntArray, inherited: FloatArray) -> FloatArray:
        # A log-linear fit is least accurate where a gene is nearly off.
        log_ratio = np.log(typical_rate * library_size[nodes] / np.maximum(inherited, 1e-6))
        high = np.log(
            np.maximum(observed[nodes] - 1, inherited)
            / library_size[nodes]
            * (library_size[-1] / observed[-1])
        )
        log_ratio = np.maximum(log_ratio, high)
        return estimate_reliability(
            observed[nodes] * weights[nodes],
            inherited * weights[nodes],
            HP.low_rate_variance * np.maximum(log_ratio - 1, 0) ** 2,
            map_function=context.pool.map,
        )

    factors = np.ones_like(expected)
    for parents, children in tree.iter_levels():
        factors[children] = factors[parents]
        nodes = children[children >= tree.n_leaves]
        reliability = estimate_node_reliability(nodes, expected[nodes] * factors[nodes])
        factors[nodes] += reliability * (observed[nodes] / expected[nodes] - factors[nodes])
    inherited = expected[leaves] * factors[leaves]
    return shrink_counts(observed[leaves], inherited, estimate_node_reliability(leaves, inherited))


def compute_pooled_rates(
    leaf_totals: FloatArray, pooling_nodes: IntArray, sums: SufficientStatistics
) -> FloatArray:
    """Return the rate (n_leaves, n_genes) of the node in which each leaf's gene is pooled."""
    node_rates = sums.tree.membership @ leaf_totals / sums.node_library_size
    return np.take_along_axis(node_rates, pooling_nodes, 0)
