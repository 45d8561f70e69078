"""Count tables, as quantifiers write them and as people save them."""

import csv
import gzip
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scmend import _io
from scmend._io import count_tables

GENES = ["NA", "NaN", "1-Mar", "007", "a b"]
CELLS = ["c1", "c2", "c3"]
VALUES = np.array([[0, 1, 2], [3, 0, 0], [0, 0, 0], [1.5, 1000, 7], [4, 5, 6]])
ROWS = [
    ["gene", *CELLS],
    *([name, *(f"{x:g}" for x in row)] for name, row in zip(GENES, VALUES, strict=True)),
]


def format_rows(rows=ROWS, delimiter=",", newline="\n"):
    return "".join(delimiter.join(row) + newline for row in rows)


def quote_fields(rows):
    return [[f'"{field}"' for field in row] for row in rows]


CSV = format_rows()
VARIANTS = {
    "plain": CSV,
    "tabs": format_rows(delimiter="\t"),
    "semicolons": format_rows(delimiter=";"),
    "pipes": format_rows(delimiter="|"),
    "padded": format_rows(delimiter=", "),
    "short header": format_rows([CELLS, *ROWS[1:]]),
    "write.table": format_rows(
        [*quote_fields([CELLS]), *([f'"{row[0]}"', *row[1:]] for row in ROWS[1:])], " "
    ),
    "empty index label": format_rows([["", *CELLS], *ROWS[1:]]),
    "byte-order mark": "\ufeff" + format_rows(quote_fields(ROWS)),
    "crlf": format_rows(newline="\r\n"),
    "cr": format_rows(newline="\r"),
    "no final newline": CSV[:-1],
    "empty rows": format_rows([[], *ROWS[:2], [""] * 4, [" "], *ROWS[2:], [], [""] * 4]),
    "title": "Counts of run 7\n\n" + CSV,
    "title with commas": "Counts, run 7\n" + CSV,
    "padded title": "Counts;;;\nExported;2024;;\n;;;\n" + format_rows(delimiter=";"),
    "comment": "# made by a program\n" + format_rows(delimiter="\t"),
    "comment as wide as the table": "#RUN,a:1,b:2,c:3\n" + CSV,
    "commented header": "# " + CSV,
    "delimiter hint": "sep=;\n" + format_rows(delimiter=";"),
    "empty columns": format_rows([["", *row, "", ""] for row in ROWS]),
    "trailing delimiters": format_rows([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "row numbers": format_rows([[str(number or ""), *row] for number, row in enumerate(ROWS)]),
    "names last": format_rows([[*row[1:], row[0]] for row in ROWS]),
}


@pytest.fixture
def read_text(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return _io.read_count_file(path, **options)

    return read


@pytest.fixture
def counts():
    """20 genes x 12 cells, whose names do not identify the orientation."""
    values = np.random.default_rng(0).poisson(2, (20, 12))
    return pd.DataFrame(values, [f"Tst{i}" for i in range(20)], [f"w{i}" for i in range(12)])


def assert_counts_equal(adata, counts):
    assert list(adata.var_names) == list(counts.index)
    assert list(adata.obs_names) == list(counts.columns)
    np.testing.assert_array_equal(adata.X.toarray(), counts.T)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["table.csv", "table.TSV.gz"])
def test_variants_give_the_same_counts(variant, name, read_text):
    adata = read_text(VARIANTS[variant], name, cell_axis="columns").adata
    assert_counts_equal(adata, pd.DataFrame(VALUES, GENES, CELLS))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("number", ["15", "015", "+15", "15.", "0.5", "5e-1", "1E3", "5000000000"])
def test_number_formats(delimiter, number, read_text):
    content = format_rows(delimiter=delimiter).replace("1.5", number)
    expected = np.where(VALUES == 1.5, float(number), VALUES).astype(np.float32)
    actual = read_text(content, cell_axis="rows").adata.X.toarray()
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("delimiter", "first", "second", "expected"),
    [
        (",", "1.500", "1000", [1.5, 1000]),
        ("\t", "1.500", "0.250", [1.5, 0.25]),
        (";", "1.500", "2.5", [1.5, 2.5]),
        (";", "1,500", "2,5", [1.5, 2.5]),
        (";", "1.500", "1.200,5", [1500, 1200.5]),
        (",", "2.5", '"1,000"', [2.5, 1000]),
        ("\t", "2", "1\xa0000", [2, 1000]),
    ],
)
def test_unambiguous_decimal_marks(delimiter, first, second, expected, read_text):
    content = format_rows(delimiter=delimiter).replace("1.5", first).replace("1000", second)
    assert read_text(content, cell_axis="rows").adata.X.toarray()[3, :2].tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ("\n\n", "a header and at least one row"),
        (CSV[:-3], "line 6 has 3 fields, and the header has 4"),
        (CSV + "Source: a lab\n", "line 7 has 1 fields"),
        (format_rows([*ROWS[:3], [*ROWS[3], "9"], *ROWS[4:]]), "line 4 has 5 fields"),
        (CSV.replace("1000", "NA"), "line 5 has 'NA' under 'c2'"),
        (CSV.replace(",1000", ","), "line 5 has '' under 'c2'"),
        (
            CSV.replace("1000", '"1,000"').replace("1.5", "2"),
            "line 5 has '1,000' under 'c2', which may",
        ),
        (format_rows(delimiter=";").replace("1.5", "1.500"), "line 5 has '1.500' under 'c1'"),
        (format_rows([row[1:] for row in ROWS]), "no column holds the names"),
        (format_rows(ROWS[2:]), "has no header"),
        ("ACTB,70,3,12\nB2M,4,5,6\nCD4,0,1,0\n", "has no header"),
        (CSV.replace(",c3", ","), "no name in field 4"),
        (CSV.replace(",c3", ""), "'gene' is above counts"),
        (CSV.replace("007", ""), "line 5 has no name"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CSV.encode()), "must end in .gz"),
    ],
)
def test_errors_name_the_cause(content, message, read_text):
    with pytest.raises(ValueError, match=message):
        read_text(content, cell_axis="rows")


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (["AAACCTGAGAAACC-1", "s1_AAACCTGAGTTACG"], ["a", "b"], "rows"),
        (["ENSMUSG00000051951", "ENSMUSG00000089699.2"], ["a", "b"], "columns"),
        (["a", "b"], ["Actb", "Rpl13a", "mt-Nd1", "Cd3e"], "rows"),
        (["a", "b"], ["x", "y"], None),
        (["cell1", "cell2"], ["cell1", "cell2"], None),
    ],
)
def test_cell_axis_is_inferred_from_names(rows, columns, expected, read_text):
    content = pd.DataFrame(1, rows, columns).to_csv()
    if expected is None:
        with pytest.raises(ValueError, match="orientation is unknown"):
            read_text(content)
    else:
        assert read_text(content).cell_axis == expected


