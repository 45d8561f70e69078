"""Matrix Market files with the label files of each quantifier."""

import gzip

import numpy as np
import pytest

from scmend import _io

BANNER = "%%MatrixMarket matrix coordinate integer general\n"
CELLS = "AA\nCC\nGG\n"
FEATURES = "e1\tNA\tGene Expression\ne2\tTst2\tGene Expression\n"
PARSE_GENES = "gene_id,gene_name,genome\ne1,NA,hg\ne2,Tst2,hg\n"
PARSE_CELLS = "bc_wells,sample\nAA,s1\nCC,s1\nGG,s2\n"
COUNTS = np.array([[1, 0], [2, 3], [0, 4]])


def format_matrix(values, comments=""):
    entries = [f"{i + 1} {j + 1} {values[i, j]}\n" for i, j in np.argwhere(values)]
    return f"{BANNER}{comments}{len(values)} {values.shape[1]} {len(entries)}\n{''.join(entries)}"


CELL_MAJOR = format_matrix(COUNTS)
GENE_MAJOR = format_matrix(COUNTS.T)
OTHER = format_matrix(COUNTS.T + 1)
TENX_LABELS = {"features.tsv": FEATURES, "barcodes.tsv": CELLS}
#: The first file of each layout is the matrix to read.
LAYOUTS = {
    "Cell Ranger": {
        "matrix.mtx.gz": GENE_MAJOR,
        "features.tsv.gz": FEATURES,
        "barcodes.tsv": CELLS,
    },
    "GEO": {"G1_matrix.mtx": GENE_MAJOR, "G1_genes.tsv": FEATURES, "G1_barcodes.tsv.gz": CELLS},
    "shared genes": {"G1_matrix.mtx": GENE_MAJOR, "genes.tsv": FEATURES, "G1_barcodes.tsv": CELLS},
    "renamed": {"s_counts.mtx": GENE_MAJOR, "s_genes.txt": FEATURES, "s_barcodes.txt": CELLS},
    "transposed": {"matrix.mtx": CELL_MAJOR, **TENX_LABELS},
    "STARsolo": {"matrix.mtx": GENE_MAJOR, "UniqueAndMult-EM.mtx": OTHER, **TENX_LABELS},
    "STARsolo EM": {"UniqueAndMult-EM.mtx": GENE_MAJOR, **TENX_LABELS},
    "STARsolo Velocyto": {"spliced.mtx": GENE_MAJOR, "unspliced.mtx": OTHER, **TENX_LABELS},
    "Parse": {
        "count_matrix.mtx": CELL_MAJOR,
        "all_genes.csv": PARSE_GENES,
        "cell_metadata.csv": PARSE_CELLS,
    },
    "old Parse": {
        "DGE.mtx": CELL_MAJOR,
        "genes.csv": PARSE_GENES,
        "cell_metadata.csv": PARSE_CELLS,
    },
    "kb": {
        "cells_x_genes.mature.mtx": CELL_MAJOR,
        "cells_x_genes.genes.txt": "e1\ne2\n",
        "cells_x_genes.genes.names.txt": "NA\nTst2\n",
        "cells_x_genes.barcodes.txt": CELLS,
    },
    "alevin-fry": {
        "alevin/quants_mat.mtx": CELL_MAJOR,
        "alevin/quants_mat_cols.txt": "NA\nTst2\n",
        "alevin/quants_mat_rows.txt": CELLS,
    },
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        data = text.encode()
        (directory / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return directory / next(iter(files))


def assert_expected_counts(adata):
    assert list(adata.obs_names) == ["AA", "CC", "GG"]
    assert list(adata.var_names) == ["NA", "Tst2"]
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_is_read_from_file_and_directory(layout, tmp_path):
    for path in (write_files(tmp_path, LAYOUTS[layout]), tmp_path):
        assert_expected_counts(_io.read_count_file(path).adata)


def test_dropseq_labels_are_read_from_comments(tmp_path):
    comments = "%%GENES\tNA\tTst2\n%%CELL_BARCODES\tAA\tCC\n%%CELL_BARCODES\tGG\n"
    path = write_files(tmp_path, {"dge.txt.gz": format_matrix(COUNTS.T, comments)})
    assert_expected_counts(_io.read_count_file(path).adata)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("matrix.mtx", "genes.tsv", "barcodes.tsv"), [[1, 2], [0, 3]]),
        (("x.mtx", "x.genes.txt", "x.barcodes.txt"), [[1, 0], [2, 3]]),
    ],
)
def test_square_matrix_has_the_orientation_of_its_quantifier(names, expected, tmp_path):
    texts = format_matrix(COUNTS[:2]), "g1\ng2\n", "AA\nCC\n"
    path = write_files(tmp_path, dict(zip(names, texts, strict=True)))
    assert _io.read_count_file(path).adata.X.toarray().tolist() == expected


def test_alevin_fry_splicing_states_are_merged(tmp_path):
    files = {
        "quants_mat.mtx": format_matrix(np.hstack([COUNTS // 2, COUNTS + 7, COUNTS - COUNTS // 2])),
        "quants_mat_cols.txt": "NA\nTst2\nNA-U\nTst2-U\nNA-A\nTst2-A\n",
        "quants_mat_rows.txt": CELLS,
    }
    adata = _io.read_count_file(write_files(tmp_path, files)).adata
    assert_expected_counts(adata)
    np.testing.assert_array_equal(adata.layers["unspliced"].toarray(), COUNTS + 7)


def test_integer_field_is_not_truncated(tmp_path):
    path = write_files(tmp_path, {"a.mtx": BANNER + "1 2 2\n1 1 1e+05\n1 2 2.5 "})
    assert _io.read_count_file(path, cell_axis="rows").adata.X.toarray().tolist() == [[1e5, 2.5]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"matrix.mtx": GENE_MAJOR}, "no label files"),
        ({"matrix.mtx": GENE_MAJOR, "barcodes.tsv": CELLS}, "features.tsv is not"),
        (
            {"matrix.mtx": format_matrix(np.eye(4, dtype=int)), **TENX_LABELS},
            "3 cells and 2 features",
        ),
        ({"matrix.mtx": BANNER + "2 3 1\n1 1 4 5 6\n", **TENX_LABELS}, "has 3 values"),
        ({"matrix.mtx": GENE_MAJOR[:-6], **TENX_LABELS}, "Cannot read"),
        ({"a_matrix.mtx": GENE_MAJOR, "b_matrix.mtx": GENE_MAJOR}, "several matrices"),
        ({"matrix.mtx": GENE_MAJOR[:-1] + ",5", **TENX_LABELS}, "contain ','"),
        (TENX_LABELS, "no .mtx file"),
    ],
)
def test_errors_name_the_cause(files, message, tmp_path):
    write_files(tmp_path, files)
    with pytest.raises(ValueError, match=message):
        _io.read_count_file(tmp_path)
