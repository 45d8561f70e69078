"""R objects from Python. ``tools/test-r`` runs this in each R lane."""

import os

import anndata
import numpy as np
import pandas as pd
import pytest
from rpy2.robjects import r

import scmend
from benchmarks import datasets
from scmend._cli import main

HAS_SEURAT_5 = r("packageVersion('SeuratObject') >= '5.0.0'")[0]
PBMC_SMALL = ["sce_pbmc_small", "seurat_v4_pbmc_small"]
if HAS_SEURAT_5:
    PBMC_SMALL += ["seurat_v5_pbmc_small", "seurat_v5_split_layers"]
# Reads the new assay's values and names with the containers' public accessors.
read_imputed_assay = r("""function(x, layer) as.matrix(
    if (!inherits(x, "Seurat")) SummarizedExperiment::assay(x, "imputed")
    else if (packageVersion("SeuratObject") < "5.0.0")
        SeuratObject::GetAssayData(x[["imputed"]], layer)
    else SeuratObject::LayerData(x[["imputed"]], layer)
)""")


@pytest.fixture
def data_directory():
    if not datasets.DATA_DIRECTORY.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no data in {datasets.DATA_DIRECTORY}"
        )
    return datasets.DATA_DIRECTORY


def assert_imputed_equal(container, adata, layer="counts"):
    actual = read_imputed_assay(container, layer)
    expected = adata.to_df("imputed")
    np.testing.assert_array_equal(np.array(actual).T, expected)
    assert list(actual.rownames) == list(expected.columns)
    assert list(actual.colnames) == list(expected.index)


@pytest.mark.parametrize("name", PBMC_SMALL)
def test_read_rds_returns_the_same_counts_for_every_class(data_directory, name):
    adata = scmend.r.read_rds(data_directory / "formats" / f"{name}.rds")
    expected = r(f"""as.matrix(SingleCellExperiment::counts(
        readRDS("{data_directory}/formats/sce_pbmc_small.rds")))""")
    np.testing.assert_array_equal(adata.X.toarray(), np.array(expected).T)
    assert list(adata.var_names) == list(expected.rownames)
    assert list(adata.obs_names) == list(expected.colnames)


@pytest.mark.parametrize("name", [*PBMC_SMALL, "sce_small"])
def test_impute_r_object_matches_anndata(data_directory, name):
    path = data_directory / "formats" / f"{name}.rds"
    adata = scmend.r.read_rds(path)
    container = r["readRDS"](str(path))
    for options, layer in (
        ({}, "counts"),
        ({"scale": "log1p", "target_sum": 500, "mask_var": adata.var_names[:3]}, "data"),
    ):
        scmend.pp.impute(adata, **options)
        actual = scmend.pp.impute(container, **options)
        assert tuple(actual.rclass) == tuple(container.rclass)
        assert_imputed_equal(actual, adata, layer)
    assert r["identical"](container, r["readRDS"](str(path)))[0]


@pytest.mark.usefixtures("data_directory")
def test_impute_sce_matches_anndata_on_pbmc3k(tmp_path):
    adata = datasets.load("pbmc3k")
    matrix = adata.X.tocoo()
    np.column_stack([matrix.col, matrix.row, matrix.data]).tofile(tmp_path / "entries")
    sce = r(f"""function(genes, cells) {{
        x <- matrix(readBin("{tmp_path}/entries", "double", {3 * matrix.nnz}), 3)
        x <- Matrix::sparseMatrix(x[1, ], x[2, ], x = x[3, ], index1 = FALSE,
            dims = c(length(genes), length(cells)), dimnames = list(unlist(genes), unlist(cells)))
        SingleCellExperiment::SingleCellExperiment(list(counts = x))
    }}""")(list(adata.var_names), list(adata.obs_names))
    scmend.pp.impute(adata)
    assert_imputed_equal(scmend.pp.impute(sce), adata)


@pytest.fixture
def sce_file(tmp_path):
    r(f"""local({{
        set.seed(1)
        cells <- data.frame(donor = c("a", NA), rank = ordered(c("lo", "hi"), c("lo", "hi")),
            age = c(3L, NA), size = c(0.5, NA), is_ok = c(TRUE, NA), n = 1:2)[rep(1:2, 20), ]
        rownames(cells) <- NULL
        sce <- SingleCellExperiment::SingleCellExperiment(
            list(raw = matrix(rpois(1200, 2), 30)), colData = cells,
            reducedDims = list(PCA = cbind(1:40, 0.5)))
        saveRDS(sce, "{tmp_path}/sce.rds")
    }})""")
    return tmp_path / "sce.rds"


def test_read_rds_preserves_dtypes_and_missing_values(sce_file):
    adata = scmend.r.read_rds(sce_file, assay="raw")
    expected = {
        "donor": pd.Categorical(["a", None]),
        "rank": pd.Categorical(["lo", "hi"], ["lo", "hi"], ordered=True),
        "age": pd.array([3, None], "Int32"),
        "size": [0.5, np.nan],
        "is_ok": pd.array([True, None], "boolean"),
        "n": np.array([1, 2], np.int32),
    }
    pd.testing.assert_frame_equal(adata.obs[:2], pd.DataFrame(expected, ["0", "1"]))
    np.testing.assert_array_equal(adata.obsm["X_pca"][:2], [[1, 0.5], [2, 0.5]])