def test_featurecounts_coordinates_become_gene_annotations(counts, read_text, capsys):
    starts = np.arange(20) + 123_456_789
    table = counts.rename_axis("Geneid")
    annotations = {"Chr": ["1"] * 19 + ["X;X"], "Start": starts, "Strand": "+", "Length": 900}
    content = pd.DataFrame(annotations, table.index).join(table).to_csv(sep="\t")
    adata = read_text('# Program:featureCounts; Command:"a" "b"\n' + content).adata
    assert_counts_equal(adata, counts)
    assert list(adata.var["Start"]) == list(starts)
    assert "annotations: 'Chr', 'Start', 'Strand', 'Length'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["N_unmapped", "N_noFeature", "__no_feature", "X__ambiguous", "not_aligned", "nUMI"]
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_summary_rows_become_cell_annotations(counts, name, is_transposed, read_text):
    table = counts.copy()
    table.loc[name] = np.arange(12) + 500
    adata = read_text((table.T if is_transposed else table).to_csv()).adata
    assert_counts_equal(adata, counts)
    assert list(adata.obs[name]) == list(table.loc[name])


def test_cosmx_cells_are_named_by_field_of_view(counts, read_text):
    table = counts.T.assign(NegPrb1=1)
    table.insert(0, "cell_ID", [0, 1, 2, 3, 4, 5] * 2)
    table.insert(0, "fov", [1] * 6 + [2] * 6)
    adata = read_text(table.to_csv(index=False)).adata
    assert list(adata.obs_names) == [f"{fov}_{cell}" for fov in (1, 2) for cell in range(1, 6)]
    np.testing.assert_array_equal(adata.X.toarray(), table[table["cell_ID"] > 0].iloc[:, 2:])


def test_integer_gene_ids_may_repeat(counts, read_text):
    counts.index = [str(7157 + min(index, 17)) for index in range(20)]
    with pytest.warns(UserWarning, match="not unique"):
        adata = read_text(counts.to_csv(), cell_axis="columns").adata
    assert_counts_equal(adata, counts)


