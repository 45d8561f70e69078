"""``pp.impute`` as a scanpy function: its options, output fields and error handling."""

import logging
import subprocess
import sys
import tomllib
import tracemalloc
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scmend
from scmend._utils import logging as logging_module
from scmend._utils import memory
from support import fit_and_apply, to_dense


def test_output_fields_round_trip_through_h5ad(adata, tmp_path):
    counts = adata.X.copy()
    assert scmend.pp.impute(adata, key_added="mended", batch_key="cohort", scale="log1p") is None
    assert (counts != adata.X).nnz == 0
    adata.write_h5ad(tmp_path / "out.h5ad")
    saved = anndata.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_array_equal(saved.layers["mended"], adata.layers["mended"])
    assert saved.uns["mended"]["params"]["target_sum"] == np.median(to_dense(counts).sum(1))
    assert list(saved.uns["mended"]["params"]["batch_key"]) == ["cohort"]
    assert saved.var["mended_filled"].all()
    assert saved.var["mended_own_weight"].between(0, 1).all()
    assert saved.var["mended_structured"][:90].mean() > 0.85
    latent = saved.obsm["X_mended_latent"]
    cell_type = saved.obs["kind"].to_numpy()
    distances = np.linalg.norm(latent[:, None] - latent, axis=2) + np.diag(np.full(400, np.inf))
    assert (cell_type[distances.argmin(1)] == cell_type).all()


def test_copy_does_not_modify_input(adata):
    before = repr(adata)
    assert "imputed" in scmend.pp.impute(adata, copy=True).layers
    assert repr(adata) == before


def test_view_is_copied_and_parent_is_unchanged(adata):
    view = adata[::2, 20:]
    before = repr(adata)
    expected = scmend.pp.impute(view.copy().X)
    with pytest.warns(anndata.ImplicitModificationWarning):
        scmend.pp.impute(view)
    np.testing.assert_array_equal(view.layers["imputed"], expected)
    assert repr(adata) == before


@pytest.mark.parametrize("target_sum", [None, 1e4])
def test_log_scale_is_log1p_of_the_normalized_counts_scale(adata, target_sum):
    values = scmend.pp.impute(adata.X)
    library_size = to_dense(adata.X).sum(1, keepdims=True)
    expected = np.log1p(values / library_size * (target_sum or np.median(library_size)))
    actual = scmend.pp.impute(adata.X, scale="log1p", target_sum=target_sum)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_block_accepts_size_factors_log_base_and_out(adata):
    result = fit_and_apply(adata.X)
    factors = np.linspace(0.5, 2, 400)
    out = np.empty((400, 300), np.float32)
    assert result.block(scale=scmend.Scale(factors, log_base=2), out=out) is out
    np.testing.assert_allclose(out, np.log2(1 + result.block() / factors[:, None]), rtol=1e-5)
    with pytest.raises(ValueError, match=r"float32 array of shape \(5, 300\)"):
        result.block(slice(5), out=out)
    with pytest.raises(IndexError, match="among the 300 genes"):
        result.block(None, [300])
    with pytest.raises(ValueError, match="The model has 300 genes and the counts 10"):
        result.model.apply(adata.X[:, :10])


def test_apply_warns_about_unseen_groups(adata, capsys):
    frame = adata.to_df()
    model = scmend.fit(frame, groups=adata.obs["cohort"])
    model.apply(frame, groups=["c"] * 400)
    assert "('c',) get the pooled level" in capsys.readouterr().err


def test_draws_average_to_the_posterior(adata):
    result = fit_and_apply(adata.X)
    posterior = result.block()
    draws = result.block(estimate="draw")
    assert np.mean(draws != posterior) > 0.99
    np.testing.assert_allclose(draws.sum(0), posterior.sum(0), rtol=0.1)


