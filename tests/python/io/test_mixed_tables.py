"""Tables of numbers, text and missing values, as people save them."""

import io

import pandas as pd
import pytest

from scmend._io import read_mixed_table

ROWS = [f"00{k},{k / 2:.2f},{'ab'[k % 2]},{k * 3}" for k in range(12)]
CSV = "\n".join(["id,x,site,n", *ROWS, "012,,NA,36", "013,6.50,b,"]) + "\n"
SEMICOLONS = CSV.replace(",", ";")


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (path := tmp_path / "in.csv").write_text(text, "utf-8", newline="")
        return read_mixed_table(path, **options).values

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeff" + CSV.replace("\n", "\r\n"), {}),
        (SEMICOLONS.replace(".", ","), {}),
        (CSV.replace(",", "\t").replace(".", ","), {"decimal": ","}),
        (CSV.replace(",", "\t"), {}),
        (CSV.replace(",", " , "), {}),
        (CSV.replace("\n", ",,\n") + ",,,,,\n", {}),
        (CSV.replace("\n", ",\n").replace("n,\n", "n\n"), {}),
        (CSV.replace("012,,NA", "012,-99.0,"), {"missing": ["-99"]}),
        ("Clinic export,,,\n\n" + CSV, {}),
        (CSV.replace("NA", "-99"), {"missing": ["-99"]}),
    ],
)
def test_variants_give_the_same_values(text, options, read_text):
    expected = pd.read_csv(io.StringIO(CSV))
    pd.testing.assert_frame_equal(read_text(text, **options), expected, check_dtype=False)


@pytest.mark.parametrize("header", [",,site,n", "drug,100,10,1", "gene,0,0,6", "#,x,site,n"])
def test_unusual_headers(header, read_text):
    table = read_text(CSV.replace("id,x,site,n", header))
    assert list(table) == header.split(",")
    assert len(table) == 14


def test_thousands_separators_with_a_known_decimal_mark(read_text):
    table = read_text("a;b\n1.200,5;2.000\n\N{MINUS SIGN}3,5;7\n")
    assert table.to_dict("list") == {"a": [1200.5, -3.5], "b": [2000, 7]}


def test_unambiguous_decimal_points_between_semicolons(read_text):
    table = read_text("ph;dose\n7.365;3.125\n7.400;6.25\n7.210;25\n")
    assert table.to_dict("list") == {"ph": [7.365, 7.4, 7.21], "dose": [3.125, 6.25, 25]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("1.50", "<0.5"), "line 5 has '<0.5' among the numbers under 'x'"),
        (SEMICOLONS.replace("1.50", "1,50"), "--decimal ,"),
        (CSV.replace(",a,", ",EU,").replace(",b,", ",US,"), "NA under 'site' could be a code"),
        (SEMICOLONS.replace(";36", ";1.200"), "line 14 has '1.200' under 'n', which"),
        (CSV + "014,7\n", "line 16 has 2 fields"),
        (CSV + "Total,39.5,,234\n", "line 16 holds totals"),
        ("\n".join(ROWS), "has no header"),
    ],
)
def test_errors_name_the_cause(text, message, read_text):
    with pytest.raises(ValueError, match=message):
        read_text(text)
