"""A model and a compact form in format version 4 give the values that they were saved with.

The files must never be regenerated. The model has pooled genes and a group effect.
"""

from pathlib import Path

import anndata
import numpy as np
import pytest

import scmend

DIRECTORY = Path(__file__).parents[1] / "stored" / "format-4"


@pytest.fixture
def compact():
    return anndata.read_h5ad(DIRECTORY / "groups.h5ad")


def test_compact_form_gives_stored_values(compact):
    actual = scmend.get.imputed(compact, compact.var_names)
    np.testing.assert_allclose(actual, compact.layers["expected"], rtol=1e-4)


def test_model_gives_stored_values(compact):
    scmend.pp.impute(compact, model=DIRECTORY / "groups.npz", key_added="applied")
    np.testing.assert_allclose(compact.layers["applied"], compact.layers["expected"], rtol=1e-3)
