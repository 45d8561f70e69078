"""Find the populations in which groups of cells, such as donors or conditions, differ.

Each annotation column is tested separately, so its evidence is pooled over the other columns.
Tables over strata have the shape (n_populations, n_groups + 1, n_genes).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from scmend._kernels.proportional_fitting import fit_group_tables
from scmend._matrix import CellGroups
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.score_test import compute_deviance, compute_fdr_threshold
from scmend._models.thinning.sufficient_statistics import SufficientStatistics
from scmend._models.thinning.tree import PopulationTree
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

#: The number of table entries that are processed together.
_CHUNK_SIZE = 2**18


@dataclass(frozen=True)
class GroupEffect:
    """Where one annotation column has an effect."""

    tree: PopulationTree
    #: The level of each group; the last, for unseen groups, has a level of its own.
    levels: IntArray
    genes: IntArray
    #: Shape (n_populations, n_genes): the node whose effect the population shares, or -1.
    nodes: IntArray

    def sum_by_node(self, table: FloatArray) -> FloatArray:
        """Return the sums (n_nodes, n_levels, n_genes) of a table over strata."""
        by_level = np.zeros((len(table), self.levels[-1] + 1, table.shape[2]), np.float32)
        for group, level in enumerate(self.levels):
            by_level[:, level] += table[:, group]
        return np.tensordot(self.tree.membership, by_level, 1)


def match_group_totals(
    effects: list[GroupEffect],
    observed: FloatArray,
    expected: FloatArray,
    min_count: float,
    context: ExecutionContext,
    *,
    matches_gene_totals: bool = True,
) -> tuple[FloatArray, FloatArray]:
    """Match the totals of the effects and of the genes, by iterative proportional fitting.

    Return the factors on ``expected``, and each gene's largest relative error without them. A
    total below ``min_count`` is not matched.
    """
    min_total = float(min_count) if matches_gene_totals else np.inf
    total = observed.sum((0, 1))
    ratios = np.where(total >= min_total, total / np.maximum(expected.sum((0, 1)), 1e-6), 1)
    factors = np.tile(ratios, (*expected.shape[:2], 1))
    errors = np.abs(ratios - 1)
    nodes = np.full((len(ratios), len(effects), len(observed)), -1, np.int16)
    for index, effect in enumerate(effects):
        nodes[effect.genes, index] = effect.nodes.T
    affected = np.flatnonzero((nodes >= 0).any((1, 2)))
    levels = np.array([effect.levels for effect in effects], np.uint32)

    def match_chunk(genes: IntArray) -> None:
        counts, means = (
            np.ascontiguousarray(np.moveaxis(table[..., genes], 2, 0), np.float32)
            for table in (observed, expected)
        )
        table = np.ones_like(means)
        limits = float(min_count), min_total, HP.raking_tol / 2
        steps = fit_group_tables(counts, means, nodes[genes], levels, *limits, table)
        factors[..., genes] = np.moveaxis(table, 0, 2)
        errors[genes] = np.maximum(errors[genes], steps)

    chunks = iter_slices(len(affected), _CHUNK_SIZE // math.prod(expected.shape[:2]))
    list(context.pool.map(match_chunk, (affected[chunk] for chunk in chunks)))
    return factors, errors


def find_group_effects(
    groups: CellGroups, sums: SufficientStatistics, context: ExecutionContext
) -> list[GroupEffect]:
    """Test each column of ``groups``, given the columns with fewer levels."""
    observed = sums.stratum_sums
    tree, nodes = sums.tree.cut(len(observed))
    strata = nodes[_find_test_strata(tree, observed.sum(2))]
    overlaps = np.sign(sums.tree.membership[nodes] @ sums.tree.membership[strata].T)
    excess_variance = np.minimum(
        sums.node_excess_variance[nodes], overlaps @ sums.node_excess_variance[strata]
    )
    dispersion = 1 + excess_variance / np.maximum(sums.node_counts[nodes], 1e-6)
    rates = overlaps[: tree.n_leaves] @ (sums.node_counts[strata] / sums.node_library_size[strata])
    expected = observed.sum(2, keepdims=True) * rates[:, None]

    effects = []
    for codes in _get_factors(groups):
        levels = np.append(codes, codes.max() + 1)
        effect = GroupEffect(tree, levels, np.zeros(0, np.int64), np.zeros((0, 0), np.int16))
        effect_nodes = _select_nodes(
            tree, _test_nodes(effect, observed, expected, dispersion, context)
        )
        genes = np.flatnonzero((effect_nodes >= 0).any(0))
        effect = replace(effect, genes=genes, nodes=effect_nodes[:, genes])
        expected *= match_group_totals(
            [effect], observed, expected, HP.min_effect_count, context, matches_gene_totals=False
        )[0]
        effects.append(effect)
    return effects


def _find_test_strata(tree: PopulationTree, library_size: FloatArray) -> IntArray:
    """Return the disjoint nodes within which groups are compared.

    They are the top populations. Siblings that largely separate the groups are joined, because the
    effect that divides them is invisible within each.
    """
    top, nodes = tree.cut(HP.n_populations)
    sizes = tree.membership[nodes] @ library_size
    is_stratum = np.arange(len(nodes)) < top.n_leaves
    for node, children in top.iter_merges():
        total = max(sizes[node].sum(), 1e-6)
        expected = np.outer(sizes[children].sum(1), sizes[node] / total)
        chi_square = np.sum((sizes[children] - expected) ** 2 / np.maximum(expected, 1e-6))
        is_stratum[node] = np.sqrt(chi_square / total) > HP.max_group_separation
    return nodes[np.unique(top.find_highest_nodes(is_stratum[:, None]))]


def _get_factors(groups: CellGroups) -> list[IntArray]:
    """Return the groups' levels in each column, fewest levels first, and in their interaction."""
    n_groups = len(groups.names)
    columns = [np.unique(x, return_inverse=True)[1] for x in zip(*groups.names, strict=True)]
    factors = [codes for codes in columns if 0 < codes.max() < n_groups - 1]
    return [*sorted(factors, key=np.max), np.arange(n_groups)] if n_groups > 1 else []


