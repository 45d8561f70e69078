"""Estimate each gene's negative binomial dispersion around its expected counts."""

import numpy as np

from scmend._kernels.csr import take_rows
from scmend._kernels.glm import CellTerms, GeneTerms
from scmend._kernels.negative_binomial import (
    LIKELIHOOD_CONSTANTS,
    add_nonzero_terms,
    add_zero_terms,
)
from scmend._kernels.simd import SIMD_WIDTH, aligned_zeros
from scmend._matrix import CountMatrix
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.shrinkage import shrink_dispersions
from scmend._models.thinning.statistics import GeneStatistics
from scmend._models.thinning.tiling import iter_tiles
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import get_evenly_spaced_indices, iter_slices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray

#: The number of cells whose zeros share one logarithm in the likelihood.
_ZERO_CHUNK_SIZE = 64


def estimate_dispersions(
    genes: IntArray,
    terms: GeneTerms,
    sample_cells: CellTerms,
    statistics: GeneStatistics,
    context: ExecutionContext,
) -> FloatArray:
    """Return the dispersions of ``genes``, from their likelihood in the sampled cells."""
    selector = statistics.create_selector(genes)
    shape = terms.loadings.shape[1], SIMD_WIDTH

    def compute_log_likelihood(indices: IntArray) -> FloatArray:
        rows = selector(take_rows(statistics.sample, indices))
        nonzero_terms = aligned_zeros(*shape)
        zero_terms = aligned_zeros(*shape)
        cells = tree_take(sample_cells, indices)
        for tile, means in iter_tiles(cells, terms, row_multiple=_ZERO_CHUNK_SIZE):
            tile_rows = rows.slice_rows(tile.start, tile.stop)
            add_nonzero_terms(means, tile_rows, LIKELIHOOD_CONSTANTS, nonzero_terms)
            for chunk in iter_slices(len(means), _ZERO_CHUNK_SIZE):
                add_zero_terms(means[chunk], LIKELIHOOD_CONSTANTS, zero_terms)
        zero_terms = zero_terms.reshape(-1, SIMD_WIDTH, SIMD_WIDTH).swapaxes(1, 2)
        return nonzero_terms + zero_terms.reshape(shape)

    # Cells of one leaf have similar means, which makes their shared logarithm accurate.
    order = np.argsort(sample_cells.leaf, kind="stable")
    order = order[get_evenly_spaced_indices(len(order), HP.subsample_size)]
    blocks = [order[rows] for rows in CountMatrix.get_block_slices(len(order))]
    log_likelihood = sum(context.map_tasks(compute_log_likelihood, blocks), np.zeros(shape))
    return shrink_dispersions(log_likelihood[: len(genes)], statistics.total[genes])
