"""Sufficient statistics of sets of cells, from one pass over the counts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scmend._kernels.csr import CSRBlock, sum_rows_by_label
from scmend._matrix import ValidatedCounts
from scmend._utils.context import ExecutionContext
from scmend._utils.types import FloatArray, IntArray


class CellSums(NamedTuple):
    """Sums over the cells of each set, with counts ``y`` and library sizes ``l``."""

    #: The sums of 1, ``l`` and ``l**2``, of shape (n_sets, 1).
    n_cells: FloatArray
    sizes: FloatArray
    squared_sizes: FloatArray
    #: The sums of ``y``, ``y * l`` and ``y**2``, of shape (n_sets, n_genes).
    counts: FloatArray
    products: FloatArray
    squared_counts: FloatArray

    def merge_sets(self, set_indices: IntArray, labels: IntArray) -> CellSums:
        """Add up the sets at ``set_indices`` by their ``labels``."""
        shape = labels.max() + 1, len(self.counts)
        indicator = sparse.csr_array((np.ones(len(labels)), (labels, set_indices)), shape)
        return CellSums(*(indicator @ field for field in self))

    def select_genes(self, gene_indices: IntArray) -> CellSums:
        """Return the sums of the genes at ``gene_indices``."""
        return CellSums(*self[:3], *(field[:, gene_indices] for field in self[3:]))

    def sum_squared_residuals(self, rates: FloatArray) -> FloatArray:
        """Compute the sum of ``(y - rates * l)**2``, of shape (n_sets, n_genes)."""
        squares = self.squared_counts - 2 * rates * self.products + rates**2 * self.squared_sizes
        return np.maximum(squares, 0)


def accumulate_sums(
    validated: ValidatedCounts, set_codes: IntArray, context: ExecutionContext
) -> CellSums:
    """Sum the cells by ``set_codes`` (n_cells,), and skip those with a negative code."""
    n_genes = validated.counts.n_genes

    def sum_block(
        block: CSRBlock, codes: IntArray, sizes: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        unique_codes, labels = np.unique(codes, return_inverse=True)
        sums = np.zeros((3, len(unique_codes), n_genes))
        entry_sizes = np.repeat(sizes.astype(np.float32), np.diff(block.indptr))
        for out, data in zip(
            sums, (block.data, block.data * entry_sizes, block.data**2), strict=True
        ):
            sum_rows_by_label(block._replace(data=data), labels, out)
        return unique_codes, sums

    cells = np.flatnonzero(set_codes >= 0)
    codes = set_codes[cells]
    sizes = validated.library_size[cells]
    totals = np.zeros((3, codes.max() + 1, n_genes))
    for rows, sums in validated.counts.map_blocks(sum_block, context, codes, sizes, cells=cells):
        totals[:, rows] += sums
    return CellSums(*(np.bincount(codes, sizes**power)[:, None] for power in range(3)), *totals)