@pytest.mark.parametrize("scale", ["counts", "log1p"])
@pytest.mark.parametrize("form", ["array", "column", "names", "shuffled series"])
@pytest.mark.slow
def test_masked_genes_equal_the_full_result_and_others_are_observed(adata, scale, form):
    mask = adata.var["selected"] = np.arange(300) % 37 == 5
    forms = {"array": mask, "column": "selected", "names": list(adata.var_names[mask])}
    scmend.pp.impute(adata, mask_var=forms.get(form, adata.var["selected"][::-1]), scale=scale)
    layer = adata.layers["imputed"]
    counts = to_dense(adata.X)
    assert sparse.issparse(layer)
    np.testing.assert_array_equal(
        to_dense(layer)[:, mask], scmend.pp.impute(counts, scale=scale)[:, mask]
    )
    if scale == "log1p":
        counts = np.log1p(counts / counts.sum(1, keepdims=True) * np.median(counts.sum(1)))
    np.testing.assert_allclose(to_dense(layer)[:, ~mask], counts[:, ~mask], rtol=1e-6)
    np.testing.assert_array_equal(adata.var["imputed_filled"], mask)


def test_mask_var_selects_dataframe_columns(adata):
    frame = adata.to_df()
    actual = scmend.pp.impute(frame, mask_var=["gene3", "gene200"])
    pd.testing.assert_frame_equal(actual, scmend.pp.impute(frame)[["gene3", "gene200"]])


@pytest.mark.parametrize("estimate", ["posterior", "smooth", "draw"])
@pytest.mark.slow
def test_antibodies_and_guides_pass_through_and_keep_library_sizes(adata, estimate):
    extra = np.random.default_rng(0).poisson(3000, (400, 2)).astype("f")
    multimodal = anndata.AnnData(np.hstack([to_dense(adata.X), extra]))
    multimodal.var["feature_types"] = ["Gene Expression"] * 300 + [
        "Antibody Capture",
        "CRISPR Guide Capture",
    ]
    scmend.pp.impute(multimodal, estimate=estimate)
    np.testing.assert_array_equal(multimodal.layers["imputed"][:, 300:], extra)
    expected = scmend.pp.impute(adata.X, estimate=estimate)
    np.testing.assert_allclose(multimodal.layers["imputed"][:, :300], expected, rtol=1e-6)
    assert multimodal.var["imputed_filled"].tolist() == [True] * 300 + [False] * 2


def test_missing_batch_labels_form_one_group(adata):
    adata.obs["named"] = adata.obs["kind"].replace("0", "unknown")
    adata.obs["missing"] = pd.Categorical(adata.obs["kind"].mask(adata.obs["kind"] == "0"))
    for key in ("named", "missing"):
        scmend.pp.impute(adata, batch_key=key, key_added=key)
    np.testing.assert_array_equal(adata.layers["named"], adata.layers["missing"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "magic"}, ValueError, "Valid: 'thinning'"),
        ({"estimate": "mean"}, ValueError, "Valid: 'posterior', 'smooth', 'draw'"),
        ({"scale": "log"}, ValueError, "Valid: 'counts', 'log1p'"),
        ({"bach_key": "cohort"}, TypeError, "Valid: .*'layer'.*Did you mean 'batch_key'"),
        ({"layer": "umis"}, KeyError, "Valid: 'counts'"),
        ({"batch_key": ["cohort", "day"]}, KeyError, "'day'. Valid: 'kind', 'cohort'"),
        ({"batch_key": "barcode"}, ValueError, "400 groups of 400 cells"),
        ({"mask_var": "hvg"}, KeyError, "Valid: none"),
        ({"mask_var": ["gene1", "CD4"]}, KeyError, "Unknown genes: 'CD4'. Valid: 'gene0'"),
        ({"mask_var": ["GENE17"]}, KeyError, "Similar names: 'gene17'"),
        ({"mask_var": [True]}, ValueError, "300 booleans"),
        ({"mask_var": np.zeros(300, bool)}, ValueError, "no gene"),
        ({"key_added": None}, ValueError, "key_added must be a name"),
        ({"key_added": "counts"}, ValueError, "overwrite the counts"),
        ({"key_added": "log1p"}, ValueError, "scanpy's own key"),
        ({"target_sum": 1e4}, ValueError, "only applies to scale='log1p'"),
        ({"scale": "log1p", "target_sum": 0}, ValueError, "positive"),
        ({"n_jobs": 0}, ValueError, "n_jobs must be"),
        ({"rng": "seed"}, TypeError, "rng must be"),
    ],
)
def test_invalid_options_raise_and_leave_adata_unchanged(adata, options, error, message):
    adata.layers["counts"] = adata.X
    adata.obs["barcode"] = adata.obs_names
    before = repr(adata)
    with pytest.raises(error, match=message):
        scmend.pp.impute(adata, **options)
    assert repr(adata) == before


