import anndata
import numpy as np
import pandas as pd
import pytest

import scmend
from scmend.tl import audit


@pytest.fixture
def result(adata):
    adata.obs["donor"] = adata.obs["cohort"]
    adata.obs.loc[adata.obs_names[:5], "kind"] = np.nan
    scmend.pp.impute(adata)
    return adata


def test_audit_means_match_pandas(result):
    table = audit(result, "kind").dropna().set_index(["label", "sample", "gene"])
    for column, layer in {"observed_mean": None, "imputed_mean": "imputed"}.items():
        expected = result.to_df(layer).groupby([result.obs["kind"], result.obs["donor"]]).mean()
        np.testing.assert_allclose(table[column], expected.stack()[table.index], rtol=1e-4)
    assert len(table) == 3 * 2 * 300
    assert audit(result, "kind", genes="gene0")["n_cells"].sum() == result.n_obs
    pooled = audit(result, sample_key=None, genes="gene0")
    assert pooled.iloc[:, :4].to_numpy().tolist() == [["all", "all", 400, "gene0"]]


def test_audit_names_a_lost_effect_but_no_single_outlier(result):
    counts = np.random.default_rng(0).poisson(result.layers["imputed"])
    first, second = np.argsort(-counts.sum(0))[[20, 21]]
    counts[(result.obs["kind"] == "1") & (result.obs["donor"] == "b"), first] //= 4
    counts[10, second] += 300
    result.X = counts
    table = audit(result, "kind")
    (row,) = table[table["differs"]].itertuples()
    assert (row.Index, row.label, row.sample, row.gene) == (0, "1", "b", f"gene{first}")
    assert row.log2_ratio > 1.5


def test_audit_p_values_are_calibrated_for_overdispersed_counts(result):
    rng = np.random.default_rng(0)
    result.X = rng.poisson(result.layers["imputed"] * rng.gamma(2, 0.5, result.shape))
    assert 0.03 < (audit(result, "kind").dropna()["pvals"] < 0.05).mean() < 0.07


@pytest.mark.parametrize("options", [{"scale": "log1p"}, {"lazy": True}, {"mask_var": ["gene7"]}])
def test_audit_is_the_same_for_every_output_form(result, options):
    expected = audit(result, "kind", genes="gene7")
    scmend.pp.impute(result, **options)
    actual = audit(result, "kind", genes=None if "mask_var" in options else "gene7")
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)


def test_audit_reads_a_backed_file(result, tmp_path):
    result.write_h5ad(tmp_path / "in.h5ad")
    backed = anndata.read_h5ad(tmp_path / "in.h5ad", backed="r")
    pd.testing.assert_frame_equal(audit(backed, "kind"), audit(result, "kind"))
    assert backed.uns["imputed"]["version"] == scmend.__version__


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"key": "other"}, KeyError, "no imputation 'other'"),
        ({"label_key": "kinds"}, KeyError, "label_key column"),
        ({"sample_key": "donors"}, KeyError, "sample_key column"),
        ({"genes": np.zeros(300, bool)}, ValueError, "genes selects no gene"),
    ],
)
def test_audit_rejects_invalid_arguments(result, options, error_type, message):
    with pytest.raises(error_type, match=message):
        audit(result, **options)
