"""Parts that were imputed separately are detected, and parts that share a model work."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scmend
from scmend import get, pl, pp, tl

GENES = ["gene3", "gene200"]
LATENT = "X_imputed_latent"
KEEP_RECORD = {"merge": "first", "uns_merge": "first"}


def spread_labels_on_latent_graph(adata):
    adata.obs["partial"] = adata.obs["kind"].iloc[::3]
    adata.obsp["connectivities"] = sparse.eye(adata.n_obs, k=1, format="csr")
    adata.uns["neighbors"] = {"connectivities_key": "connectivities", "params": {"use_rep": LATENT}}
    tl.spread_labels(adata, "partial")


READERS = [
    spread_labels_on_latent_graph,
    lambda adata: tl.cluster_fit(adata, LATENT),
    lambda adata: tl.audit(adata, "kind"),
    lambda adata: tl.consensus_clusters(adata, "kind", imputed="imputed"),
    lambda adata: tl.project_reference(adata, adata, reference_key="kind", imputed="imputed"),
    get.lazy_layer,
    lambda adata: get.posterior_sd(adata, GENES),
    lambda adata: get.posterior_interval(adata, GENES),
    lambda adata: get.expression_probability(adata, GENES, 1),
    lambda adata: pl.compare(adata, GENES, basis=LATENT, return_fig=True),
    lambda adata: pl.compare(adata, GENES, groupby="kind", return_fig=True),
    lambda adata: pl.fit(adata, return_fig=True),
]


def impute_parts(adata, **options):
    return [pp.impute(part, copy=True, **options) for part in (adata[:150], adata[150:])]


@pytest.mark.parametrize("options", [{}, KEEP_RECORD, {"join": "outer", **KEEP_RECORD}])
def test_every_reader_detects_separate_models(adata, options, tmp_path):
    parts = impute_parts(adata)
    anndata.concat(parts, **options).write_h5ad(tmp_path / "combined.h5ad")
    combined = anndata.read_h5ad(tmp_path / "combined.h5ad")
    message = r"imputed separately, by 2 models.*scmend\.pp\.impute.*scmend\.fit"
    for read in READERS:
        with pytest.raises(ValueError, match=message):
            read(combined)
    with pytest.raises(ValueError, match=message):
        scmend.write(tmp_path / "compact.h5ad", combined, compact=True)
    spread_labels_on_latent_graph(combined[150:].copy())


@pytest.mark.parametrize("options", [{}, KEEP_RECORD])
def test_the_concatenated_object_can_be_imputed(adata, imputed, options):
    combined = anndata.concat(impute_parts(adata), **options)
    pp.impute(combined)
    np.testing.assert_array_equal(combined.layers["imputed"], imputed)
    assert get.posterior_sd(combined, GENES).shape == (400, 2)


def test_a_part_without_imputation_is_detected(adata):
    combined = anndata.concat([pp.impute(adata[:150], copy=True), adata[150:]], join="outer")
    with pytest.raises(ValueError, match="Only some of the cells"):
        tl.cluster_fit(combined, LATENT)


@pytest.mark.slow
def test_a_method_without_compact_form_is_detected(adata):
    combined = anndata.concat(impute_parts(adata, method="deepimpute", max_epochs=1))
    with pytest.raises(ValueError, match="imputed separately"):
        tl.cluster_fit(combined, LATENT)


@pytest.mark.parametrize("to_counts", [sparse.csr_matrix, sparse.csc_matrix])
def test_parts_that_share_a_model_keep_their_posterior(adata, to_counts):
    model = scmend.fit(adata, batch_key="cohort")
    parts = impute_parts(adata, model=model, batch_key="cohort", scale="log1p", target_sum=100)
    expected = pd.concat([get.posterior_sd(part, GENES) for part in parts])
    combined = anndata.concat(parts, **KEEP_RECORD)
    combined.X = to_counts(combined.X)
    for cells, genes in (np.s_[:, :], np.s_[::-3, ::-1], np.s_[150:, :], np.s_[150:, :250]):
        pd.testing.assert_frame_equal(
            get.posterior_sd(combined[cells, genes], GENES), expected[cells]
        )
    np.testing.assert_array_equal(get.lazy_layer(combined), combined.layers["imputed"])

    combined.X = combined.X * 2
    with pytest.raises(scmend.ChangedCountsError):
        get.posterior_sd(combined, GENES)


def test_the_latent_space_does_not_depend_on_genes_seed_or_saving(adata, tmp_path):
    scmend.fit(adata[:150]).save(tmp_path / "model.npz")
    reference = pp.impute(adata[:150], copy=True)
    query = pp.impute(adata[150:, :9:-1], model=tmp_path / "model.npz", rng=5, copy=True)
    spread_labels_on_latent_graph(anndata.concat([reference, query]))


def test_parts_on_different_scales_keep_only_the_latent_space(adata):
    parts = impute_parts(adata, model=scmend.fit(adata), scale="log1p")
    combined = anndata.concat(parts, **KEEP_RECORD)
    spread_labels_on_latent_graph(combined)
    with pytest.raises(ValueError, match=r"different settings.*target_sum"):
        get.posterior_sd(combined, GENES)


def test_a_lost_record_names_the_options_of_concat(adata):
    pp.impute(adata)
    with pytest.raises(KeyError, match="merge='first', uns_merge='first'"):
        get.posterior_sd(anndata.concat([adata[:150], adata[150:]]), GENES)
