"""10x HDF5 files."""

import h5py
import numpy as np
import pytest
from scipy import sparse

from scmend import _io

COUNTS = np.array([[1, 0, 2, 9], [0, 3, 0, 8], [4, 5, 1, 7]])
FEATURES = {
    "name": ["Tst1", "Tst2", "NegControlProbe_01", "CD3"],
    "id": ["e1", "e2", "n1", "a1"],
    "feature_type": [*["Gene Expression"] * 2, "Negative Control Probe", "Antibody Capture"],
    "genome": ["hg", "mm", "hg", ""],
}


@pytest.fixture(params=[np.int32, np.float64])
def path(request, tmp_path):
    matrix = sparse.csr_matrix(COUNTS)
    with h5py.File(tmp_path / "counts.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(matrix, name).astype(request.param)
        file["matrix/shape"] = np.array(COUNTS.T.shape, request.param)
        file["matrix/barcodes"] = np.array(["a-1", "b-1", "c-1"], "S")
        for name, values in FEATURES.items():
            file[f"matrix/features/{name}"] = np.array(values, "S")
    return tmp_path / "counts.h5"


def test_controls_are_kept_and_other_assays_are_dropped(path, capsys):
    adata = _io.read_count_file(path).adata
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[:, :3])
    assert list(adata.obs_names) == ["a-1", "b-1", "c-1"]
    assert adata.var["gene_ids"].to_dict() == {
        "Tst1": "e1",
        "Tst2": "e2",
        "NegControlProbe_01": "n1",
    }
    assert "1 features of the types 'Antibody Capture'" in capsys.readouterr().err


def test_genome_selects_features(path):
    assert list(_io.read_count_file(path, genome="mm").adata.var_names) == ["Tst2"]
    with pytest.raises(ValueError, match="Unknown genome 'rn'"):
        _io.read_count_file(path, genome="rn")
