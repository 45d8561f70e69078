import h5py
import loompy
import numpy as np
import pytest

from scmend import _io

# loompy, which writes the files, calls deprecated functions.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_layers_and_attributes_are_read(tmp_path):
    rng = np.random.default_rng(0)
    path = tmp_path / "a.loom"
    counts, spliced = rng.poisson(1, (2, 3, 2500)).astype(np.uint16)
    cells = {"CellID": np.arange(2500), "age": rng.random(2500), "tsne": rng.random((2500, 2))}
    genes = {"Gene": ["IFN-γ", "R&amp;D", "NA"], "Accession": ["e1", "e2", "e3"]}  # noqa: RUF001
    loompy.create(str(path), {"": counts, "spliced": spliced}, genes, cells)
    actual = _io.read_count_file(path).adata
    np.testing.assert_array_equal(actual.X.toarray(), counts.T)
    np.testing.assert_array_equal(actual.layers["spliced"].toarray(), spliced.T)
    assert list(actual.var_names) == genes["Gene"]
    assert actual.var.to_dict("list") == {"Accession": genes["Accession"]}
    assert list(actual.obs_names) == list(map(str, range(2500)))
    np.testing.assert_array_equal(actual.obs["age"], cells["age"])
    np.testing.assert_array_equal(actual.obsm["tsne"], cells["tsne"])


def test_version_2_with_escapes_records_and_no_cell_names(tmp_path):
    with h5py.File(path := tmp_path / "a.loom", "w") as file:
        file["matrix"] = np.eye(2, 3)
        file["row_attrs/Gene"] = np.array([b"caf&#233;", b"CD4"])
        file["col_attrs/depth"] = np.array([[5], [6], [7]])
        file["col_attrs/Embedding"] = np.array([(1, 2), (3, 4), (5, 6)], [("x", "f"), ("y", "f")])
    actual = _io.read_count_file(path).adata
    assert list(actual.var_names) == ["café", "CD4"]
    assert actual.obs["depth"].to_dict() == {"0": 5, "1": 6, "2": 7}
    assert actual.obsm["Embedding"].to_dict("list") == {"x": [1, 3, 5], "y": [2, 4, 6]}


def test_names_are_preferred_to_a_numbering(tmp_path):
    cells = {"CellID": np.arange(3), "obs_names": ["a", "b", "c"]}
    genes = {"Gene": ["0", "1"], "Accession": ["e1", "e2"]}
    loompy.create(str(path := tmp_path / "a.loom"), np.eye(2, 3), genes, cells)
    actual = _io.read_count_file(path).adata
    assert (list(actual.obs_names), list(actual.var_names)) == (["a", "b", "c"], ["e1", "e2"])


def test_attributes_of_the_wrong_length_raise(tmp_path):
    with h5py.File(path := tmp_path / "a.loom", "w") as file:
        file["matrix"], file["col_attrs/age"] = np.eye(2, 3), [1, 2]
    with pytest.raises(ValueError, match=r"Cannot read .* as loom"):
        _io.read_count_file(path)


@pytest.mark.parametrize("keys", [("barcode", "gene_name"), ("well", "target_name")])
def test_names_under_other_attribute_keys(keys, tmp_path):
    cells = {"batch": ["x", "x", "y"], keys[0]: ["a", "b", "c"]}
    loompy.create(str(path := tmp_path / "a.loom"), np.eye(2, 3), {keys[1]: ["g", "h"]}, cells)
    actual = _io.read_count_file(path).adata
    assert list(actual.obs_names) == ["a", "b", "c"]
    assert list(actual.var_names) == ["g", "h"]
