"""Nearest-neighbor search among clusters under Ward's criterion."""

import numpy as np

from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, clip, fma, load, splat, store
from scmend._utils.types import FloatArray, IntArray

#: The number of clusters in one chunk.
WARD_CHUNK_SIZE = 16 * SIMD_WIDTH
#: The coordinate of the clusters that pad the last chunk. Its square is finite in float32.
PADDING_COORDINATE = 1e17


@jit_kernel
def find_ward_neighbors(
    centers: FloatArray, sizes: FloatArray, queries: IntArray, min_size: float
) -> IntArray:
    """Return, for each cluster in ``queries``, the other cluster with the lowest merge cost.

    ``centers`` has shape (n_chunks, n_axes * WARD_CHUNK_SIZE), and ``sizes`` has shape (n_chunks,
    WARD_CHUNK_SIZE). Clusters are sorted on the first axis, so the search expands from the query's
    chunk until that axis alone exceeds the lowest cost. Ties resolve to the lowest index.
    """
    assert sizes.shape[1] == WARD_CHUNK_SIZE
    n_axes = centers.shape[1] // WARD_CHUNK_SIZE
    neighbors = np.empty(len(queries), np.int64)
    # Row 0 holds the costs of a chunk, and row 1 their minimum in each lane.
    costs = np.empty((2, WARD_CHUNK_SIZE), np.float32)
    point = np.empty(n_axes, np.float32)
    for q, query in enumerate(queries):
        query_chunk, offset = divmod(query, WARD_CHUNK_SIZE)
        size = sizes[query_chunk, offset]
        min_cost = np.inf
        neighbor = -1
        for axis in range(n_axes):
            point[axis] = centers[query_chunk, axis * WARD_CHUNK_SIZE + offset]
        min_weight = 0.9999 * size * min_size / (size + min_size)
        left = query_chunk
        right = query_chunk + 1
        while True:
            distances = (
                max(point[0] - centers[left, WARD_CHUNK_SIZE - 1], 0.0) if left >= 0 else np.inf,
                np.float64(centers[right, 0] - point[0]) if right < len(centers) else np.inf,
            )
            if min(distances) == np.inf or min_weight * min(distances) ** 2 > min_cost:
                break
            if distances[0] <= distances[1]:
                chunk = left
                left -= 1
            else:
                chunk = right
                right += 1
            lane_minima = splat(np.inf)
            for j in range(0, WARD_CHUNK_SIZE, SIMD_WIDTH):
                squares = splat(0.0)
                for axis in range(n_axes):
                    difference = load(centers, chunk, axis * WARD_CHUNK_SIZE + j) - point[axis]
                    squares = fma(difference, difference, squares)
                other_sizes = load(sizes, chunk, j)
                cost = squares * (other_sizes * size / (other_sizes + size))
                store(costs, 0, j, cost)
                lane_minima = clip(cost, 0.0, lane_minima)
            store(costs, 1, 0, lane_minima)
            has_candidate = False
            for lane in range(SIMD_WIDTH):
                has_candidate |= costs[1, lane] <= min_cost
            for j in range(WARD_CHUNK_SIZE if has_candidate else 0):
                candidate = chunk * WARD_CHUNK_SIZE + j
                if candidate != query and (
                    costs[0, j] < min_cost or (costs[0, j] == min_cost and candidate < neighbor)
                ):
                    min_cost = costs[0, j]
                    neighbor = candidate
        neighbors[q] = neighbor
    return neighbors
