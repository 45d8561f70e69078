import os
import shutil

import anndata
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.neighbors import kneighbors_graph

import scmend
from support import simulate_null_means

MARKUP_NAME = "<img src=x onerror=\"document.title='run'\"></table>{{ 1 + 1 }}$_^$ 細胞"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on the PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags).new_page()


@pytest.mark.slow
def test_report_renders_offline_and_escapes_names(adata, page, tmp_path):
    adata.var_names = [MARKUP_NAME, *adata.var_names[1:]]
    adata.obs[MARKUP_NAME] = adata.obs["kind"].replace("0", MARKUP_NAME)
    path = tmp_path / "report.html"
    requests = []
    others = {MARKUP_NAME[:12]: lambda train: train.X}
    table = scmend.report(
        adata, path, others=others, genes=[MARKUP_NAME, "gene2"], label_key=MARKUP_NAME
    )
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(path.as_uri())
    text = page.inner_text("body")
    assert text.startswith("Imputation helps this data.")
    assert f"“{MARKUP_NAME}”" in text
    assert f"{MARKUP_NAME}, gene2" in text
    assert page.locator("thead th").all_inner_texts()[:3] == ["counts", "scmend", *others]
    gains = page.locator("tbody tr").first.locator("td").all_inner_texts()[:3]
    assert gains == [f"{gain:.3f}" for gain in table["held_out_gain"]]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert f"scmend {scmend.__version__} (method='thinning', estimate='posterior'" in text
    assert "rng=0" in text
    assert not adata.layers


@pytest.mark.slow
def test_report_names_the_genes_that_lose_a_difference_between_samples(adata, page, tmp_path):
    counts = adata.X.toarray()
    counts[:, -1] = np.random.default_rng(0).poisson(np.where(adata.obs["cohort"] == "a", 4, 0.1))
    adata.X = counts
    adata.var_names = [*adata.var_names[:-1], MARKUP_NAME]
    adata.obs["donor"] = adata.obs["cohort"].replace("b", MARKUP_NAME)
    path = tmp_path / "report.html"
    scmend.report(adata, path, batch_key=None, estimate="smooth")
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(path.as_uri())
    gene, _, sample, *_ = page.locator(".audit tbody tr:first-child > *").all_inner_texts()
    assert gene == sample == MARKUP_NAME
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.slow
def test_report_rejects_methods_that_distort_effects(adata, tmp_path):
    def diffuse(train):
        """Average over a neighbor graph, as MAGIC does."""
        library_size = np.asarray(train.X.sum(1))
        values = train.X.toarray() / library_size
        graph = kneighbors_graph(np.sqrt(values), 10, include_self=True) / 10
        return graph @ (graph @ values) * library_size

    def share_effects(train):
        """Give each gene one factor per condition, for all cell types."""
        smooth = scmend.pp.impute(train.to_df(), estimate="smooth")
        observed, expected = (
            values.groupby(train.obs["condition_0"]).transform("sum")
            for values in (train.to_df(), smooth)
        )
        return smooth * (observed + 1) / (expected + 1)

    others = {"diffuse": diffuse, "share_effects": share_effects}
    table = scmend.report(adata, tmp_path / "report.html", others=others, label_key="kind")
    verdicts = table.attrs["verdicts"]
    assert verdicts["thinning"] == "Imputation helps this data."
    assert "invents signal" in verdicts["diffuse"]
    assert "Take care" in verdicts["share_effects"]
    assert table["effect_spillover"]["share_effects"] > 0.2


@pytest.mark.slow
def test_report_accepts_the_default_on_pbmc3k(load, tmp_path):
    table = scmend.report(load("pbmc3k"), tmp_path / "report.html", label_key="label")
    assert table.attrs["verdict"] == "Imputation helps this data."
    assert table.loc["thinning"].notna().all()
    assert table["false_markers"]["counts"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("log_mean", "expected"), [(7, "adds little"), (-1, "Use the counts")])
def test_report_recommends_the_counts_for_noise(tmp_path, log_mean, expected):
    adata = anndata.AnnData(
        np.random.default_rng(0).poisson(simulate_null_means(300, 200, log_mean=log_mean))
    )
    assert expected in scmend.report(adata, tmp_path / "report.html").attrs["verdict"]


@pytest.mark.slow
def test_report_detects_dropout(tmp_path):
    path = tmp_path / "report.html"
    table = scmend.report(scmend.simulate(300, 400, depth=8000, dropout=True), path)
    assert "helps" in table.attrs["verdict"]
    assert "The counts have dropout" in path.read_text("utf-8")


@pytest.mark.slow
def test_report_warns_of_false_signal(adata, tmp_path):
    options = {"method": "deepimpute", "policy": "smooth", "max_epochs": 3}
    table = scmend.report(adata, tmp_path / "report.html", **options)
    assert "invents signal" in table.attrs["verdict"]


def test_report_failure_preserves_the_existing_file(adata, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        scmend.report(adata, path, others={"broken": lambda _: 1 / 0})
    with pytest.raises(ValueError, match=r"must end in \.html"):
        scmend.report(adata, tmp_path / "counts.h5ad")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("report.html", "old")
    ]
