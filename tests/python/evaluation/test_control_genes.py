import numpy as np
import pytest
from scipy import sparse

from scmend._evaluation.control_genes import ControlGenes, find_major_lineage
from scmend._evaluation.metrics import compute_effect_size


def test_control_genes_have_the_planted_effects_and_keep_library_sizes():
    rng = np.random.default_rng(0)
    major = np.arange(6000) < 4000
    controls = ControlGenes.from_counts(sparse.csr_matrix(rng.poisson(9, (6000, 50))), major, rng)
    values = controls.counts.toarray()
    treated = controls.is_treated
    effects = values[:, controls.effect_columns]
    assert len(controls.names) == values.shape[1]
    assert compute_effect_size(effects[~major], treated[~major]) == pytest.approx(1.39, abs=0.06)
    assert compute_effect_size(effects[major], treated[major]) == pytest.approx(0, abs=0.04)
    lineage_effect = compute_effect_size(values[:, controls.lineage_columns], major)
    assert lineage_effect == pytest.approx(1.39, abs=0.06)
    totals = values.sum(1)
    for mask in (major, ~major & treated, ~major & ~treated):
        assert totals[mask].mean() == pytest.approx(totals.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("sizes", "positions", "expected"),
    [
        ([200, 100, 200], [0, 9, 1], [0, 2]),
        # The outlying cluster is too small to be a lineage.
        ([300, 200, 10], [0, 1, 50], [0]),
        ([50, 50], [0, 1], [0, 1]),
    ],
)
def test_lineages_consist_of_whole_clusters(sizes, positions, expected):
    clusters = np.repeat(range(len(sizes)), sizes)
    actual = find_major_lineage(np.repeat(positions, sizes).astype(float), clusters)
    np.testing.assert_array_equal(actual, np.isin(clusters, expected))