@pytest.mark.parametrize(
    ("values", "evidence"),
    [
        (lambda _: np.arange(20) + 5000, "its total is"),
        (lambda counts: counts.sum(axis=1), "its values are the sums"),
        (lambda _: np.linspace(0.31, 0.62, 20), "it holds fractions"),
    ],
)
def test_unknown_numeric_annotation_is_named(counts, values, evidence, read_text):
    content = counts.assign(unknown=values).to_csv()
    with pytest.raises(ValueError, match=f"'unknown' in .* does not look like a cell: {evidence}"):
        read_text(content, cell_axis="columns")
    assert read_text(content, cell_axis="columns", check_counts=False).adata.n_obs == 13


NAMES = st.text("abé細,;|\t\" #'", min_size=1, max_size=6).map(lambda name: f"x{name}x")


@settings(max_examples=40)
@given(
    st.lists(NAMES, min_size=1, max_size=50),
    st.lists(NAMES, min_size=1, max_size=120),
    st.sampled_from(["a.csv", "a.tsv", "a.csv.gz"]),
)
def test_written_table_round_trips(tmp_path_factory, rows, columns, name):
    path = tmp_path_factory.mktemp("table") / name
    rng = np.random.default_rng(len(rows))
    values = rng.lognormal(0, 9, (len(rows), len(columns))) * rng.integers(2, size=len(columns))
    values = values.astype(np.float32)
    _io.write_table(path, values.__getitem__, pd.Index(rows), pd.Index(columns), "")
    actual = _io.read_table(path)
    assert list(actual.rows.index) == rows
    assert list(actual.columns.index) == columns
    np.testing.assert_array_equal(actual.values.toarray(), values)
    reference = pd.read_csv(path, sep="\t" if "tsv" in name else ",", index_col=0)
    np.testing.assert_array_equal(reference.to_numpy(np.float32), values)


def write_random_layout(rng, counts):
    """Return ``counts`` as text, with random annotations, preamble, delimiter and quoting."""
    delimiter = rng.choice(list("\t;,| "))
    table = counts.copy()
    if rng.random() < 0.3:
        table.loc["__no_feature"] = 999
    table = table.map("{:g}".format)
    if delimiter == ";" and rng.random() < 0.5:
        table = table.map(lambda text: text.replace(".", ","))
    annotations = {
        "gene_id": table.index,
        "Start": rng.integers(10**8, size=len(table)),
        "note": rng.choice(["kinase 2, putative", "a;b", "x|y"], len(table)),
    }
    for name, values in annotations.items():
        if name == "gene_id" or rng.random() < 0.4:
            table.insert(rng.choice([0, table.shape[1]]), name, values)
    rows = [list(table.columns), *table.to_numpy().tolist()]
    if rows[0][0] == "gene_id" and rng.random() < 0.3:
        del rows[0][0]
    buffer = io.StringIO()
    buffer.write(rng.choice(["", "\ufeff", "# version 1.2, run 7\n#\n", "Counts\n\n"]))
    quoting = csv.QUOTE_ALL if rng.random() < 0.3 else csv.QUOTE_MINIMAL
    newline = rng.choice(["\n", "\r\n"])
    csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator=newline).writerows(rows)
    return buffer.getvalue()


def test_random_layouts_round_trip(read_text, monkeypatch):
    monkeypatch.setattr(count_tables, "_CHUNK_SIZE", 500)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shape = rng.integers(2, 130), rng.integers(2, 12)
        counts = pd.DataFrame(rng.poisson(3, shape) * rng.choice([1, 0.25]))
        counts = counts.rename(index="Tst{}.1".format, columns="w{}".format)
        content = write_random_layout(rng, counts)
        assert_counts_equal(read_text(content, cell_axis="columns").adata, counts)


def test_formulas_are_escaped(tmp_path):
    names = pd.Index(["=1+1", "@SUM(A1)", "-2+3", "-2", "1-Mar"])
    _io.write_table(tmp_path / "a.csv", np.eye(5).__getitem__, names, names, "+x")
    table = pd.read_csv(tmp_path / "a.csv", index_col=0)
    assert list(table) == list(table.index) == ["'=1+1", "'@SUM(A1)", "'-2+3", "-2", "1-Mar"]
    assert table.index.name == "'+x"


@pytest.mark.slow
def test_table_is_never_dense_in_memory(tmp_path):
    row = ",0" * 4999 + ",1\n"
    header = "".join(f",gene{j}" for j in range(5000)) + "\n"
    (tmp_path / "a.csv").write_text(header + "".join(f"cell{i}{row}" for i in range(6000)))
    tracemalloc.start()
    counts = _io.read_count_file(tmp_path / "a.csv").adata.X
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.shape, counts.nnz) == ((6000, 5000), 6000)
    assert peak_bytes < 4 * 6000 * 5000 / 2
