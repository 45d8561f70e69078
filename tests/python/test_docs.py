"""The examples in the README and the manual run as printed. ``make docs`` runs the tutorial."""

import re
import runpy
import shlex
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import scmend
from benchmarks.datasets import DATA_DIRECTORY
from scmend._cli import main
from support import compute_log_correlation, read_doc_examples, to_dense

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore", "error::FutureWarning")]
#: The Python code of r.md requires R, so tests/rpy2 runs it.
PYTHON_EXAMPLES = {
    page: code for page, code in read_doc_examples("python").items() if page != "r.md"
}
COMMAND_EXAMPLES = {
    page: lines
    for page, code in read_doc_examples("sh").items()
    if (lines := [line for line in code.splitlines() if line.startswith("scmend ")])
}


@pytest.fixture(autouse=True)
def _write_input_files(adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("counts.h5ad")
    Path("survey.csv").write_text("age,site\n31,1\n,2\n45,1\n52,\n38,2\n60,1\n")


def check_imputed_layer(variables):
    adata = variables["adata"]
    values = np.asarray(adata.layers["imputed"])
    counts = to_dense(adata.layers.get("counts", adata.X))
    assert np.mean(values[counts == 0] > 0) > 0.9
    assert compute_log_correlation(values, counts) > 0.6


def check_deepimpute_layer(variables):
    adata = variables["adata"]
    increase = adata.layers["imputed"] - to_dense(adata.X)
    is_target = adata.var_names.isin(variables["targets"])
    assert increase.min() == 0
    assert np.mean(increase[:, is_target] > 0) > 0.2
    assert not increase[:, ~is_target].any()


def check_pooled_mean(variables):
    (pooled,) = variables["pooled"].itertuples()
    assert pooled.lower < variables["age"].mean() / 10 < pooled.upper < pooled.lower + 1
    assert variables["filled"].notna().all(axis=None)


def check_denoised_values(variables):
    # The noise has a standard deviation of 0.5.
    assert np.std(variables["cleaned"] - variables["truth"]) < 0.4


def check_differential_expression(variables):
    # The conditions do not differ, and the clusters do.
    assert np.sum(variables["table"]["pvals_adj"] < 0.05) <= 5
    assert np.sum(variables["markers"]["pvals_adj"] < 0.05) > 50


#: The check of the variables that a page defines, unless it is ``check_imputed_layer``.
RESULT_CHECKS = {
    "deepimpute.md": check_deepimpute_layer,
    "differential-expression.md": check_differential_expression,
    "gaps.md": check_pooled_mean,
    "rspr.md": check_denoised_values,
}


@pytest.mark.parametrize("page", PYTHON_EXAMPLES)
def test_python_examples_give_valid_results(page):
    plt.switch_backend("agg")
    Path("examples.py").write_text(PYTHON_EXAMPLES[page], "utf-8")
    RESULT_CHECKS.get(page, check_imputed_layer)(runpy.run_path("examples.py"))
    plt.close("all")


def check_command_output(command, path):
    if command == "simulate":
        assert anndata.read_h5ad(path).shape == (300, 400)
    elif command == "evaluate":
        assert re.search(r"<table.*thinning.*</html>", path.read_text("utf-8"), re.DOTALL)
    elif command == "compare":
        expected = scmend.tl.compare_groups(anndata.read_h5ad("counts.h5ad"), "group")
        actual = pd.read_csv(path)
        assert list(actual["names"]) == list(expected["names"])
        np.testing.assert_allclose(actual["pvals_adj"], expected["pvals_adj"], rtol=1e-4)
    elif path.suffix == ".h5ad":
        adata = anndata.read_h5ad(path)
        np.testing.assert_array_equal(adata.layers["imputed"], scmend.pp.impute(adata.X))
    elif command == "impute":
        counts = anndata.read_h5ad("counts.h5ad").to_df()
        actual = pd.read_csv(path, index_col=0)
        expected = scmend.pp.impute(counts, scale="log1p")[["gene1", "gene2"]]
        np.testing.assert_allclose(actual, expected, rtol=1e-4)
    else:
        table = pd.read_csv(path)
        assert len(table) == 5 * len(pd.read_csv("survey.csv"))
        assert table.notna().all(axis=None)


@pytest.mark.parametrize("page", COMMAND_EXAMPLES)
def test_command_examples_write_valid_files(page):
    if "simulate" in COMMAND_EXAMPLES[page][0]:
        Path("counts.h5ad").unlink()
    for line in COMMAND_EXAMPLES[page]:
        arguments = shlex.split(line, comments=True)[1:]
        with pytest.raises(SystemExit) as exit_info:
            main(arguments)
        assert not exit_info.value.code
        check_command_output(arguments[0], Path(arguments[arguments.index("-o") + 1]))


@pytest.mark.usefixtures("load")
def test_readme_figure_matches_its_caption():
    script = runpy.run_path(Path(__file__).parents[2] / "examples" / "sorted_t_cells.py")
    t_cells = script["embed_t_cells"](DATA_DIRECTORY / "zheng_sorted.h5ad")
    is_cd4 = t_cells.obs["label"].str.startswith("CD4")
    cd4 = t_cells[:, "CD4"]
    assert np.mean(cd4.to_df("counts")[is_cd4] > 0) == pytest.approx(0.07, abs=0.005)
    assert roc_auc_score(is_cd4, cd4.to_df("imputed")) > 0.95
    titles = {ax.get_title() for ax in script["draw_figure"](t_cells).axes}
    assert titles >= {"Sorted populations", "CD4, observed", "FOXP3, imputed"}
