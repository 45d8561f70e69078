"""The exceptions for invalid and changed counts keep their fields when copied or pickled."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import scmend
from scmend._matrix.fingerprint import Fingerprint, check_row_hashes
from scmend._utils.errors import Interface, format_error
from support import to_csr_block

R = Interface(
    "r",
    arguments={("check_counts", False): "check.counts = FALSE"},
    functions={"scmend.pp.fill_missing": "fill_missing()"},
    first_index=1,
    is_transposed=True,
)


def test_not_counts_error_renders_the_index_after_pickling():
    counts = np.ones((4, 9))
    counts[2, 6] = np.nan
    with pytest.raises(scmend.NotCountsError) as raised:
        scmend.fit(counts)
    raised.value.subject = "row 2.h5ad"
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error) == str(raised.value)
    assert not error.can_be_overridden
    assert format_error(error, R) == (
        "row 2.h5ad has missing values (NaN): it contains nan in row 7, column 3. "
        "To impute unmeasured values, use fill_missing(). Pass the raw counts."
    )


def test_not_counts_error_names_the_override():
    error = replace(scmend.NotCountsError("looks scaled", can_be_overridden=True), subject="X")
    assert format_error(error, R) == (
        "X looks scaled. Pass the raw counts. If these are raw counts, pass check.counts = FALSE."
    )


def test_changed_counts_error_renders_the_index_after_pickling():
    counts = np.ones((4, 9))
    fingerprint = Fingerprint.from_block(to_csr_block(counts), np.arange(4), np.arange(9))
    counts[2, 6] = 5
    with pytest.raises(scmend.ChangedCountsError, match="row 2") as raised:
        check_row_hashes(to_csr_block(counts), fingerprint.cells, np.arange(9))
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error) == str(raised.value)
    assert "what was column 3." in format_error(error, R)
