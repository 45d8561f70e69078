"""Read h5ad, h5mu and zarr. Large matrices stay on disk."""

import math
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.experimental import read_dispatched

from scmend._anndata import select_rna_modality
from scmend._io.hdf5 import check_declared_sizes, open_hdf5, read_dataset
from scmend._utils.errors import Message
from scmend._utils.logging import logger

#: A matrix with more stored values than this stays on disk.
_MAX_IN_MEMORY_SIZE = 2**26
_ELEMENT_NAMES = ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns", "raw")


def read_h5ad(path: Path, *, in_memory: bool = False) -> AnnData:
    """Read an h5ad file of any version, including those of SeuratDisk and MuDataSeurat."""
    file = open_hdf5(path)
    if isinstance(file.get("obs"), h5py.Group):
        return _read_anndata(file, in_memory=in_memory)
    with file:
        if "X" not in file:
            msg = "it holds no AnnData. A 10x file must end in .h5, and a MuData file in .h5mu."
            raise ValueError(Message(msg))
    # Before anndata 0.7, obs was a structured array.
    return anndata.read_h5ad(path)


def read_h5mu(path: Path) -> AnnData:
    """Read the RNA modality of an h5mu file, with the shared cell annotations."""
    file = open_hdf5(path)
    if "mod" not in file:
        raise ValueError(Message("it holds no modalities. An AnnData file must end in .h5ad."))
    modalities = file["mod"]
    name = select_rna_modality({key: _read_elements(x["var"]) for key, x in modalities.items()})
    logger.info(Message(t"reading the modality {name!r}; the output has no other."))
    adata = _read_anndata(modalities[name])
    shared = _read_elements(file["obs"])
    if shared.index.is_unique:
        for key, column in shared.reindex(adata.obs_names).items():
            # Copies of a modality's own columns have a prefix such as "rna:".
            if key not in adata.obs and key.partition(":")[0] not in modalities:
                adata.obs[key] = column.array
    return adata


def read_zarr(path: Path) -> AnnData:
    """Read an AnnData from a zarr store."""
    group = zarr.open_group(path, mode="r")
    store_size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    check_declared_sizes([element for _, element in group.members(max_depth=None)], store_size)
    is_current = group.attrs.get("encoding-type") == "anndata"
    return _read_anndata(group) if is_current else anndata.read_zarr(path)


def _read_anndata(group: Any, *, in_memory: bool = False) -> AnnData:
    """Read the elements of ``group`` without its own encoding, which other writers get wrong."""
    elements = {
        name: _read_elements(group[name], group.name, in_memory=in_memory)
        for name in _ELEMENT_NAMES
        if name in group
    }
    # Without a matrix, raw is a placeholder.
    if (elements.get("raw") or {}).get("X") is None:
        elements.pop("raw", None)
    return AnnData(**elements)


def _read_elements(element: Any, root_name: str = "/", *, in_memory: bool = False) -> Any:
    """Read ``element`` and its children. ``root_name`` is the path of their AnnData in the file."""

    def read_element(read: Any, name: str, element: Any, iospec: Any) -> Any:
        name = name.strip("/").removeprefix(root_name.strip("/")).strip("/")
        if not in_memory and (name in ("X", "raw/X") or name.startswith("layers/")):
            is_sparse = iospec.encoding_type in ("csr_matrix", "csc_matrix")
            shape = getattr(element["data"] if is_sparse else element, "shape", None)
            if shape and math.prod(shape) > _MAX_IN_MEMORY_SIZE:
                return anndata.io.sparse_dataset(element) if is_sparse else element
        is_unencoded = not iospec.encoding_type and isinstance(element, h5py.Group)
        if is_unencoded and name in ("obs", "var", "raw/var"):
            return _read_unencoded_dataframe(element)
        if name == "raw" and isinstance(element, h5py.Group | zarr.Group):
            return {key: read_dispatched(element[key], read_element) for key in element}
        return read(element)

    return read_dispatched(element, read_element)


def _read_unencoded_dataframe(group: h5py.Group) -> pd.DataFrame:
    """Read a data frame without an encoding type, whose names anndata would replace by numbers."""
    index_key = group.attrs.get("_index", "_index")
    index_key = np.ravel(index_key).astype(str)[0]
    table = pd.DataFrame(index=read_dataset(group[index_key]))
    categories = group.get("__categories", {})
    for key, dataset in group.items():
        if key != index_key and isinstance(dataset, h5py.Dataset):
            values = read_dataset(dataset)
            if key in categories:
                values = pd.Categorical.from_codes(values, read_dataset(categories[key]))
            table[key] = values
    return table
