"""Small files that declare or expand to huge sizes."""

import gzip
import io
import zipfile

import h5py
import numpy as np
import pytest
import zarr

import scmend
from scmend import _io
from scmend._io import limits, table_layout

BANNER = b"%%MatrixMarket matrix coordinate integer general\n"


def assert_limit_error(path, pattern):
    with pytest.raises(ValueError, match=rf"{path.name}.*{pattern}"):
        _io.read_count_file(path, cell_axis="rows")


@pytest.mark.parametrize("sizes", [b"100000000 100000000 1", b"9 9 10000000000"])
def test_matrix_market_sizes(sizes, tmp_path):
    (path := tmp_path / "a.mtx").write_bytes(BANNER + sizes + b"\n1 1 1\n")
    assert_limit_error(path, "limit for")


@pytest.mark.parametrize(
    ("name", "prefix", "character"),
    [("a.csv.gz", b"", b"A"), ("a.mtx.gz", BANNER + b"9 9 9\n1 1 1\n", b"1")],
)
def test_decompressed_size(name, prefix, character, tmp_path):
    (path := tmp_path / name).write_bytes(gzip.compress(prefix + character * 2**25))
    assert_limit_error(path, "limit of 800 times")


def test_line_length_and_field_count(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("a," * 5000)
    monkeypatch.setattr(table_layout, "MAX_FIELD_COUNT", 100)
    assert_limit_error(path, "limit of 100 fields")
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    assert_limit_error(path, "limit of 1,000 bytes")


@pytest.mark.parametrize("suffix", ["h5ad", "h5mu", "h5", "loom", "zarr"])
def test_unwritten_chunks(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    options = {"shape": (10**5, 10**5), "chunks": (64, 64), "dtype": "f4"}
    if suffix == "zarr":
        zarr.open_group(path, mode="w").create_array("X", **options)
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("matrix", **options)
    assert_limit_error(path, "40,000,000,000 bytes. The limit")


def test_sparse_shape_attribute(tmp_path):
    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:
        file.create_group("X").attrs["shape"] = 1, 10**8
    assert_limit_error(path, "1 x 100,000,000. The limit")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_model_array_sizes(is_compressed, tmp_path):
    size = 2**25 if is_compressed else 10**10
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(path := tmp_path / "model.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", header.getvalue() + bytes(size if is_compressed else 8))
    with pytest.raises(ValueError, match=r"model.npz.*limit"):
        scmend.load(path)
