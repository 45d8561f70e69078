"""Ward's hierarchical clustering in memory that is linear in the number of points.

Reciprocal nearest neighbors remain so whatever else merges. All such pairs therefore merge in one
iteration, and only the clusters whose neighbor was merged search again.
"""

from typing import NamedTuple

import numpy as np

from scmend._kernels.ward import PADDING_COORDINATE, WARD_CHUNK_SIZE, find_ward_neighbors
from scmend._utils.context import ExecutionContext
from scmend._utils.types import FloatArray, IntArray

_QUERY_CHUNK_SIZE = 1024


class Dendrogram(NamedTuple):
    """Merges by ascending height. As in SciPy, merge k of n leaves creates the node n + k."""

    #: The two nodes of each merge, ascending, of shape (n - 1, 2).
    children: IntArray
    #: The height of each merge, of shape (n - 1,).
    heights: FloatArray


def compute_ward_linkage(points: FloatArray, context: ExecutionContext) -> Dendrogram:
    """Return the dendrogram that R's ``ward.D2`` and SciPy's ``ward`` give for ``points``."""
    n_leaves = len(points)
    n_nodes = 2 * n_leaves - 1
    centered = points - points.mean(0)
    scale = max(float(np.abs(centered).max()), 1e-300)
    centroids = np.zeros((n_nodes, points.shape[1]))
    centroids[:n_leaves] = centered / scale
    sizes = np.ones(n_nodes)
    heights = np.zeros(n_nodes)
    children = np.empty((n_leaves - 1, 2), np.int64)
    nearest = np.full(n_nodes, -1)
    is_active = np.arange(n_nodes) < n_leaves
    active = np.arange(n_leaves)
    next_node = n_leaves

    def find_pairs(nodes: IntArray) -> tuple[IntArray, IntArray]:
        # Duplicate points would all select the same neighbor, and so merge one at a time.
        if not heights.any() and len((pairs := _pair_duplicates(nodes, centroids))[0]):
            return pairs
        stale = np.flatnonzero((nearest[nodes] < 0) | ~is_active[nearest[nodes]])
        neighbors = _find_nearest_clusters(centroids[nodes], sizes[nodes], stale, context)
        nearest[nodes[stale]] = nodes[neighbors]
        reciprocal = nodes[(nearest[nearest[nodes]] == nodes) & (nodes < nearest[nodes])]
        return reciprocal, nearest[reciprocal]

    while len(active) > 1:
        active = active[np.argsort(centroids[active, 0].astype(np.float32), kind="stable")]
        left, right = find_pairs(active)
        if not len(left):
            # Ties and rounding can leave cached neighbors in a cycle; a full search finds a pair.
            nearest[active] = -1
            continue
        merged = np.arange(next_node, next_node + len(left))
        next_node += len(left)
        children[merged - n_leaves] = np.column_stack([left, right])
        sizes[merged] = sizes[left] + sizes[right]
        difference = centroids[right] - centroids[left]
        centroids[merged] = centroids[left] + difference * (sizes[right] / sizes[merged])[:, None]
        size_factor = np.sqrt(2 * sizes[left] * sizes[right] / sizes[merged])
        distance = size_factor * np.linalg.norm(difference, axis=1)
        heights[merged] = np.max([distance, heights[left], heights[right]], 0)
        is_active[left] = False
        is_active[right] = False
        is_active[merged] = True
        active = np.concatenate([active[is_active[active]], merged])
    order = np.argsort(heights[n_leaves:], kind="stable")
    renumbered = np.concatenate([np.arange(n_leaves), n_leaves + np.argsort(order)])
    return Dendrogram(np.sort(renumbered[children[order]], 1), heights[n_leaves:][order] * scale)


def _pair_duplicates(nodes: IntArray, centroids: FloatArray) -> tuple[IntArray, IntArray]:
    """Return disjoint pairs of ``nodes`` with equal centroids, as two arrays."""
    point_ids = np.unique(centroids[nodes], axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(point_ids, kind="stable")
    point_ids = point_ids[order]
    rank = np.arange(len(nodes)) - np.searchsorted(point_ids, point_ids)
    first = np.flatnonzero((rank[:-1] % 2 == 0) & (point_ids[1:] == point_ids[:-1]))
    return nodes[order[first]], nodes[order[first + 1]]


def _find_nearest_clusters(
    centroids: FloatArray, sizes: FloatArray, query_indices: IntArray, context: ExecutionContext
) -> IntArray:
    """Return the index of each queried cluster's nearest neighbor by Ward's distance."""
    n_padding = -len(sizes) % WARD_CHUNK_SIZE
    padded_centroids = np.pad(
        centroids.astype(np.float32), ((0, n_padding), (0, 0)), constant_values=PADDING_COORDINATE
    )
    transposed = padded_centroids.reshape(-1, WARD_CHUNK_SIZE, centroids.shape[1]).swapaxes(1, 2)
    chunks = np.ascontiguousarray(transposed).reshape(len(transposed), -1)
    padded_sizes = np.pad(sizes.astype(np.float32), (0, n_padding), constant_values=1)
    chunk_sizes = padded_sizes.reshape(-1, WARD_CHUNK_SIZE)
    min_size = float(sizes.min())
    tasks = np.array_split(query_indices, len(query_indices) // _QUERY_CHUNK_SIZE + 1)
    neighbors = context.map_tasks(
        lambda queries: find_ward_neighbors(chunks, chunk_sizes, queries, min_size), tasks
    )
    return np.concatenate(list(neighbors))
