"""Progress bars and log messages in a real Jupyter kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

CELLS = {
    "setup": """
import sys
sys.modules["ipywidgets"] = None
import numpy as np, scmend
from scmend._utils import context, logging
logging.PROGRESS_DELAY_SECONDS = 0
counts = np.random.default_rng(0).poisson(2, (60, 40))
""",
    "fit": "values = scmend.pp.impute(counts)",
    "no_pass": "with context.open_context('waiting', n_jobs=1): pass",
    "failure": """
with context.open_context("failing", n_jobs=1) as execution:
    execution.progress_bar.update(0.5)
    raise KeyError
""",
    "warning": "logging.logger.warning('check this')",
    "quiet": "logging.logger.setLevel('WARNING'); values = scmend.pp.impute(counts)",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Return the outputs of each cell, from a kernel without ipywidgets."""
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    client = NotebookClient(nbformat.v4.new_notebook(cells=cells), allow_errors=True)
    client.execute(cwd=tmp_path_factory.mktemp("notebook"))
    return {name: cell.outputs for name, cell in zip(CELLS, client.nb.cells, strict=True)}


def get_displayed_lines(cell_outputs):
    """Return the lines of standard output as a notebook shows them, after carriage returns."""
    text = "".join(output.text for output in cell_outputs if output.get("name") == "stdout")
    return [line.rpartition("\r")[2] for line in text.removesuffix("\n").split("\n")]


def test_a_fit_shows_complete_bars_and_nothing_on_standard_error(outputs):
    assert outputs["setup"] == []
    assert {output.get("name") for output in outputs["fit"]} == {"stdout"}
    *bars, summary = get_displayed_lines(outputs["fit"])
    assert any(bar.startswith("scmend: fitting") for bar in bars)
    assert all("100%|" in bar for bar in bars)
    assert summary.startswith("scmend: read 60 cells x 40 genes")


def test_a_bar_ends_complete_only_after_success(outputs):
    assert "waiting: 100%|" in get_displayed_lines(outputs["no_pass"])[0]
    assert "failing:  50%|" in get_displayed_lines(outputs["failure"])[0]


def test_the_log_level_selects_the_stream_and_hides_the_bar(outputs):
    assert [output.name for output in outputs["warning"]] == ["stderr"]
    assert outputs["quiet"] == []
