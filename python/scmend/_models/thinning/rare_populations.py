"""Find rare populations from genes whose high outliers occur in the same cells.

They seed leaves of the population tree, because k-means on the latent representation misses them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from scmend._kernels.csr import CSRBlock, vstack_blocks
from scmend._kernels.moments import find_high_outliers
from scmend._matrix import as_csr_array
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.statistics import GeneStatistics
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray, IntArray

#: Bounds the cost of counting co-occurrences, which is quadratic in the outliers per cell.
_MAX_OUTLIER_PAIRS = 2e6
_GENE_CHUNK_SIZE = 512


class RarePopulation(NamedTuple):
    """The indices of the markers among the expressed genes, and of the cells in the sample."""

    markers: IntArray
    cells: IntArray


def find_rare_populations(
    statistics: GeneStatistics, context: ExecutionContext
) -> list[RarePopulation]:
    """Return the rare populations, in descending order of their number of markers."""
    rate = statistics.rate

    def find_block_outliers(rows: CSRBlock, library_size: FloatArray) -> CSRBlock:
        return find_high_outliers(rows, library_size, rate, HP.outlier_deviance)

    library_size = statistics.library_size[statistics.sample_indices]
    blocks = statistics.sample_matrix.map_blocks(find_block_outliers, context, library_size)
    outliers = as_csr_array(vstack_blocks(list(blocks)), len(rate)).tocsc()
    n_outliers = np.diff(outliers.indptr)
    # A Poisson outlier means little in read counts, and the posterior keeps such counts anyway.
    n_outliers[statistics.columns[statistics.quasi_likelihood_weight < 0.1]] = 0
    columns = _select_candidates(n_outliers, len(library_size))
    outliers = outliers[:, columns]
    genes = np.searchsorted(statistics.columns, columns)

    populations = []
    for markers in _cluster_markers(outliers, context):
        n_marked = outliers[:, markers].sum(1)
        # Relative to the typical member, because more markers give more chance outliers.
        threshold = max(2, np.sort(n_marked)[-HP.min_rare_support] / 4)
        frequent_markers = genes[markers[::-1][: HP.max_rare_populations]]
        populations.append(RarePopulation(frequent_markers, np.flatnonzero(n_marked >= threshold)))
    return populations


def _select_candidates(n_outliers: IntArray, n_cells: int) -> IntArray:
    """Return the columns with few outliers, in ascending order of their number."""
    # The constant keeps populations of a few dozen cells eligible in small data sets.
    max_outliers = HP.max_rare_fraction * n_cells + 30
    columns = np.flatnonzero((n_outliers >= HP.min_rare_support) & (n_outliers <= max_outliers))
    columns = columns[np.argsort(n_outliers[columns], kind="stable")]
    return columns[n_outliers[columns].cumsum() <= np.sqrt(_MAX_OUTLIER_PAIRS * n_cells)]


def _cluster_markers(outliers: sparse.csc_array, context: ExecutionContext) -> list[IntArray]:
    """Return the largest connected components of the graph of co-occurring outliers."""
    n_cells, n_genes = outliers.shape
    n_outliers = np.diff(outliers.indptr).astype(np.float64)

    def find_edges(genes: slice) -> IntArray:
        """Return the links (2, n) from ``genes`` to themselves and to the genes before them."""
        pairs = (outliers[:, genes].T @ outliers[:, : genes.stop]).tocsr()
        entries = np.flatnonzero(pairs.data >= HP.min_rare_support)
        first = genes.start + np.searchsorted(pairs.indptr, entries, "right") - 1
        edges = np.stack([first, pairs.indices[entries]])
        overlap = pairs.data[entries]
        product = n_outliers[edges].prod(0)
        is_similar = overlap >= HP.min_marker_overlap * np.sqrt(product)
        p_values = special.gammainc(overlap[is_similar], product[is_similar] / n_cells)
        return edges[:, is_similar][:, p_values < 10 * HP.strict_p_value]

    chunks = context.pool.map(find_edges, iter_slices(n_genes, _GENE_CHUNK_SIZE))
    edges = np.hstack([np.zeros((2, 0), np.int64), *chunks])
    graph = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (n_genes, n_genes))
    labels = connected_components(graph, directed=False)[1]
    sizes = np.bincount(labels)
    largest = np.argsort(-sizes, kind="stable")[: HP.max_rare_populations]
    return [np.flatnonzero(labels == k) for k in largest if sizes[k] >= HP.min_rare_support]
