"""Principal axes, against the SVD."""

import numpy as np
import pytest

from scmend._kernels.pca import compute_principal_axes
from support import to_csr_block


def test_principal_axes_match_the_svd():
    rng = np.random.default_rng(0)
    x = rng.poisson(np.exp(rng.normal(size=(1500, 4)) @ rng.normal(0, 0.4, (4, 80))))
    weight = rng.uniform(0.5, 2, 80)
    axes = compute_principal_axes(to_csr_block(x), weight, 3, rng)
    _, singular, vectors = np.linalg.svd((x - x.mean(0)) * weight, full_matrices=False)
    np.testing.assert_allclose(axes.variances, singular[:3] ** 2 / 1500, rtol=1e-3)
    np.testing.assert_allclose(np.abs(vectors[:3] @ axes.vectors), np.eye(3), atol=1e-2)


@pytest.mark.parametrize("n_profiles", [1, 2, 3])
def test_axes_without_variance_are_dropped(n_profiles):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.poisson(5, (n_profiles, 30)), 20, axis=0)
    assert (
        len(compute_principal_axes(to_csr_block(x), np.ones(30), 10, rng).variances)
        == n_profiles - 1
    )


def test_a_block_without_columns_has_no_axes():
    block = to_csr_block(np.zeros((5, 0)))
    axes = compute_principal_axes(block, np.ones(0), 3, np.random.default_rng(0))
    assert axes.vectors.shape == (0, 0)
    assert axes.variances.shape == (0,)
