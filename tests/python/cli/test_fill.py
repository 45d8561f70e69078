"""``scmend fill``."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import scmend
from scmend._missing.tabular import iterative, midas

ROWS = [f"00{k},{k / 2:.2f},{'ab'[k % 2]},{k * 3}" for k in range(12)]
CSV = "\n".join(["id,x,site,n", *ROWS, "012,,NA,36", "013,6.50,b,"]) + "\n"


@pytest.fixture(autouse=True)
def _shorten_training(monkeypatch):
    for module, name in ((midas, "_SCHEDULE"), (iterative, "_INITIAL_SCHEDULE")):
        schedule = getattr(module, name)._replace(steps_per_epoch=3, max_epochs=2)
        monkeypatch.setattr(module, name, schedule)


def test_observed_text_is_kept_and_filled_values_match_python(run_command):
    Path("in.csv").write_text(CSV)
    result = run_command("fill in.csv -o out.csv")
    assert result.status == 0, result.stderr
    assert Path("out.csv").read_text().splitlines()[:13] == CSV.splitlines()[:13]
    assert result.stdout.startswith("column\tkind\tn_filled")
    expected = scmend.pp.fill_missing(pd.read_csv("in.csv"))
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, check_dtype=False)


def test_draws_are_numbered_and_formulas_are_escaped(run_command):
    Path("in.csv").write_text(CSV.replace(",a,", ",=a,").replace(",b,", ",+/-,"))
    assert run_command("fill in.csv -o out.tsv.gz --draws 2").status == 0
    table = pd.read_csv("out.tsv.gz", sep="\t")
    assert table[".draw"].tolist() == [1] * 14 + [2] * 14
    assert set(table["site"]) == {"'=a", "+/-"}


def test_h5ad_file_gains_a_layer(run_command):
    Path("in.csv").write_text(CSV)
    values = pd.read_csv("in.csv")[["x", "n"]].to_numpy()
    anndata.AnnData(values).write_h5ad("in.h5ad")
    assert run_command("fill in.h5ad -o out.h5ad --method iterative").status == 0
    actual = anndata.read_h5ad("out.h5ad").layers["filled"]
    np.testing.assert_array_equal(actual, scmend.pp.fill_missing(values, "iterative"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CSV.replace("1.50", "<0.5"), "", "Cannot read in.csv as a table: line 5"),
        (CSV.replace("1.50", "inf"), "", "'x' holds inf"),
        (CSV, "--kind site", "COLUMN=KIND; got 'site'"),
        (CSV, "--layer counts", "only to h5ad files"),
    ],
)
def test_user_error_writes_nothing(run_command, text, options, message):
    Path("in.csv").write_text(text)
    result = run_command(f"fill in.csv -o out.csv {options}")
    assert result.status == 1
    assert message in result.stderr
    assert not Path("out.csv").exists()
