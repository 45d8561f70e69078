"""A call replaces only what scmend wrote under its key, with all the fields of that result."""

from pathlib import Path

import anndata
import numpy as np
import pytest
from scipy import sparse

from scmend import pp, tl

ATTRIBUTES = "layers", "obs", "obsm", "var", "varm", "uns"
LAYER_WRITERS = {
    "impute": lambda x, key: pp.impute(x, key_added=key, lazy=True),
    "rspr": lambda x, key: pp.rspr(x, key_added=key, n_repeats=1),
    "split_counts": lambda x, key: pp.split_counts(x, keys_added=(key, "second")),
    "mask_counts": lambda x, key: pp.mask_counts(x, keys_added=("second", key)),
    "fill_missing": lambda x, key: pp.fill_missing(x, layer="missing", key_added=key),
}
WRITERS = LAYER_WRITERS | {
    "cluster_fit": lambda x, key: tl.cluster_fit(x, "X_points", key_added=key),
    "consensus_clusters": lambda x, key: tl.consensus_clusters(x, "kind", key_added=key),
    "project_reference": lambda x, key: tl.project_reference(
        x, x, reference_key="kind", key_added=key
    ),
    "spread_labels": lambda x, key: tl.spread_labels(x, "few", key_added=key),
}


def list_fields(adata):
    return {(attribute, name) for attribute in ATTRIBUTES for name in getattr(adata, attribute)}


@pytest.fixture
def small(adata):
    adata = adata[:60, :90].copy()
    adata.layers["missing"] = np.where(np.eye(60, 90), np.nan, adata.X.toarray())
    adata.obsm["X_points"] = np.random.default_rng(0).random((60, 2))
    adata.obsp["connectivities"] = sparse.csr_matrix(1 - np.eye(60))
    adata.obs["few"] = adata.obs["kind"].iloc[::5].astype("category")
    return adata


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_every_written_field_is_protected_and_is_replaced_as_a_whole(small, name, tmp_path):
    result = small.copy()
    WRITERS[name](result, "key")
    written = {field for field in list_fields(result) - list_fields(small) if "key" in field[1]}
    assert len(written) >= 2
    for attribute, field_name in written - {("var", "key_filled")}:
        foreign = small.copy()
        value = {"scale": 1} if attribute == "uns" else getattr(result, attribute)[field_name]
        getattr(foreign, attribute)[field_name] = value
        before = list_fields(foreign)
        with pytest.raises(ValueError, match=rf"del adata.{attribute}\['{field_name}'\]$"):
            WRITERS[name](foreign, "key")
        assert list_fields(foreign) == before
    result.write_h5ad(tmp_path / "result.h5ad")
    saved = anndata.read_h5ad(tmp_path / "result.h5ad")
    for replacement in ("split_counts", "rspr"):
        WRITERS[replacement](saved, "key")
        assert list_fields(saved) & written <= {("layers", "key"), ("uns", "key")}
    np.testing.assert_array_equal(saved.layers["key"], pp.rspr(small.X, n_repeats=1))


@pytest.mark.parametrize("merge", [None, "same", "first"])
@pytest.mark.parametrize("uns_merge", [None, "same", "first"])
@pytest.mark.slow
def test_a_concatenated_object_is_imputed_or_the_error_says_what_to_delete(small, merge, uns_merge):
    parts = [pp.impute(small[start::2].copy(), copy=True) for start in (0, 1)]
    adata = anndata.concat(parts, merge=merge, uns_merge=uns_merge)
    if merge is None and uns_merge is None:
        # Version 0.1.0 stored no identifier.
        del adata.obs["imputed_model_id"]
        with pytest.raises(ValueError, match="first run: del") as error:
            pp.impute(adata)
        exec(str(error.value).split("first run: ")[1], {"adata": adata})
    pp.impute(adata)
    np.testing.assert_array_equal(adata.layers["imputed"], pp.impute(adata.X))


def test_a_stored_compact_form_is_recognized():
    adata = anndata.read_h5ad(Path(__file__).parents[1] / "stored" / "compact-3.h5ad")
    pp.split_counts(adata, keys_added=("imputed", "test"))
    remaining = {field for field in list_fields(adata) if "imputed" in str(field[1])}
    assert remaining == {("layers", "imputed"), ("uns", "imputed")}


def test_a_result_under_another_key_and_an_input_are_kept(small):
    pp.split_counts(small, keys_added=("filled_0", "test"))
    with pytest.raises(ValueError, match=r"del adata.layers\['filled_0'\]"):
        pp.fill_missing(small, layer="missing", n_draws=2)
    with pytest.raises(ValueError, match="would overwrite the counts"):
        pp.impute(small, layer="test", key_added="test")
    with pytest.raises(ValueError, match="may be the input"):
        tl.consensus_clusters(small, "kind", layer="test", key_added="test")
