"""Read loom files: dense genes x cells matrices in HDF5, with row and column attributes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scmend._io.hdf5 import open_hdf5, read_dataset
from scmend._utils.errors import Message
from scmend._utils.indexing import iter_slices
from scmend._utils.logging import logger

#: The attributes that hold names, in order of preference.
_CELL_NAME_KEYS = ("CellID", "obs_names", "cell_names", "barcode")
_GENE_NAME_KEYS = ("Gene", "var_names", "gene_names", "gene_name", "Accession", "gene_id")
_CELL_CHUNK_SIZE = 1024


def read_loom(path: Path) -> AnnData:
    """Read the matrices, and the attributes of the cells and genes."""
    with open_hdf5(path) as file:
        counts = _read_transposed(file["matrix"]).astype(np.float32)
        layers = {name: _read_transposed(layer) for name, layer in file.get("layers", {}).items()}
        n_cells, n_genes = counts.shape
        obs, obsm = _read_attributes(file.get("col_attrs", {}), _CELL_NAME_KEYS, n_cells, "cells")
        var, varm = _read_attributes(file.get("row_attrs", {}), _GENE_NAME_KEYS, n_genes, "genes")
    return AnnData(counts, obs, var, obsm=obsm, varm=varm, layers=layers)


def _read_transposed(matrix: h5py.Dataset) -> sparse.csr_matrix:
    chunks = iter_slices(matrix.shape[1], _CELL_CHUNK_SIZE)
    return sparse.vstack([sparse.csr_matrix(matrix[:, cells].T) for cells in chunks])


def _read_attributes(
    group: Mapping[str, h5py.Dataset], name_keys: tuple[str, ...], size: int, axis_name: str
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a table of the one-dimensional attributes, and a dict of the others."""
    attributes = {key: read_dataset(dataset, unescape=True) for key, dataset in group.items()}
    table = pd.DataFrame(index=_pop_names(attributes, name_keys, size, axis_name))
    matrices = {}
    for key, values in attributes.items():
        if values.dtype.names:
            matrices[key] = pd.DataFrame(values, table.index)
        elif values.size > size:
            matrices[key] = values
        else:
            table[key] = values.ravel()
    return table, matrices


def _pop_names(
    attributes: dict[str, Any], name_keys: tuple[str, ...], size: int, axis_name: str
) -> list[str]:
    """Remove and return the first attribute that holds names, and is not just a numbering.

    After ``name_keys``, any attribute of distinct strings qualifies.
    """
    numbering = list(map(str, range(size)))
    distinct_keys = [
        key
        for key, values in attributes.items()
        if values.dtype == object and values.size == len(set(values.flat)) == size
    ]
    for key in (*name_keys, *distinct_keys):
        if key in attributes and (names := list(map(str, attributes.pop(key).flat))) != numbering:
            return names
    logger.warning(Message(t"no attribute names the {axis_name}, so they are numbered from 0."))
    return numbering
