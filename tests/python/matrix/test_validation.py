"""Validation of the containers and values of count matrices."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scmend
from scmend._matrix import as_count_matrix, validate_counts
from scmend._utils.context import open_context
from support import assert_totals_kept, to_dense


def with_int64_indices(x):
    x = sparse.csr_array(x)
    x.indices = x.indices.astype(np.int64)
    x.indptr = x.indptr.astype(np.int64)
    return x


def with_unsorted_indices(x):
    x = sparse.csr_matrix(x[:, ::-1])
    return sparse.csr_matrix((x.data, x.shape[1] - 1 - x.indices, x.indptr), x.shape)


def with_duplicate_entries(x):
    x = sparse.csr_matrix(x)
    halves = np.column_stack([x.data // 2, x.data - x.data // 2]).ravel()
    return sparse.csr_matrix((halves, np.repeat(x.indices, 2), 2 * x.indptr), x.shape)


def with_explicit_zeros(x):
    stored = sparse.csr_matrix(x + 1)
    stored.data -= 1
    return stored


def make_read_only(x):
    for array in (x.data, x.indices, x.indptr) if sparse.issparse(x) else (x,):
        array.flags.writeable = False
    return x


CONVERTERS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "read-only": make_read_only,
    "csc": sparse.csc_matrix,
    "csc array": sparse.csc_array,
    "coo": sparse.coo_array,
    "int64 indices": with_int64_indices,
    "read-only unsorted": lambda x: make_read_only(with_unsorted_indices(x)),
    "read-only csr": lambda x: make_read_only(sparse.csr_matrix(x)),
    "duplicate entries": with_duplicate_entries,
    "stored zeros": with_explicit_zeros,
    "frame": pd.DataFrame,
    "nullable frame": lambda x: pd.DataFrame(x).astype("Int32"),
    "sparse int64": lambda x: sparse.csr_matrix(x, dtype=np.int64),
    **{t: lambda x, t=t: x.astype(t) for t in ("uint16", "int32", "float16", "float64", ">f4")},
}


@pytest.mark.parametrize("container_name", CONVERTERS)
@pytest.mark.slow
def test_containers_give_identical_results_and_are_not_modified(adata, imputed, container_name):
    matrix = CONVERTERS[container_name](to_dense(adata.X))
    stored = np.array(matrix.data if sparse.issparse(matrix) else matrix)
    np.testing.assert_array_equal(scmend.pp.impute(matrix), imputed)
    np.testing.assert_array_equal(matrix.data if sparse.issparse(matrix) else matrix, stored)


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_duplicate_names_do_not_change_the_result(adata, imputed):
    frame = pd.DataFrame(to_dense(adata.X), index=np.arange(400) // 2, columns=np.arange(300) // 2)
    pd.testing.assert_frame_equal(
        scmend.pp.impute(frame), pd.DataFrame(imputed, frame.index, frame.columns)
    )
    adata.obs_names = ["cell"] * 400
    adata.var_names = ["7"] * 300
    scmend.pp.impute(adata, batch_key=[])
    np.testing.assert_array_equal(adata.layers["imputed"], imputed)


def normalize_total(x, target=1e4):
    return x / x.sum(1, keepdims=True) * target


def sample_uniform(x, low, high):
    return np.random.default_rng(0).uniform(low, high, x.shape)


def downsample_counts(counts):
    sc.pp.downsample_counts(adata := anndata.AnnData(counts), 150)
    return adata.X


COUNT_PERTURBATIONS = {
    "salmon": lambda x: np.where(sample_uniform(x, 0, 1) < 0.3, x * sample_uniform(x, 0.1, 1.9), x),
    "ambient subtracted": lambda x: (x - 0.05 * np.outer(x.sum(1), x.sum(0) / x.sum())).clip(0),
    "ambient fraction by entry": lambda x: x * sample_uniform(x, 0.7, 1),
    "ambient fraction by cell": lambda x: x * sample_uniform(x, 0.7, 1)[:, :1],
    "ambient fraction by gene": lambda x: x * sample_uniform(x, 0.7, 1)[:1],
    "constant fraction": lambda x: x * 0.9,
    "downsampled": downsample_counts,
}


@pytest.mark.parametrize("case", COUNT_PERTURBATIONS)
@pytest.mark.slow
def test_fractional_and_downsampled_counts_are_accepted(adata, case):
    counts = COUNT_PERTURBATIONS[case](to_dense(adata.X))
    assert_totals_kept(scmend.pp.impute(counts), counts)


def set_entry(x, value):
    x[7, 11] = value
    return x


INVALID_TRANSFORMS = {
    "nan": (lambda x: set_entry(x, np.nan), r"missing values \(NaN\).*row 7, column 11"),
    "inf": (lambda x: set_entry(x, np.inf), "infinite values.*row 7, column 11"),
    "huge": (lambda x: set_entry(x, 1e20), "too large"),
    "negative": (lambda x: set_entry(x, -2), "negative values.*contains -2 in row 7"),
    "z-scores": (lambda x: (x - x.mean(0)) / x.std(0), "negative values, as scaled"),
    "scaled, not centered": (lambda x: x / x.std(0), "scaled gene by gene"),
    "per 10,000": (normalize_total, "depth-normalized"),
    "per 10,000, some genes": (lambda x: normalize_total(x)[:, ::3], "depth-normalized"),
    "per million, rounded": (lambda x: normalize_total(x, 1e6).round(), "depth-normalized"),
    "size factors": (lambda x: x * sample_uniform(x, 0.4, 2)[:, :1], "depth-normalized"),
    "tpm": (lambda x: normalize_total(x / sample_uniform(x, 0.5, 5)[:1], 1e6), "depth-normalized"),
    "log": (np.log1p, r"log-transformed.*contains \d\.\d+ in row"),
    "log-normalized": (lambda x: np.log1p(normalize_total(x)), "log-transformed"),
    "log-normalized, some genes": (
        lambda x: np.log1p(normalize_total(x))[:, ::3],
        "log-transformed",
    ),
    "log-normalized, two decimals": (
        lambda x: np.log1p(normalize_total(x)).round(2),
        "log-transformed",
    ),
    "log of fractions": (lambda x: np.log1p(x * sample_uniform(x, 0.7, 1)), "log-transformed"),
    "log_counts and scaled": (
        lambda x: np.log1p(normalize_total(x)) / np.log1p(normalize_total(x)).std(0),
        "scaled",
    ),
    "fpkm": (lambda x: normalize_total(x, 1e6) / sample_uniform(x, 0.5, 5)[:1], "FPKM"),
    "some cells log_counts": (
        lambda x: np.vstack([x[:300], np.log1p(normalize_total(x[300:]))]),
        "log-transformed",
    ),
    "log2": (lambda x: np.log2(1 + normalize_total(x)), "log2-transformed"),
    "root": (np.sqrt, "square-root"),
    "imputed": (scmend.pp.impute, "already imputed"),
}


@pytest.mark.parametrize("case", INVALID_TRANSFORMS)
def test_invalid_values_raise_with_cause_and_remedy(adata, case):
    transform, cause = INVALID_TRANSFORMS[case]
    values = transform(to_dense(adata.X))
    adata = anndata.AnnData(values, layers={"umis": adata.X[:, : values.shape[1]]})
    before = repr(adata), adata.X.copy()
    with pytest.raises(ValueError, match=rf"^X .*{cause}.*seen in layers\['umis'\]"):
        scmend.pp.impute(adata)
    assert repr(adata) == before[0]
    np.testing.assert_array_equal(adata.X, before[1])


@pytest.mark.parametrize("name", ["pbmc3k", "deng_smartseq", "mixology_rnamix"])
@pytest.mark.slow
def test_real_log_normalized_data_raises(load, name):
    adata = load(name)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    for data in (adata, adata[:, ::10]):
        with pytest.raises(scmend.NotCountsError, match=r"log-transformed.*No counts were seen"):
            scmend.pp.impute(data)


def test_check_counts_false_still_rejects_negative_values(adata):
    log_counts = np.log1p(to_dense(adata.X))
    assert_totals_kept(scmend.pp.impute(log_counts, check_counts=False), log_counts)
    with pytest.raises(ValueError, match="negative"):
        scmend.pp.impute(-log_counts, check_counts=False)


def test_counts_layer_is_selected_by_its_values(adata, imputed):
    adata.uns["log1p"] = {"base": None}
    scmend.pp.impute(adata, key_added="from_x")
    adata.raw = adata.copy()
    adata.X = np.log1p(adata.X)
    scmend.pp.impute(adata, key_added="from_raw")
    adata.layers["counts"] = adata.raw.X
    scmend.pp.impute(adata, key_added="from_layer")
    assert adata.uns["from_layer"]["params"]["layer"] == "counts"
    for key in ("from_x", "from_raw", "from_layer"):
        np.testing.assert_array_equal(adata.layers[key], imputed)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[1, 2]], TypeError, "got list"),
        (np.ones(5), ValueError, r"shape \(5,\)"),
        (np.ones((0, 5)), ValueError, "0 cells x 5 genes"),
        (np.zeros((4, 5)), ValueError, "no counts: all 4 cells"),
        (np.ones((4, 5), bool), TypeError, "dtype bool"),
        (pd.DataFrame({"CD3E": ["2"], "CD4": [1]}), TypeError, "Column 'CD3E'"),
    ],
)
def test_invalid_container_error_names_the_cause(data, error, message):
    with pytest.raises(error, match=message):
        scmend.pp.impute(data)


@pytest.mark.parametrize("template", ["{barcode}-1", "donor2_{barcode}", "cell{index}"])
@pytest.mark.parametrize(
    "function",
    [
        scmend.pp.impute,
        scmend.fit,
        scmend.tl.evaluate,
        scmend.pp.split_counts,
        lambda adata: scmend.pp.impute(adata.to_df()),
    ],
)
def test_transposed_input_raises(adata, template, function):
    bases = np.random.default_rng(0).choice(list("ACGT"), (adata.n_obs, 16))
    adata.obs_names = [
        template.format(barcode="".join(row), index=index) for index, row in enumerate(bases)
    ]
    with pytest.raises(ValueError, match=f"cell barcodes, such as '{adata.obs_names[0]}'"):
        function(adata.T)


def test_guide_sequences_among_gene_names_are_accepted(adata, imputed):
    adata.var_names = [f"ACGTACGTACGT_{j}" if j % 2 else f"gene{j}" for j in range(300)]
    np.testing.assert_array_equal(scmend.pp.impute(adata.to_df()), imputed)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_validation_merges_the_largest_values_and_sums_only_genes(n_jobs):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-3, 3, 200), (900, 200))
    is_gene = np.arange(200) % 7 > 0
    with open_context("validating", n_jobs=n_jobs) as context:
        validated = validate_counts(as_count_matrix(counts), is_gene, context, check_counts=False)
    np.testing.assert_array_equal(validated.largest_values, np.sort(counts.T)[:, -4:])
    np.testing.assert_array_equal(validated.library_size, counts[:, is_gene].sum(1))
