"""One definition of a gene, for every container."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

import scmend
from scmend._matrix import find_genes

NON_GENES = [
    "CD3|CD3E|AHS0033|pAbO",
    "CD3.CD3E.AHS0033.pAbO",
    "CD4_TotalSeqB",
    "Blank-12",
    "BLANK_0006",
    "NegControlProbe_00042",
    "UnassignedCodeword-0901",
    "NegPrb3",
    "Negative10",
    "SystemControl7",
    "N_unmapped",
    "N-noFeature",
    "__no_feature",
    "too_low_aQual",
    "fov",
    "nCount_RNA",
    "percent.mt",
    "Total",
    "cell_ID",
]
GENES = [
    "GC",
    "SET",
    "ID1",
    "ID2",
    "y",
    "blanks",
    "adt-1",
    "areA",
    "NA",
    "Start1",
    "CHRM1",
    "SUMO1",
    "NEGR1",
    "gene7",
    "ENDOG",
    "ERCC-00002",
    "ENSG00000141510",
    "7157",
    "nub",
    "Ndf",
    "PABPC1",
]


def test_names():
    assert not find_genes(NON_GENES).any()
    assert find_genes(GENES).all()


@pytest.mark.parametrize(
    ("feature_types", "expected"),
    [
        (["Gene Expression", "Genomic Control", "A future assay", None], [1, 0, 0, 1]),
        (["GEX", "ADT", "ATAC"], [1, 0, 0]),
        (["protein_coding", "lncRNA", "Antibody Capture"], [1, 1, 0]),
    ],
)
def test_feature_types(feature_types, expected):
    assert find_genes(None, feature_types).tolist() == expected


@pytest.mark.parametrize("container_type", ["DataFrame", "AnnData"])
def test_non_genes_pass_through_without_effect(adata, imputed, container_type):
    extra = np.random.default_rng(0).poisson(500, (400, 2))
    frame = pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)
    frame[["N_unmapped", "Blank-1"]] = extra.astype(np.float32)
    if container_type == "DataFrame":
        actual = scmend.pp.impute(frame).to_numpy()
    else:
        actual = scmend.pp.impute(anndata.AnnData(frame), copy=True).layers["imputed"]
    np.testing.assert_array_equal(actual[:, 300:], extra)
    np.testing.assert_allclose(actual[:, :300], imputed, rtol=1e-4)


def test_text_columns_of_a_dataframe_are_returned_unchanged(adata, imputed):
    frame = pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)
    frame.insert(5, "kind", "type " + adata.obs["kind"])
    actual = scmend.pp.impute(frame)
    assert list(actual) == list(frame)
    pd.testing.assert_series_equal(actual.pop("kind"), frame["kind"])
    np.testing.assert_array_equal(actual, imputed)


def test_apply_uses_the_gene_mask_of_the_model(adata):
    counts = adata.X[:100, :60]
    names = ["Blank-1", *adata.var_names[1:60]]
    model = scmend.fit(counts, gene_names=names, is_gene=np.ones(60, bool))
    expected = model.apply(counts).block()
    np.testing.assert_array_equal(model.apply(counts, gene_names=names).block(), expected)


def test_annotations_among_genes_or_cells_are_named(adata):
    frame = pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)
    with_coordinate = frame.assign(x_um=np.arange(400, dtype=np.float32) + 9000)
    for data in (with_coordinate, anndata.AnnData(with_coordinate)):
        with pytest.raises(scmend.NotCountsError, match=r"'x_um', which .* Remove it\."):
            scmend.fit(data)
    with pytest.raises(ValueError, match="'Length' is an annotation of the genes"):
        scmend.fit(frame.rename(index={"0": "Length"}))


@pytest.mark.parametrize("umi_count", [256, 4096, 65536])
def test_collision_corrected_counts_are_accepted(adata, umi_count):
    counts = -umi_count * np.log1p(-adata.X[:100].toarray().astype(float) / umi_count)
    assert scmend.pp.impute(counts).sum() == pytest.approx(counts.sum(), rel=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_is_imputed_through_its_rna_modality(adata, imputed):
    proteins = anndata.AnnData(np.ones((400, 2)), var=pd.DataFrame(index=["CD3", "CD4"]))
    mdata = mudata.MuData({"prot": proteins, "rna": adata})
    result = scmend.pp.impute(mdata, copy=True, batch_key=None)
    assert "imputed" not in mdata["rna"].layers
    np.testing.assert_array_equal(result["rna"].layers["imputed"], imputed)
    with pytest.raises(ValueError, match="Exactly one modality"):
        scmend.fit(mudata.MuData({"prot": proteins}))
