"""Encode all cells in one pass, and sum their counts by leaf, stratum and latent dimension."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scmend._kernels.csr import CSRBlock
from scmend._kernels.glm import CellTerms
from scmend._matrix import BlockSource, CellGroups, LabelSums
from scmend._matrix.primitives import (
    add_factorial_moments,
    cap_values,
    matmul_transposed,
    sum_rows_by_label,
)
from scmend._models.thinning.cell_encoder import CellStructure
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.kmeans import find_nearest_centers
from scmend._models.thinning.statistics import GeneStatistics
from scmend._models.thinning.tree import PopulationTree
from scmend._utils.context import ExecutionContext
from scmend._utils.tree_utils import tree_concatenate
from scmend._utils.types import FloatArray, IntArray


@dataclass(frozen=True)
class SufficientStatistics:
    """Sums of the winsorized counts of all cells. Their last axis is the expressed genes."""

    tree: PopulationTree
    cells: CellTerms
    #: Each cell's nearest landmark.
    landmark: IntArray
    #: Shape (k, n_genes): the latent vectors times the counts.
    latent_sums: FloatArray
    #: For each leaf, the sums of y and of y (y - 1) / library size.
    leaf_sums: FloatArray
    leaf_pair_sums: FloatArray
    #: The population of each leaf, and the sums of shape (n_populations, n_groups + 1, n_genes).
    leaf_populations: IntArray
    stratum_sums: FloatArray

    @cached_property
    def node_counts(self) -> FloatArray:
        """The counts of each gene in each node."""
        return self.tree.membership @ self.leaf_sums

    @cached_property
    def node_library_size(self) -> FloatArray:
        """The counts of all genes in each node, of shape (n_nodes, 1)."""
        return np.maximum(self.node_counts.sum(1, keepdims=True), 1e-6)

    @cached_property
    def node_excess_variance(self) -> FloatArray:
        """The variance of ``node_counts`` beyond Poisson's, if each gene has one rate in the node.

        This is the moment estimator of Potthoff and Whittinghill, which shallow cells do not
        destabilize.
        """
        counts = self.node_counts
        squares = np.bincount(self.cells.leaf, self.cells.library_size**2, self.tree.n_leaves)
        scale = (self.tree.membership @ squares.astype(np.float32))[:, None]
        excess = self.tree.membership @ self.leaf_pair_sums
        for row, count, library_size in zip(excess, counts, self.node_library_size, strict=True):
            np.maximum(row - count * (count - 1) / library_size, 0, out=row)
        excess *= scale / self.node_library_size
        return excess

    @cached_property
    def node_dispersion(self) -> FloatArray:
        """The quasi-Poisson dispersion of ``node_counts``."""
        return 1 + self.node_excess_variance / np.maximum(self.node_counts, 1e-6)


def accumulate_statistics(
    counts: BlockSource,
    groups: CellGroups,
    statistics: GeneStatistics,
    structure: CellStructure,
    context: ExecutionContext,
) -> SufficientStatistics:
    """Encode every cell, and accumulate the sums."""
    cell_encoder, tree, metric, landmarks = structure
    count_cap = statistics.count_cap
    n_genes = len(count_cap)
    n_groups = len(groups.names)
    # Fewer populations for more groups bound the tables over strata.
    max_populations = int(HP.group_resolution / np.sqrt(n_groups)) if n_groups > 1 else 1
    leaf_populations = tree.get_leaf_populations(max(max_populations, 1))
    stratum_offsets = leaf_populations * (n_groups + 1)

    def sum_block(rows: CSRBlock, library_size: FloatArray, group: IntArray) -> tuple[Any, ...]:
        latent, exposure, leaf = cell_encoder.encode(rows, count_cap, library_size)
        cells = CellTerms(latent, exposure, library_size, leaf, stratum_offsets[leaf] + group)
        landmark = find_nearest_centers(latent @ metric, landmarks)
        rows = cap_values(rows, count_cap)
        by_leaf = LabelSums.zeros(leaf, 2 * n_genes)
        add_factorial_moments(rows, library_size, by_leaf.inverse_indices, by_leaf.sums)
        by_stratum = LabelSums.zeros(cells.stratum, n_genes)
        sum_rows_by_label(rows, by_stratum.inverse_indices, by_stratum.sums)
        return (cells, landmark), matmul_transposed(rows, latent, n_genes), by_leaf, by_stratum

    cell_blocks = []
    latent_sums = np.zeros((n_genes, landmarks.shape[1]))
    leaf_sums = np.zeros((tree.n_leaves, 2 * n_genes), np.float32)
    stratum_sums = np.zeros((stratum_offsets.max() + n_groups + 1, n_genes), np.float32)
    for cell_block, by_latent, by_leaf, by_stratum in counts.map_blocks(
        sum_block, context, statistics.library_size, groups.codes
    ):
        cell_blocks.append(cell_block)
        latent_sums += by_latent
        by_leaf.add_to(leaf_sums)
        by_stratum.add_to(stratum_sums)
    cells, landmark = tree_concatenate(cell_blocks)
    columns = statistics.columns
    return SufficientStatistics(
        tree=tree,
        cells=cells,
        landmark=landmark,
        latent_sums=latent_sums[columns].T,
        leaf_sums=leaf_sums.take(2 * columns, 1),
        leaf_pair_sums=leaf_sums.take(2 * columns + 1, 1),
        leaf_populations=leaf_populations,
        stratum_sums=stratum_sums.take(columns, 1).reshape(-1, n_groups + 1, len(columns)),
    )
