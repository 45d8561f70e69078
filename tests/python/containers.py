"""Store a count matrix in each out-of-core container."""

from uuid import uuid4

import anndata
import dask.array as da
import h5py
import zarr

CONTAINERS = [
    *(f"{store}-{layout}" for store in ("h5", "zarr") for layout in ("csr", "csc", "dense")),
    "dask-csr",
    "dask-csc",
    "dask-dense",
]


def convert_layout(matrix, layout):
    """Return the sparse ``matrix`` as "csr", "csc" or "dense"."""
    return matrix.toarray() if layout == "dense" else matrix.asformat(layout)


def store_in_container(matrix, container_name, directory, exit_stack):
    """Return ``matrix`` in one of ``CONTAINERS``; ``exit_stack`` closes its file."""
    store, layout = container_name.split("-")
    matrix = convert_layout(matrix, layout)
    path = directory / uuid4().hex
    if store == "dask":
        chunks = {"csr": (70, -1), "csc": (-1, 70), "dense": (150, 110)}[layout]
        return da.from_array(matrix, chunks, asarray=False, name=False)
    if store == "h5":
        root = exit_stack.enter_context(h5py.File(path, "w"))
    else:
        root = zarr.open_group(path, mode="w", zarr_format=2)
    anndata.io.write_elem(root, "X", matrix)
    return root["X"] if layout == "dense" else anndata.io.sparse_dataset(root["X"])