def test_layer_and_batch_key_refer_to_r_fields(sce_file):
    adata = scmend.r.read_rds(sce_file, assay="raw")
    scmend.pp.impute(adata, batch_key="donor")
    actual = scmend.pp.impute(r["readRDS"](str(sce_file)), layer="raw", batch_key="donor")
    np.testing.assert_array_equal(
        np.array(read_imputed_assay(actual, "")).T, adata.layers["imputed"]
    )
    latent = r("SingleCellExperiment::reducedDim")(actual, "imputed_latent")
    np.testing.assert_array_equal(latent, adata.obsm["X_imputed_latent"])


def test_impute_replaces_only_scmend_results(sce_file):
    sce = r["readRDS"](str(sce_file))
    sce = r("function(x) SummarizedExperiment::`assay<-`(x, 'user', value = matrix(1, 30, 40))")(
        sce
    )
    with pytest.raises(ValueError, match=r'assay\(x, "user"\) <- NULL'):
        scmend.pp.impute(sce, layer="raw", key_added="user")
    twice = scmend.pp.impute(scmend.pp.impute(sce, layer="raw"), layer="raw")
    assert list(r("SummarizedExperiment::assayNames")(twice)) == ["raw", "user", "imputed"]


def test_second_imputation_keeps_the_first_reduction():
    first = scmend.pp.impute(r("SeuratObject::pbmc_small"))
    second = scmend.pp.impute(first, key_added="second", scale="log1p", rng=1)
    assert {"latent", "second.latent"} < set(r("SeuratObject::Reductions")(second))
    assert r("function(a, b) identical(a[['latent']], b[['latent']])")(first, second)[0]


def test_invalid_r_input_raises_python_errors(sce_file, tmp_path):
    with pytest.raises(ValueError, match=r'no assay "counts"\. Valid: "raw"'):
        scmend.r.read_rds(sce_file)
    with pytest.raises(ValueError, match="overwrite the input"):
        scmend.pp.impute(r["readRDS"](str(sce_file)), layer="raw", key_added="raw")
    with pytest.raises(ValueError, match="expected a SummarizedExperiment"):
        scmend.pp.impute(r("1:3"))
    with pytest.raises(FileNotFoundError):
        scmend.r.read_rds(tmp_path / "none.rds")
    (tmp_path / "text.rds").write_text("gene,cell\n")
    with pytest.raises(ValueError, match="unknown input format"):
        scmend.r.read_rds(tmp_path / "text.rds")


@pytest.mark.parametrize("name", [*PBMC_SMALL, "sce_small"])
def test_cli_matches_python_for_rds_files(data_directory, name, tmp_path):
    path = data_directory / "formats" / f"{name}.rds"
    with pytest.raises(SystemExit) as exit_info:
        main(["impute", str(path), "-o", str(tmp_path / "out.h5ad")])
    assert not exit_info.value.code
    expected = scmend.pp.impute(scmend.r.read_rds(path), copy=True).to_df("imputed")
    pd.testing.assert_frame_equal(
        anndata.read_h5ad(tmp_path / "out.h5ad").to_df("imputed"), expected
    )


@pytest.mark.parametrize(
    "code",
    [
        "SingleCellExperiment::SingleCellExperiment(list(counts = x, logcounts = logs / log(2)))",
        """SingleCellExperiment::SingleCellExperiment(
            list(counts = x), colData = data.frame(sizeFactor = 3 * factors)
        )""",
        """object <- SeuratObject::CreateSeuratObject(x)
        assay <- SeuratObject::SetAssayData(object[["RNA"]], "data", logs)
        object[["RNA"]] <- assay
        object""",
    ],
    ids=["logcounts", "sizeFactors", "Seurat"],
)
def test_log_scale_uses_the_size_factors_of_the_r_object(code):
    container = r(f"""local({{
        x <- matrix((1:2000 * 7919) %% 7, 40, dimnames = list(paste0("g", 1:40), paste0("c", 1:50)))
        factors <- seq(0.5, 1.5, length.out = 50)
        logs <- Matrix::Matrix(log1p(t(t(x) / factors)), sparse = TRUE)
        x <- Matrix::Matrix(x, sparse = TRUE)
        {code}
    }})""")
    read_logs = r("""function(x) as.vector(
        if (inherits(x, "Seurat")) SeuratObject::GetAssayData(x[["imputed"]])
        else SummarizedExperiment::assay(x, "imputed")
    )""")
    expected_counts = scmend.pp.impute((np.arange(1, 2001) * 7919 % 7).reshape(50, 40))
    expected = np.log1p(expected_counts / np.linspace(0.5, 1.5, 50)[:, None])
    actual = np.array(read_logs(scmend.pp.impute(container, scale="log1p")))
    np.testing.assert_allclose(actual, expected.ravel(), rtol=1e-5)
