"""Read the HDF5 matrices of Cell Ranger, Space Ranger and Xenium."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scmend._io.hdf5 import open_hdf5, read_dataset
from scmend._matrix import is_other_assay_type
from scmend._utils.errors import Message, Parameter
from scmend._utils.logging import logger
from scmend._utils.validation import check_choice, format_names


def read_tenx_hdf5(path: Path, genome: str | None) -> AnnData:
    """Read a file of version 2, which has one matrix per genome, or of a later version.

    scanpy's reader rejects the files that R writes, whose integers are stored as doubles.
    """
    with open_hdf5(path) as file:
        group = file[_select_matrix_group(file, genome)]
        obs = pd.DataFrame(index=read_dataset(group["barcodes"]))
        if "filtered_barcodes" in group:
            obs["filtered_barcodes"] = group["filtered_barcodes"][()].astype(bool)
        var = _read_features(group)
        data = group["data"][()].astype(np.float32)
        # The file stores genes x cells in CSC format, which is cells x genes in CSR format.
        counts = sparse.csr_matrix(
            (data, group["indices"][()], group["indptr"][()]),
            shape=tuple(map(int, group["shape"][()][::-1])),
        )
        has_all_genomes = "features" in group
    counts.check_format()
    adata = AnnData(counts, obs, var)
    if genome is not None and has_all_genomes:
        genomes = var.get("genome", pd.Series())
        check_choice("genome", genome, genomes.unique())
        adata = adata[:, (genomes == genome).to_numpy()].copy()
    return select_rna_features(adata)


def _select_matrix_group(file: h5py.File, genome: str | None) -> str:
    names = [name for name, x in file.items() if isinstance(x, h5py.Group) and "barcodes" in x]
    if not names:
        msg = "it holds no matrix with barcodes. If it is an AnnData, it must end in .h5ad."
        raise ValueError(Message(msg))
    if "matrix" in names:
        return "matrix"
    if genome is not None:
        check_choice("genome", genome, names)
        return genome
    if len(names) > 1:
        choices = format_names(names)
        advice = t"Choose one with {Parameter('genome')}."
        raise ValueError(Message(t"it holds several genomes: {choices}. {advice}"))
    return names[0]


def _read_features(group: h5py.Group) -> pd.DataFrame:
    if "features" not in group:
        ids = read_dataset(group["genes"])
        return pd.DataFrame({"gene_ids": ids}, read_dataset(group["gene_names"]))
    columns = {
        name: read_dataset(dataset)
        for name, dataset in group["features"].items()
        if isinstance(dataset, h5py.Dataset) and name != "_all_tag_keys"
    }
    # In a probe matrix, the features are probes.
    id_name = "probe_ids" if "gene_id" in columns else "gene_ids"
    names = columns.pop("name")
    renames = {"id": id_name, "gene_id": "gene_ids", "feature_type": "feature_types"}
    return pd.DataFrame(columns, names).rename(columns=renames)


def select_rna_features(adata: AnnData) -> AnnData:
    """Drop the features of other assays, such as peaks, and make the gene names unique.

    The control features of the RNA assay remain, and pass through imputation.
    """
    if "feature_types" in adata.var:
        feature_types = adata.var["feature_types"]
        if (is_dropped := is_other_assay_type(feature_types)).any():
            types = format_names(feature_types[is_dropped].unique())
            logger.info(Message(t"left out {is_dropped.sum():,} features of the types {types}."))
            adata = adata[:, ~is_dropped].copy()
    adata.var_names_make_unique()
    return adata