def _test_nodes(
    effect: GroupEffect,
    observed: FloatArray,
    expected: FloatArray,
    dispersion: FloatArray,
    context: ExecutionContext,
) -> FloatArray:
    """Return (n_nodes, n_genes): by how much the quasi-deviance exceeds its critical value.

    Two tests share the level: one of all levels together, and one of the most deviant level.
    """

    def compute_statistics(genes: slice) -> FloatArray:
        counts = effect.sum_by_node(observed[..., genes])
        means = effect.sum_by_node(expected[..., genes])
        means *= counts.sum(1, keepdims=True) / np.maximum(means.sum(1, keepdims=True), 1e-12)
        # At low counts Pearson's term overstates an excess, and the deviance overstates a deficit.
        pearson = (counts - means) ** 2 / np.maximum(means, 1e-12)
        terms = np.minimum(pearson, compute_deviance(counts, means))
        return np.stack([terms.sum(1), terms.max(1)]) / dispersion[:, genes]

    n_nodes, n_genes = dispersion.shape
    chunks = iter_slices(n_genes, _CHUNK_SIZE // (n_nodes * effect.levels[-1]))
    statistics = np.concatenate(list(context.pool.map(compute_statistics, chunks)), 2)
    level_sizes = effect.sum_by_node(observed.sum(2, keepdims=True))
    n_levels = np.maximum(np.count_nonzero(level_sizes, 1), 2)
    degrees_of_freedom = np.stack([n_levels - 1, np.ones_like(n_levels)])
    multiplicity = np.stack([np.full_like(n_levels, 2), 2 * n_levels])

    def compute_margins(p_value: FloatArray | float) -> FloatArray:
        critical_values = special.chdtri(degrees_of_freedom, p_value / multiplicity)
        return (statistics - critical_values.astype(np.float32)).max(0)

    # A gene with few counts cannot be significant, so it does not count as a test.
    is_testable = effect.tree.membership @ observed.sum(1) >= 4 * HP.min_effect_count
    # Only small p-values can be rejected, and computing all of them would be slow.
    is_candidate = is_testable & (compute_margins(HP.group_p_value) > 0)
    thresholds = np.zeros((n_nodes, 1))
    for node, genes in enumerate(is_candidate):
        tails = special.chdtrc(degrees_of_freedom[:, node], statistics[:, node, genes])
        p_values = np.min(tails * multiplicity[:, node], 0)
        n_tests = is_testable[node].sum()
        # Only a node with an effect on some gene gets the usual false discovery rate.
        if compute_fdr_threshold(p_values, HP.group_fdr / n_nodes, n_tests):
            thresholds[node] = compute_fdr_threshold(p_values, HP.group_fdr, n_tests)
    return np.where(is_candidate, compute_margins(np.minimum(thresholds, HP.group_p_value)), -1)


def _select_nodes(tree: PopulationTree, margins: FloatArray) -> IntArray:
    """Return each population's node, or -1, in the disjoint set with the largest total margin.

    A shared effect costs one critical value at a common ancestor. An effect in one population is
    diluted there, so it stays in that population.
    """
    best = np.maximum(margins, 0)
    is_selected = margins > 0
    for node, children in tree.iter_merges():
        best_below = best[children].sum(0)
        is_selected[node] = margins[node] > best_below
        best[node] = np.maximum(margins[node], best_below)
    return tree.find_highest_nodes(is_selected)
