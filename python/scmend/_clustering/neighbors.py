"""The k-nearest-neighbor graph of a cell embedding."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message
from scmend._utils.parallel import limit_openmp_threads
from scmend._utils.types import FloatArray, IntArray
from scmend._utils.validation import check_number

_QUERY_CHUNK_SIZE = 2048


def validate_embedding(embedding: Any) -> FloatArray:
    """Return ``embedding`` as a float32 matrix; raise ``ValueError`` unless it is finite."""
    msg = Message("The embedding must be a matrix of finite numbers, with one row for each cell.")
    try:
        points = np.asarray(embedding, np.float32)
    except ValueError as error:
        raise ValueError(msg) from error
    if points.ndim != 2 or not points.size or not np.isfinite(points).all():
        raise ValueError(msg)
    return points


def build_neighbor_graph(
    embedding: Any, n_neighbors: float, context: ExecutionContext
) -> sparse.csr_matrix:
    """Return the directed adjacency matrix of each cell's ``n_neighbors`` nearest other cells."""
    from sklearn.neighbors import NearestNeighbors

    check_number("k", n_neighbors, 1, integer=True)
    points = validate_embedding(embedding)
    n_cells = len(points)
    out_degree = min(int(n_neighbors), n_cells - 1)
    search_index = NearestNeighbors(n_neighbors=out_degree + 1).fit(points)

    def find_neighbors(cell_indices: IntArray) -> IntArray:
        with limit_openmp_threads():
            neighbors = search_index.kneighbors(points[cell_indices], return_distance=False)
        # Among duplicate points, a cell need not be its own first neighbor.
        self_last_order = np.argsort(neighbors == cell_indices[:, None], kind="stable")
        return np.take_along_axis(neighbors, self_last_order[:, :out_degree], 1)

    chunks = np.array_split(np.arange(n_cells), math.ceil(n_cells / _QUERY_CHUNK_SIZE))
    indices = np.concatenate(list(context.map_tasks(find_neighbors, chunks))).ravel()
    indptr = out_degree * np.arange(n_cells + 1)
    return sparse.csr_matrix((np.ones(len(indices)), indices, indptr), (n_cells, n_cells))
