"""Fixtures for the doctests. This file is not part of the package."""

from pathlib import Path

import pytest

# It imports rpy2, which only the R lanes have.
collect_ignore = ["scmend/r"]


def pytest_itemcollected(item: pytest.Item) -> None:
    """Mark the example that trains a neural network to convergence as slow."""
    if item.name.endswith(".fill_missing"):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Keep the files that examples write out of the source tree."""
    monkeypatch.chdir(tmp_path)
