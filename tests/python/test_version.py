import re
from pathlib import Path

import pytest

import scmend


@pytest.mark.parametrize(
    ("file_name", "pattern"),
    [
        ("pyproject.toml", r'^version = "(.+)"$'),
        ("DESCRIPTION", r"^Version: (.+)$"),
        ("CITATION.cff", r"^version: (.+)$"),
        ("CHANGELOG.md", r"^## (\d.+)$"),
    ],
)
def test_metadata_has_the_package_version(file_name, pattern):
    text = (Path(__file__).parents[2] / file_name).read_text("utf-8")
    assert re.findall(pattern, text, re.MULTILINE)[0] == scmend.__version__
