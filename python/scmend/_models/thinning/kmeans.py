"""k-means with k-means++ seeding, which gives small distant populations their own centers."""

import numpy as np
from scipy import sparse

from scmend._utils.types import FloatArray, IntArray


def compute_squared_distances(points: FloatArray, centers: FloatArray) -> FloatArray:
    """Return the squared Euclidean distances, of shape (n_points, n_centers)."""
    distances = points @ (-2 * centers.T)
    distances += np.einsum("ij,ij->i", centers, centers)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    return distances


def find_nearest_centers(points: FloatArray, centers: FloatArray) -> IntArray:
    """Return the index of each point's nearest center."""
    return compute_squared_distances(points, centers).argmin(1)


def compute_label_means(
    values: FloatArray, labels: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weighted mean row and the total weight of each label; 0 for an unused label."""
    label_weights = np.bincount(labels, weights)
    normalized = weights / np.maximum(label_weights, 1e-300)[labels]
    indptr = np.arange(len(labels) + 1)
    shape = len(label_weights), len(labels)
    averaging = sparse.csc_array((normalized.astype(values.dtype), labels, indptr), shape)
    return averaging @ values, label_weights


def sample_kmeans_plusplus(
    points: FloatArray, max_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return up to ``max_count`` distinct points. Any prefix is a k-means++ sample too."""
    norms = np.einsum("ij,ij->i", points, points)
    distances = np.full(len(points), np.inf, np.float32)
    indices = [rng.integers(len(points))]
    for uniform in rng.random(max_count - 1):
        last = indices[-1]
        np.minimum(distances, norms + norms[last] - 2 * (points @ points[last]), out=distances)
        cumulative = distances.clip(0).cumsum(dtype=np.float64)
        if cumulative[-1] <= 0:
            break
        indices.append(np.searchsorted(cumulative, uniform * cumulative[-1]))
    return points[indices]


def run_kmeans(points: FloatArray, centers: FloatArray, n_iterations: int) -> IntArray:
    """Return each point's label after Lloyd's iterations from ``centers``."""
    for _ in range(n_iterations):
        labels = find_nearest_centers(points, centers)
        means, sizes = compute_label_means(points, labels, np.ones(len(points)))
        centers = means[sizes > 0]
    return np.unique(find_nearest_centers(points, centers), return_inverse=True)[1]
