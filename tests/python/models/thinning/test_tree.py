"""The population tree, against SciPy's hierarchy module."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from scmend._models.thinning.tree import PopulationTree


def create_tree(n_leaves, seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(n_leaves, 3))
    sizes = rng.integers(1, 5, n_leaves)
    return PopulationTree.from_ward_linkage(centers, sizes), centers, sizes


@given(st.integers(2, 30), st.integers(1, 30), st.integers(0, 999))
def test_cut_matches_ward_linkage_of_the_cells(n_leaves, n_populations, seed):
    tree, centers, sizes = create_tree(n_leaves, seed)
    linkage = hierarchy.linkage(centers.repeat(sizes, 0), "ward")
    expected = hierarchy.cut_tree(linkage, min(n_populations, n_leaves)).ravel()
    actual = tree.get_leaf_populations(n_populations).repeat(sizes)
    assert adjusted_rand_score(expected, actual) == 1


@given(st.integers(1, 30), st.integers(0, 999))
def test_find_highest_nodes_returns_the_largest_marked_ancestor(n_leaves, seed):
    tree = create_tree(n_leaves, seed)[0]
    is_marked = np.random.default_rng(seed).random((2 * n_leaves - 1, 5)) < 0.2
    actual = tree.find_highest_nodes(is_marked)
    for leaf, gene in np.ndindex(actual.shape):
        ancestors = np.flatnonzero((tree.membership[:, leaf] > 0) & is_marked[:, gene])
        assert actual[leaf, gene] == max(
            ancestors, key=lambda k: tree.membership[k].sum(), default=-1
        )
