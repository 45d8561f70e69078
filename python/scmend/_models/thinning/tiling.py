"""Compute the expected counts of many cells, a few cells at a time."""

from collections.abc import Iterator

import numpy as np

from scmend._kernels.glm import (
    CellTerms,
    GeneTerms,
    add_rows_by_label,
    compute_expected_counts,
    pack_loadings,
)
from scmend._kernels.simd import aligned_zeros
from scmend._matrix import CountMatrix, LabelSums
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray

#: A tile fits in the processor's cache, but is large enough to amortize the kernel call.
_TILE_SIZE = 2**16


def iter_tiles(
    cells: CellTerms, genes: GeneTerms, *, row_multiple: int = 32
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield ranges of cells and their expected counts, in a padded buffer that is reused."""
    n_cells = len(cells.latent)
    n_genes = genes.loadings.shape[1]
    height = row_multiple * max(1, _TILE_SIZE // max(row_multiple * n_genes, 1))
    buffer = aligned_zeros(min(height, n_cells), n_genes)
    packed_loadings = pack_loadings(genes.loadings)
    for rows in iter_slices(n_cells, height):
        values = buffer[: rows.stop - rows.start]
        tile_cells = CellTerms._make(array[rows] for array in cells)
        compute_expected_counts(tile_cells, genes, packed_loadings, values)
        yield rows, values


def sum_expected_counts(
    cells: CellTerms, genes: GeneTerms, labels: IntArray, n_labels: int, context: ExecutionContext
) -> FloatArray:
    """Return the expected counts of each label, with padded columns."""
    total = np.zeros((n_labels, genes.loadings.shape[1]), np.float32)

    def sum_block(indices: IntArray) -> LabelSums:
        block = LabelSums.zeros(labels[indices], total.shape[1])
        for rows, means in iter_tiles(tree_take(cells, indices), genes):
            add_rows_by_label(means, block.inverse_indices[rows], block.sums)
        return block

    # In this order a block has few labels, and reads few rows of the gene tables.
    order = np.argsort(labels, kind="stable")
    blocks = [order[rows] for rows in CountMatrix.get_block_slices(len(order))]
    for block in context.map_tasks(sum_block, blocks):
        block.add_to(total)
    return total
