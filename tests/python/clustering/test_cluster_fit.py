import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from scmend import tl


@pytest.mark.slow
def test_cluster_fit_improves_a_noisy_embedding_reproducibly(adata):
    type_codes = adata.obs["kind"].astype(int)
    noise = np.random.default_rng(0).normal(0, 0.45, (400, 3))
    adata.obsm["X_noisy"] = np.eye(3)[type_codes] + noise
    tl.cluster_fit(adata, "X_noisy")

    def compute_knn_accuracy(points):
        classifier = KNeighborsClassifier().fit(points[:200], type_codes[:200])
        return classifier.score(points[200:], type_codes[200:])

    embedding = adata.obsm["X_cluster_fit"]
    assert embedding.shape == (400, 32)
    assert compute_knn_accuracy(embedding) > compute_knn_accuracy(adata.obsm["X_noisy"]) + 0.05
    rerun = tl.cluster_fit(adata, "X_noisy", n_jobs=1, copy=True)
    np.testing.assert_array_equal(rerun.obsm["X_cluster_fit"], embedding)


@pytest.mark.parametrize(
    ("use_rep", "message"),
    [("X_pca", "Unknown use_rep 'X_pca'"), ("constant", "no clusters to learn")],
)
def test_invalid_embedding_leaves_adata_unchanged(adata, use_rep, message):
    adata.obsm["constant"] = np.ones((400, 2))
    expected = repr(adata)
    with pytest.raises((ValueError, KeyError), match=message):
        tl.cluster_fit(adata, use_rep)
    assert repr(adata) == expected
