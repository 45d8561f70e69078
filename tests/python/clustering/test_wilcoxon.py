import numpy as np
import pytest
from scipy import stats

from scmend._clustering import Labels
from scmend._clustering.wilcoxon import run_pairwise_tests, select_markers
from scmend._matrix import ObservedExpression, as_count_matrix


@pytest.mark.parametrize("distribution", ["counts", "tied", "continuous"])
def test_p_values_and_markers_match_scipy(context, distribution):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat([0, 1, 2, 3, 4, -1], [11, 30, 49, 200, 10, 20]))
    values = rng.poisson(rng.lognormal(0, 1, (6, 60))[codes]).astype(np.float32)
    if distribution == "continuous":
        values += rng.random(values.shape, np.float32)
    if distribution == "counts":
        log_values = np.log1p(values * (1e4 / values.sum(1, keepdims=True, dtype=float)))
    else:
        log_values = values = np.log1p(values)
    observed = ObservedExpression.from_counts(
        as_count_matrix(values), np.ones(60, bool), "auto", context
    )
    assert observed.scale == ("counts" if distribution == "counts" else "log1p")

    tests = run_pairwise_tests(observed, Labels(codes, list("abcde")), context)
    assert tests.pairs.T.tolist() == [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
    markers = select_markers(tests, 5)
    for (group, other), p_values in zip(tests.pairs.T, tests.p_values, strict=True):
        x, y = (log_values[codes == code].astype(np.float32) for code in (group, other))
        effects = np.abs(np.log1p(np.expm1(x).mean(0)) - np.log1p(np.expm1(y).mean(0)))
        detection_rates = np.maximum((x > 0).mean(0), (y > 0).mean(0))
        genes = np.flatnonzero((effects > 0.5) & (detection_rates > 0.2))
        is_tested = ~np.isnan(p_values)
        np.testing.assert_array_equal(tests.gene_indices[is_tested], genes)
        method = "exact" if distribution == "continuous" and other < 3 else "asymptotic"
        samples = (sample[:, genes].astype(float) for sample in (x, y))
        expected = stats.mannwhitneyu(*samples, method=method).pvalue
        rtol = 0.05 if distribution == "counts" else 1e-9
        np.testing.assert_allclose(p_values[is_tested], expected, rtol=rtol)
        significant = genes[stats.false_discovery_control(expected) < 0.1]
        expected_markers = significant[np.argsort(-effects[significant])[:5]]
        actual_markers = markers.query("group == @group and other == @other")["gene"]
        assert actual_markers.tolist() == expected_markers.tolist()
