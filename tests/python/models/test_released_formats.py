"""Models and compact forms of format version 3 give the values that release 0.1.0 computed.

That release wrote the files in ``stored/format-3``, so they must never be regenerated. Each case
has a saved model, a compact form of the fitted cells, and the expected values for those cells and
for 30 new ones. The files beside that directory have the expected values as layers.
"""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import scmend
from support import compute_log_correlation

DIRECTORY = Path(__file__).parents[1] / "stored" / "format-3"
THINNING_ESTIMATES = ("posterior", "smooth", "draw")
ESTIMATES = {
    "groups-rare": THINNING_ESTIMATES,
    "dropout-deep": THINNING_ESTIMATES,
    "dropout-shallow": THINNING_ESTIMATES,
    "unstructured": THINNING_ESTIMATES,
    "deepimpute": ("restore", "max", "smooth"),
}
# A compact form stores the latent representation, so only the output kernels can round differently.
COMPACT_RTOL = 1e-4
# New cells also pass through BLAS, and DeepImpute rounds its hidden layer to float16.
THINNING_RTOL = 1e-3
DEEPIMPUTE_RTOL = 5e-3


@pytest.fixture(params=ESTIMATES)
def case(request):
    return request.param


@pytest.fixture
def expected(case):
    with np.load(DIRECTORY / f"{case}-expected.npz") as arrays:
        return dict(arrays)


@pytest.fixture
def compact(case):
    return anndata.read_h5ad(DIRECTORY / f"{case}.h5ad")


@pytest.fixture
def model(case):
    return scmend.load(DIRECTORY / f"{case}.npz")


@pytest.fixture
def new_counts(compact, expected):
    return pd.DataFrame(expected["new_counts"], columns=compact.var_names)


@pytest.fixture
def model_rtol(case):
    return DEEPIMPUTE_RTOL if case == "deepimpute" else THINNING_RTOL


@pytest.fixture
def assert_model_values(case):
    """Compare a model's values with the release's.

    Version 3 of the default model is migrated, and may assign a cell to a neighboring leaf.
    """

    def assert_values(actual, expected):
        if case == "deepimpute":
            np.testing.assert_allclose(actual, expected, rtol=DEEPIMPUTE_RTOL)
            return
        assert compute_log_correlation(actual, expected) >= 0.999
        assert np.isclose(actual, expected, rtol=0.02, atol=0).mean() > 0.8

    return assert_values


def test_compact_form_gives_released_values(compact, expected):
    actual = scmend.get.imputed(compact, compact.var_names)
    np.testing.assert_allclose(actual, expected["fitted"], rtol=COMPACT_RTOL)
    actual = scmend.get.lazy_layer(compact).compute()
    np.testing.assert_allclose(actual, expected["fitted"], rtol=COMPACT_RTOL)


def test_compact_subset_gives_released_log1p_values(case, compact, expected):
    subset = compact[:30].copy()
    for estimate in ESTIMATES[case]:
        subset.uns["imputed"]["params"].update(estimate=estimate, scale="log1p", target_sum=1e3)
        actual = scmend.get.imputed(subset, subset.var_names)
        np.testing.assert_allclose(actual, expected[f"fitted_log1p_{estimate}"], rtol=COMPACT_RTOL)


def test_model_gives_released_values_for_fitted_cells(
    compact, model, expected, assert_model_values
):
    batch_key = "donor" if "new_groups" in expected else None
    scmend.pp.impute(compact, model=model, batch_key=batch_key, key_added="applied")
    assert_model_values(compact.layers["applied"], expected["fitted"])


def test_model_gives_released_values_for_new_cells(
    case, model, new_counts, expected, assert_model_values, model_rtol
):
    result = model.apply(new_counts, groups=expected.get("new_groups"))
    for estimate in ESTIMATES[case]:
        actual = result.block(estimate=estimate)
        assert_model_values(actual, expected[f"new_{estimate}"])
    latent = expected["new_latent"]
    np.testing.assert_allclose(result.latent, latent, atol=model_rtol * np.abs(latent).max())


def test_model_gives_released_values_for_gene_subset(
    model, new_counts, expected, assert_model_values
):
    subset = new_counts.iloc[:, expected["subset_genes"]]
    actual = model.apply(subset, groups=expected.get("new_groups")).block()
    assert_model_values(actual, expected["new_subset"])


def test_model_gives_released_gene_summary(model, expected):
    summary = model.gene_summary()
    for name in ("structured", "differs_by_group", "own_weight"):
        np.testing.assert_allclose(summary[name], expected[f"gene_summary_{name}"], rtol=1e-6)


def test_loaded_model_can_be_saved_again(
    model, new_counts, expected, assert_model_values, tmp_path
):
    model.save(tmp_path / "model.npz")
    result = scmend.load(tmp_path / "model.npz").apply(
        new_counts, groups=expected.get("new_groups")
    )
    default_estimate = "restore" if "new_restore" in expected else "posterior"
    assert_model_values(result.block(), expected[f"new_{default_estimate}"])


@pytest.mark.parametrize(
    ("compact_name", "key", "layer", "model_name"),
    [
        ("compact-3.h5ad", "imputed", "then", "model-3.npz"),
        ("compact-methods-3.h5ad", "dropout", "dropout_then", "dropout-3.npz"),
        ("compact-methods-3.h5ad", "deepimpute", "deepimpute_then", "deepimpute-3.npz"),
    ],
)
def test_saved_subset_with_any_key_gives_released_values(compact_name, key, layer, model_name):
    adata = anndata.read_h5ad(DIRECTORY.parent / compact_name)
    expected = adata.layers[layer]
    actual = scmend.get.imputed(adata, adata.var_names, key=key)
    np.testing.assert_allclose(actual, expected, rtol=COMPACT_RTOL)
    batch_key = "donor" if key == "imputed" else None
    scmend.pp.impute(adata, model=DIRECTORY.parent / model_name, batch_key=batch_key)
    assert compute_log_correlation(adata.layers["imputed"], expected) >= 0.999
    if key == "deepimpute":
        np.testing.assert_allclose(adata.layers["imputed"], expected, rtol=DEEPIMPUTE_RTOL)
