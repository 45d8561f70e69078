"""Saved models, and their use on new cells."""

import io
import json
import pickle
from pathlib import Path

import anndata
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import scmend
from benchmarks import scores
from scmend._models import validate_options
from support import simulate_null_means, to_dense


@pytest.fixture(scope="module")
def model(_session_adata):
    return scmend.fit(_session_adata, batch_key="cohort")


def impute_with_model(adata, model, **options):
    return scmend.pp.impute(adata, model=model, copy=True, **options).layers["imputed"]


@pytest.mark.parametrize("estimate", ["posterior", "smooth", "draw"])
def test_loaded_model_is_bit_identical(adata, model, tmp_path, estimate):
    model.save(tmp_path / "model")
    options = {"estimate": estimate, "batch_key": "cohort"}
    expected = impute_with_model(adata, model, **options)
    np.testing.assert_array_equal(
        impute_with_model(adata, scmend.load(tmp_path / "model"), **options), expected
    )
    np.testing.assert_array_equal(impute_with_model(adata, tmp_path / "model", **options), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_unstructured_unnamed_model_round_trips(tmp_path):
    counts = np.random.default_rng(0).poisson(simulate_null_means(60, 20))
    (model := scmend.fit(counts)).save(tmp_path / "model")
    actual = scmend.pp.impute(counts, model=tmp_path / "model")
    np.testing.assert_array_equal(actual, model.apply(counts).block())
    with pytest.raises(ValueError, match="fitted without gene names"):
        model.apply(counts[:, 1:])


def test_loaded_model_is_independent_of_eigenvector_signs(adata, model, tmp_path, monkeypatch):
    expected = impute_with_model(adata, model)
    eigh = np.linalg.eigh
    model.save(tmp_path / "model")
    monkeypatch.setattr(np.linalg, "eigh", lambda x: (eigh(x)[0], -eigh(x)[1]))
    np.testing.assert_array_equal(impute_with_model(adata, tmp_path / "model"), expected)


def test_genes_are_matched_by_name(adata, model, capsys):
    expected = impute_with_model(adata, model)
    order = np.random.default_rng(0).permutation(300)
    new = anndata.AnnData(sparse.csr_matrix(np.full((400, 2), 50, "f")), obs=adata.obs)
    new.var_names = ["new1", "new2"]
    other = anndata.concat([new, adata[:, order]], axis=1)
    scmend.pp.impute(other, model=model)
    np.testing.assert_allclose(other.layers["imputed"][:, 2:], expected[:, order], rtol=1e-3)
    assert (other.layers["imputed"][:, :2] == 50).all()
    assert list(other.var["imputed_filled"][:3]) == [False, False, True]
    assert "2 genes are not in the model" in capsys.readouterr().err
    np.testing.assert_allclose(
        model.apply(adata.to_df().iloc[:, order]).block(), expected[:, order], 1e-3
    )


def test_missing_genes_are_logged_and_not_treated_as_zeros(load, capsys):
    split = scores.split_molecules(load("pbmc3k"))
    model = scmend.fit(split.train[:2000], gene_names=split.genes)
    counts = split.train[2000:]
    is_selected = (np.random.default_rng(0).random(len(split.genes)) < 0.7) & (counts.getnnz(0) > 0)
    subset_split = scores.CountSplit(
        counts[:, is_selected], split.test[2000:][:, is_selected], split.genes[is_selected]
    )
    actual = model.apply(subset_split.train, gene_names=subset_split.genes).block()
    assert f"lack {np.sum(~is_selected):,} of the model's genes" in capsys.readouterr().err
    np.testing.assert_allclose(
        scores.sum_axis(actual, 1), scores.sum_axis(subset_split.train, 1), rtol=1e-6
    )
    all_genes = model.apply(counts).block(None, is_selected)
    zeroed = model.apply(counts.multiply(is_selected)).block(None, is_selected)
    assert scores.compute_held_out_gain(actual, subset_split) > 0.95 * scores.compute_held_out_gain(
        all_genes, subset_split
    )
    assert scores.compute_log_mse(actual, all_genes) < scores.compute_log_mse(zeroed, all_genes) / 2


def test_compact_form_supports_gene_subset_of_model(adata, model):
    subset = adata[:, 20:].copy()
    expected = impute_with_model(subset, model)
    scmend.pp.impute(subset, model=model, lazy=True)
    np.testing.assert_array_equal(scmend.get.lazy_layer(subset), expected)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_apply_rejects_unmatched_and_duplicate_genes(adata, model):
    with pytest.raises(ValueError, match="Gene coverage is"):
        impute_with_model(adata[:, 80:], model)
    adata.var_names = ["gene1", *adata.var_names[1:]]
    with pytest.raises(ValueError, match="repeated: 'gene1'"):
        impute_with_model(adata, model)
    adata.var_names = [f"ENSG{j}" for j in range(300)]
    with pytest.raises(ValueError, match=r"model has 'gene0'.*counts have 'ENSG0'"):
        impute_with_model(adata, model)


def test_failed_save_preserves_existing_file(model, tmp_path, monkeypatch):
    (tmp_path / "model").write_text("earlier")

    def write_partially(path, _):
        path.write_text("half")
        raise OSError

    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(OSError):  # noqa: PT011
        model.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def write_modified_model(model, path, header=(), **changes):
    arrays = dict(np.load(io.BytesIO(model.to_bytes())))
    text = json.dumps(json.loads(arrays["header"].tobytes()) | dict(header))
    arrays["header"] = np.frombuffer(text.encode(), np.uint8)
    for name, change in changes.items():
        arrays[name] = change(arrays[name])
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return path


def test_load_rejects_newer_format_version(model, tmp_path):
    with pytest.raises(ValueError, match=r"format version 5.*Upgrade"):
        scmend.load(write_modified_model(model, tmp_path / "model", {"version": 5}))


@pytest.mark.parametrize("version", [1, 2])
def test_load_old_format_error_names_upgrade_step(model, tmp_path, version):
    with pytest.raises(ValueError, match=rf"version {version}.*commit 8f84b56, load and save"):
        scmend.load(write_modified_model(model, tmp_path / "model", {"version": version}))


@pytest.mark.slow
def test_load_validates_every_array(model, tmp_path):
    with np.load(io.BytesIO(model.to_bytes())) as arrays:
        nonempty = {name: array for name, array in arrays.items() if array.size and array.ndim}
    for name in nonempty.keys() - {"header"}:
        changes = [lambda x: x[1:], lambda x: x[..., 1:], lambda x: x.astype(np.float16)]
        if nonempty[name].dtype.kind != "b":
            changes.append(lambda x: np.full_like(x, np.nan if x.dtype.kind == "f" else 300))
        for change in changes:
            with pytest.raises(ValueError, match="not a valid scmend model"):
                scmend.load(write_modified_model(model, tmp_path / "model", **{name: change}))


def test_load_rejects_pickles_and_other_formats(model, tmp_path):
    path = write_modified_model(model, tmp_path / "model", is_gene=lambda x: x.astype(object))
    for content in (path.read_bytes(), pickle.dumps(model), b"", b"gene,cell\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a valid scmend model"):
            scmend.load(path)


@settings(max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_load_detects_corruption_that_changes_the_model(model, tmp_path, relative_offset, xor_mask):
    saved = model.to_bytes()
    corrupt = bytearray(saved)
    offset = int(relative_offset * len(saved))
    corrupt[offset] ^= xor_mask
    (tmp_path / "model").write_bytes(corrupt if xor_mask else saved[:offset])
    try:
        actual = scmend.load(tmp_path / "model").to_bytes()
    except ValueError as error:
        actual = saved if "not a valid scmend model" in str(error) else error
    assert actual == saved


def test_apply_preserves_library_sizes_of_new_cells(adata, model):
    new = adata[:50].copy()
    new.X = new.X * 3
    new.obs["cohort"] = "unseen"
    actual = impute_with_model(new, model, batch_key="cohort")
    np.testing.assert_allclose(actual.sum(1), to_dense(new.X).sum(1), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("name", ["gene5", "gene299"])
def test_antibody_with_gene_name_is_not_imputed(adata, model, name):
    adata.var_names = [*adata.var_names[:-1], name]
    adata.var["feature_types"] = ["Gene Expression"] * 299 + ["Antibody Capture"]
    actual = impute_with_model(adata, model)
    np.testing.assert_array_equal(actual[:, -1], to_dense(adata.X)[:, -1])
    np.testing.assert_allclose(actual[:, :-1], impute_with_model(adata[:, :-1], model), rtol=1e-5)


def test_column_numbers_are_not_gene_names(adata):
    with pytest.raises(ValueError, match="without gene names"):
        impute_with_model(anndata.AnnData(adata.X[:, 10:]), scmend.fit(anndata.AnnData(adata.X)))


FIT_OPTIONS = {
    "thinning": {},
    "deepimpute": {"method": "deepimpute", "max_epochs": 2, "sub_outputdim": 64},
}


@pytest.fixture(scope="module", params=FIT_OPTIONS)
def unnamed_model(request, _session_adata):
    return scmend.fit(anndata.AnnData(_session_adata.X), **FIT_OPTIONS[request.param])


@pytest.mark.parametrize("gene_count", [300, 290])
def test_apply_matches_default_names_after_shuffle(adata, unnamed_model, gene_count):
    adata.var_names = np.arange(300).astype(str)
    order = np.random.default_rng(0).permutation(gene_count)
    expected = impute_with_model(adata[:, :gene_count][:, ::-1], unnamed_model)[:, ::-1]
    actual = impute_with_model(adata[:, order], unnamed_model)
    np.testing.assert_allclose(actual, expected[:, order], rtol=1e-2)
    if gene_count == 300:
        np.testing.assert_allclose(actual, unnamed_model.apply(adata.X).block()[:, order], 1e-2)


def test_apply_with_shuffled_default_names_in_model(adata):
    adata.var_names = np.arange(300).astype(str)
    order = np.random.default_rng(0).permutation(300)
    shuffled = adata[:, order].copy()
    model = scmend.fit(shuffled)
    expected = impute_with_model(shuffled, model)
    np.testing.assert_allclose(impute_with_model(adata, model)[:, order], expected, rtol=1e-3)
    np.testing.assert_array_equal(model.apply(shuffled.X).block(), expected)


@pytest.mark.parametrize("seed", range(5))
def test_apply_rejects_shuffled_genes_without_names(adata, unnamed_model, seed):
    shuffled = adata[:, np.random.default_rng(seed).permutation(300)].copy()
    with pytest.raises(ValueError, match=r"abundances.*fitted without gene names"):
        impute_with_model(shuffled, unnamed_model)
    assert unnamed_model.apply(shuffled.X, check_counts=False).block().shape == adata.shape


def test_named_model_rejects_shuffled_matrix(adata, model):
    with pytest.raises(ValueError, match=r"abundances.*counts have no gene names"):
        model.apply(adata.X[:, ::-1])


def test_apply_accepts_cell_subsets_without_names(adata, unnamed_model):
    expected = unnamed_model.apply(adata.X).block()
    for rows in [*adata.obs.groupby("kind").indices.values(), [0], [1]]:
        actual = unnamed_model.apply(adata.X[rows]).block()
        np.testing.assert_allclose(actual, expected[rows], rtol=1e-2)


def test_method_must_match_model(unnamed_model):
    assert validate_options(model=unnamed_model).model_class is type(unnamed_model)
    (other_method,) = FIT_OPTIONS.keys() - {unnamed_model.method}
    with pytest.raises(ValueError, match=f"the model is '{unnamed_model.method}'"):
        validate_options(method=other_method, model=unnamed_model)


def test_groups_match_in_any_batch_key_order(adata):
    model = scmend.fit(adata, batch_key=["cohort", "kind"])
    actual = (
        impute_with_model(adata, model, batch_key=keys)
        for keys in (["cohort", "kind"], ["kind", "cohort"])
    )
    np.testing.assert_array_equal(*actual)


def test_rng_seeds_draws_from_fitted_model(adata, model):
    first, repeated, other = (
        impute_with_model(adata, model, estimate="draw", rng=seed) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert np.mean(first != other) > 0.99
