"""docs/conf.py runs the tutorial if its data is available, and never skips it in CI."""

import os
import runpy
from pathlib import Path
from unittest.mock import Mock

import pytest
import scanpy as sc

from benchmarks import datasets


def load_config():
    return runpy.run_path(Path(__file__).parents[2] / "docs" / "conf.py")


@pytest.fixture(autouse=True)
def download(tmp_path, monkeypatch):
    """Return a failing mock of scanpy's download, with an empty data directory and outside CI."""
    download = Mock(side_effect=ExceptionGroup("Could not download", [OSError()]))
    monkeypatch.setattr(sc.datasets, "pbmc3k", download)
    monkeypatch.setattr(sc.settings, "datasetdir", tmp_path)
    monkeypatch.setattr(datasets, "DATA_DIRECTORY", tmp_path)
    monkeypatch.setenv("CI", "")
    # conf.py sets these, and monkeypatch restores them.
    monkeypatch.setenv("SCMEND_TUTORIAL_DATA", "")
    monkeypatch.setenv("TQDM_MININTERVAL", "0.1")
    return download


def test_local_data_is_used_without_a_download(tmp_path, download):
    (path := tmp_path / "pbmc3k.h5ad").touch()
    assert load_config()["nb_execution_mode"] == "force"
    assert path.samefile(os.environ["SCMEND_TUTORIAL_DATA"])
    download.assert_not_called()


def test_missing_data_is_downloaded(download):
    download.side_effect = None
    assert load_config()["nb_execution_mode"] == "force"
    assert Path(os.environ["SCMEND_TUTORIAL_DATA"]).parent == sc.settings.datasetdir


def test_failed_download_skips_the_tutorial():
    assert load_config()["nb_execution_mode"] == "off"


def test_failed_download_raises_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises(ExceptionGroup, match="Could not download"):
        load_config()
