import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import stats

import scmend
from scmend import pl


@pytest.fixture(autouse=True)
def _use_headless_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": "log1p", "target_sum": 1e4}, {"lazy": True}, {"mask_var": ["gene7", "gene2"]}],
)
@pytest.mark.slow
def test_compare_uses_one_color_scale(adata, imputed, options):
    scmend.pp.impute(adata, **options)
    counts = adata.X.toarray()
    adata.layers["counts"] = adata.X.copy()
    adata.obsm["X_umap"] = adata.obsm["X_imputed_latent"]
    sc.pp.log1p(adata)
    axes = pl.compare(adata, ["gene7", "gene2"], show=False)
    factor = options.get("target_sum", np.median(counts.sum(1))) / counts.sum(1)
    expected = [values[:, gene] for values in (counts, imputed) for gene in (7, 2)]
    for ax, values in zip(axes, expected, strict=False):
        np.testing.assert_allclose(
            ax.collections[0].get_array(), np.log1p(values * factor), rtol=1e-5
        )
    assert axes[0].collections[0].get_clim() == axes[2].collections[0].get_clim()


def test_compare_by_group_escapes_names_and_plots_means(adata):
    adata.var_names = ["$\\bad{$", *adata.var_names[1:]]
    adata.obs["kind"] = adata.obs["kind"].replace({"0": "$x^$", "1": None})
    adata.obs.loc[adata.obs_names[0], "kind"] = "alone"
    scmend.pp.impute(adata, scale="log1p")
    figure = pl.compare(adata, adata.var_names[0], groupby="kind", return_fig=True)
    figure.savefig(io.BytesIO())
    means = (
        sc.get.obs_df(adata, ["kind", adata.var_names[0]], use="layers.imputed")
        .groupby("kind")
        .mean()
    )
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), means.iloc[:, 0], rtol=1e-5)


def test_fit_plots_zero_fractions_and_saves_the_figure(adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scmend.pp.impute(adata)
    zeros, _ = pl.fit(adata, show=False, save="_a.png")
    counts = adata.X[:, adata.var["imputed_structured"].to_numpy()].toarray()
    expected = np.column_stack([counts.mean(0), (counts == 0).mean(0)])
    np.testing.assert_allclose(zeros.collections[1].get_offsets(), expected, atol=1e-5, rtol=1e-5)
    assert (tmp_path / "figures" / "fit_a.png").read_bytes().startswith(b"\x89PNG")


def test_evaluation_draws_the_scores(adata):
    table = scmend.tl.evaluate(adata)
    (ax,) = pl.evaluation(table, "masked_mse", show=False)
    assert [bar.get_width() for bar in ax.patches] == table["masked_mse"].tolist()
    assert len(pl.evaluation(table, list(table), return_fig=True).axes) == table.shape[1]


def test_invalid_arguments_leave_no_open_figures(adata):
    with pytest.raises(KeyError, match="no imputation 'imputed'"):
        pl.fit(adata)
    with pytest.raises(KeyError, match="Unknown basis 'X_umap'"):
        pl.compare(adata, "gene1")
    scmend.pp.impute(adata, scale="log1p")
    with pytest.raises(ValueError, match="normalized over 300 genes, and adata now has 50"):
        pl.compare(adata[:, :50].copy(), "gene1", groupby="kind")
    with pytest.raises(TypeError, match="the DataFrame that"):
        pl.evaluation(adata)
    assert not plt.get_fignums()


def test_compare_groups_cells_by_several_columns(adata):
    scmend.pp.impute(adata, scale="log1p")
    adata.obs["cohort"] = pd.Categorical(adata.obs["cohort"], ["b", "unused", "a"])
    adata.obs.loc[adata.obs_names[:5], "cohort"] = None
    (axes,) = pl.compare(adata, "gene1", groupby=["kind", "cohort"], return_fig=True).axes
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert labels == [f"{kind}, {cohort}" for kind in "012" for cohort in "ba"]
    names = adata.obs["kind"] + ", " + adata.obs["cohort"].astype(object)
    expected = [adata.layers["imputed"][names == label, 1].mean() for label in labels]
    np.testing.assert_allclose(axes.lines[1].get_ydata(), expected, rtol=1e-5)


def test_violins_match_the_exact_kernel_density_estimate(adata):
    scmend.pp.impute(adata, scale="log1p")
    (axes,) = pl.compare(adata, "gene1", groupby="kind", return_fig=True).axes
    for position, violin in enumerate(axes.collections[1].get_paths()):
        values = adata[adata.obs["kind"] == str(position), "gene1"].layers["imputed"].ravel()
        x, y = violin.vertices.T
        density = stats.gaussian_kde(values)(y)
        np.testing.assert_allclose([y.min(), y.max()], [values.min(), values.max()], rtol=1e-5)
        widths = np.abs(x - position - 0.2)
        np.testing.assert_allclose(widths / widths.max(), density / density.max(), atol=0.02)
    assert position == 2
