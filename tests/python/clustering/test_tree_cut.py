import numpy as np
import pytest

from scmend._clustering.tree_cut import cut_tree
from scmend._clustering.ward import compute_ward_linkage


@pytest.mark.parametrize(
    ("deep_split", "n_unassigned", "sizes"),
    [
        (0, 0, [50, 50, 43, 30, 27]),
        (1, 0, [30, 30, 27, 26, 24, 23, 20, 20]),
        (2, 0, [30, 27, 26, 24, 23, 20, 20, 20, 10]),
        (3, 6, [30, 24, 23, 20, 20, 20, 15, 11, 11, 10, 10]),
        (4, 6, [30, 24, 23, 20, 20, 15, 11, 11, 10, 10, 10, 10]),
    ],
)
def test_cluster_sizes_match_r(context, deep_split, n_unassigned, sizes):
    i = np.arange(1.0, 201)
    points = np.column_stack([3 * (i % 4) + np.sin(i**2), 2 * (i % 3) + np.cos(i**3)])
    codes = cut_tree(compute_ward_linkage(points, context), points, 10, deep_split)
    assert np.bincount(codes + 1).tolist() == [n_unassigned, *sizes]