def test_interrupted_write_restores_previous_result(adata):
    class InterruptingDict(dict):
        def __setitem__(self, key, value):
            if value != "earlier":
                raise KeyboardInterrupt

    layer = adata.layers["imputed"] = np.zeros(adata.shape)
    adata.var["imputed_filled"] = False
    adata.uns = InterruptingDict(imputed="earlier")
    before = repr(adata)
    with pytest.raises(KeyboardInterrupt):
        scmend.pp.impute(adata)
    assert repr(adata) == before
    assert adata.layers["imputed"] is layer
    assert not adata.var["imputed_filled"].any()


def test_memory_error_precedes_the_fit(adata, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 1000)
    adata.X.data[0] = np.nan
    with pytest.raises(MemoryError, match=r"400 cells x 300 genes needs .* GB.*lazy=True"):
        scmend.pp.impute(adata)


@pytest.mark.slow
def test_peak_memory_is_close_to_the_output_size(load):
    counts = load("kang_ifnb").X
    scmend.pp.impute(counts[:300])
    tracemalloc.start()
    values = scmend.pp.impute(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= values.nbytes + 2 * (counts.data.nbytes + counts.indices.nbytes) + 300e6


def test_summary_message_names_source_target_and_scale(adata, capsys):
    scmend.pp.impute(adata, scale="log1p", target_sum=1e4)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("scmend: read 400 cells x 300 genes from X")
    assert "to layers['imputed'], as log1p of counts per 10,000." in line
    assert line.endswith("use scmend.tl.compare_groups, which tests the counts.")


@pytest.mark.parametrize("quiet", [False, True])
def test_progress_bar_depends_on_log_level(adata, capsys, monkeypatch, caplog, quiet):
    monkeypatch.setattr(logging_module, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    caplog.set_level(logging.WARNING if quiet else logging.INFO, "scmend")
    scmend.pp.impute(adata)
    stderr = capsys.readouterr().err
    assert stderr == "" if quiet else "scmend: fitting" in stderr


@pytest.mark.parametrize(
    "program",
    [
        "import scmend, sys; assert not {'scanpy', 'torch', 'numba'} & set(sys.modules)",
        "import scmend, scanpy as sc; assert sc.pp.impute is scmend.pp.impute",
        "import scanpy as sc, scmend; assert sc.pp.impute is scmend.pp.impute",
        "from scmend.pp import impute; import scanpy as sc; assert sc.pp.impute is impute",
        "import multiprocessing, numpy, scmend; scmend.pp.impute(numpy.eye(40) + 1); "
        "multiprocessing.set_start_method('spawn')",
        "import scanpy as sc; sc.pp.impute = 1; import scmend; assert sc.pp.impute == 1",
    ],
)
@pytest.mark.slow
def test_import_has_no_side_effects_and_registers_with_scanpy(program):
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.slow
def test_r_requirements_match_pyproject():
    root = Path(__file__).parents[3]
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    for path in (root / "python/scmend/_r_bridge/requirements").iterdir():
        assert set(path.read_text("utf-8").split()) < set(project["dependencies"])
    blocked_modules = "anndata", "dask", "scanpy", "zarr"
    program = f"""import sys; sys.modules.update(dict.fromkeys({blocked_modules}))
import numpy, scmend._r_bridge
counts = numpy.random.default_rng(0).poisson(2, (30, 40))
arguments = dict(counts=counts, source="", options={{}})
call = scmend._r_bridge.Call("fit_model", arguments)
while (event := call.poll_event()).keys() & {{"pending", "message"}}: pass
assert "value" in event"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.slow
def test_method_defaults_to_and_must_match_model(adata):
    model = scmend.fit(adata, method="deepimpute", max_epochs=1, sub_outputdim=16)
    with pytest.raises(ValueError, match="method='thinning'"):
        scmend.pp.impute(adata, model=model, method="thinning")
    scmend.pp.impute(adata, model=model)
    assert adata.uns["imputed"]["params"]["method"] == "deepimpute"
