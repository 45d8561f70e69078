"""``scmend compare``, from file to file."""

from pathlib import Path

import pandas as pd
import pytest

import scmend
from scmend._cli import main


@pytest.fixture
def run_compare(adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata.obs["batch"] = adata.obs["kind"]
    adata.write_h5ad("counts.h5ad")

    def run(arguments):
        with pytest.raises(SystemExit) as stop:
            main(["compare", "counts.h5ad", "--groupby", "kind", *arguments.split()])
        return stop.value.code or 0

    return run


def test_table_equals_python_result(adata, run_compare):
    options = "--groups 1 --groups 2 --reference 0 --within cohort --sample-key none"
    assert run_compare(f"-o genes.tsv.gz {options}") == 0
    expected = scmend.tl.compare_groups(
        adata, "kind", reference="0", within="cohort", sample_key=None
    )
    actual = pd.read_csv("genes.tsv.gz", sep="\t", dtype=dict(expected.dtypes))
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [("-o genes.csv", "--sample-key none makes cells"), ("-o genes.h5ad", "end in .csv or .tsv")],
)
def test_error_names_option_and_writes_nothing(run_compare, capsys, arguments, text):
    assert run_compare(arguments) != 0
    assert text in capsys.readouterr().err
    assert not list(Path().glob("genes*"))
