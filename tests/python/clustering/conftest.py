import pytest

from scmend._utils.context import open_context


@pytest.fixture(scope="module")
def context():
    with open_context("testing", n_jobs=None) as context:
        yield context
