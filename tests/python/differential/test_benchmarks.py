"""Quick versions of benchmarks/differential_expression.py."""

from functools import partial

import pytest

from benchmarks import differential_expression as benchmark

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def controls(load):
    adata = load("kang_ifnb")
    is_selected = adata.obs["cell_type"].isin(["B", "CD16+ Monocytes", "DC", "NK cells"])
    return adata[is_selected & (adata.obs["condition"] == "control")].copy()


@pytest.mark.parametrize("units", ["cells", "donors"])
@pytest.mark.parametrize("options", [{}, {"depth": 0.5}, {"is_planted": True}], ids=str)
def test_false_discovery_rate_is_controlled(controls, units, options):
    create = partial(benchmark.create_experiment, controls, units=units, **options)
    rate, error, n_true = benchmark.measure_error_rate(create, 3)
    assert rate <= benchmark.FDR + 2 * error
    assert n_true > 20 or "is_planted" not in options


def test_weights_find_more_genes_and_shrinkage_reduces_error(load):
    table = benchmark.measure_cell_power(load("kang_ifnb"), 0)
    assert table["gain"].median() >= 1.4
    assert table["error_ratio"].median() <= 0.7
    assert table["weighted_wrong"].sum() / table["weighted"].sum() < 0.015
