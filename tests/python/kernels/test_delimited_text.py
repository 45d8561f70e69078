"""The parser of count tables, against the csv module and ``float``."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmend._kernels.delimited_text import parse_lines
from support import csr_block_to_dense

NUMBERS = st.from_regex(
    r"[-+]?([0-9]{1,25}\.?[0-9]{0,25}|\.[0-9]{1,25})([eE][-+]?[0-9]{1,3})?", fullmatch=True
)
NAMES = st.text('a0é,;\t ".', min_size=1, max_size=6).filter(lambda name: name == name.strip())


@given(
    st.data(),
    st.sampled_from(",;\t| "),
    st.sampled_from(["0", "0.0", "0.00e+00"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(0, 99),
)
def test_fields_match_the_csv_module_and_float(data, delimiter, zero, quoting, seed):
    rng = np.random.default_rng(seed)
    is_count = rng.random(rng.integers(1, 60)) < 0.9
    fields = np.full((3, len(is_count)), zero, object)
    for row, column in np.argwhere((rng.random(fields.shape) < 0.1) | ~is_count):
        fields[row, column] = data.draw(NUMBERS if is_count[column] else NAMES)
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(fields)
    lines = file.getvalue().removesuffix("\n" if seed % 2 else "").splitlines(keepends=True)

    names, block, has_point = parse_lines(lines, delimiter, is_count)
    with np.errstate(over="ignore"):
        expected = fields[:, is_count].astype(float).astype(np.float32)
    assert names == fields[:, ~is_count].ravel().tolist()
    np.testing.assert_array_equal(csr_block_to_dense(block, is_count.sum()), expected)
    assert len(block.data) == np.count_nonzero(expected)
    assert has_point == any("." in text for text in fields[:, is_count].flat)


@pytest.mark.parametrize("delimiter", [",", " "])
def test_padding_is_skipped(delimiter):
    line = f" a{delimiter}  12 {delimiter} 0  {delimiter}3.5  \n"
    names, block, _ = parse_lines([line], delimiter, np.arange(4) > 0)
    assert (names, csr_block_to_dense(block, 3).tolist()) == (["a"], [[12, 0, 3.5]])


@pytest.mark.parametrize(
    "text", ["", ".", "-", "1e", "e1", "1.2.3", "1 2", "NA", "0x1", '"1', '1"', '""', "0,0"]
)
@pytest.mark.parametrize("index", [1, 6, 12])
def test_irregular_count_is_rejected(text, index):
    fields = ["a", *"0" * 12]
    regular_line = ",".join(fields) + "\n"
    fields[index] = text
    assert parse_lines([",".join(fields) + "\n", regular_line], ",", np.arange(13) > 0) is None


@pytest.mark.parametrize("line", ["a,1\n", "a\n", '"a,1,2\n', '"a"b,1,2\n', "a,1,2,\n"])
def test_irregular_line_is_rejected(line):
    assert parse_lines([line, 'b",1,2\n'], ",", np.arange(3) > 0) is None
