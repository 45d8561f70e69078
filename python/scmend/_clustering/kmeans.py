"""K-means clustering of a cell embedding."""

import numpy as np

from scmend._utils.parallel import limit_openmp_threads
from scmend._utils.types import FloatArray, IntArray


def run_kmeans(points: FloatArray, n_clusters: int, rng: np.random.Generator) -> IntArray:
    """Return each point's cluster code, with no more clusters than there are distinct points."""
    from sklearn.cluster import KMeans

    n_clusters = min(n_clusters, len(np.unique(points, axis=0)))
    kmeans = KMeans(n_clusters, n_init=1, random_state=int(rng.integers(2**31)))
    with limit_openmp_threads():
        return kmeans.fit_predict(points)
