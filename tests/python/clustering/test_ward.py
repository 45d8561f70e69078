import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from scmend._clustering.ward import compute_ward_linkage


@settings(max_examples=25)
@given(st.integers(2, 1500), st.integers(1, 20), st.sampled_from([1e-9, 1, 1e9]))
def test_ward_linkage_matches_scipy(context, n_cells, n_axes, scale):
    rng = np.random.default_rng(n_cells)
    points = scale * (rng.normal(size=(n_cells, n_axes)) + 4 * rng.integers(3, size=(n_cells, 1)))
    actual = compute_ward_linkage(points, context)
    expected = hierarchy.ward(pdist(points))
    np.testing.assert_allclose(actual.heights, expected[:, 2], rtol=1e-6)
    np.testing.assert_array_equal(actual.children, expected[:, :2])


def test_ward_linkage_handles_duplicates_and_ties(context):
    points = np.random.default_rng(0).integers(4, size=(5000, 2)).astype(float)
    tree = compute_ward_linkage(points, context)
    assert np.count_nonzero(tree.heights) == 15
    assert sorted(tree.children.ravel()) == list(range(2 * 5000 - 2))
    # The squared heights sum to twice the total sum of squares, however ties are broken.
    assert np.sum(tree.heights**2) == pytest.approx(2 * 5000 * points.var(0).sum())
