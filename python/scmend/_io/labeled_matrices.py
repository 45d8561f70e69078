"""Combine a Matrix Market file and its labels into an AnnData."""

from pathlib import Path

import pandas as pd
from anndata import AnnData
from scipy import sparse

from scmend._io.limits import check_declared_shape
from scmend._io.matrix_layouts import MatrixFiles, find_label_files, find_sibling
from scmend._io.matrix_market import read_matrix, read_matrix_header
from scmend._io.table_layout import iter_nonempty_lines, take_sample
from scmend._io.tenx import select_rna_features
from scmend._io.text import open_text_input
from scmend._utils.errors import Message
from scmend._utils.logging import logger


def read_labeled_matrix(path: Path) -> AnnData | None:
    """Read the matrix at ``path`` with its labels, or return ``None`` if it has none."""
    header = read_matrix_header(path)
    shape = header.sizes[0], header.sizes[1]
    if header.labels:
        obs = pd.DataFrame(index=header.labels.get("CELL_BARCODES", []))
        var = pd.DataFrame(index=header.labels.get("GENES", []))
        has_cells_in_rows = False
    elif files := find_label_files(path):
        obs = _read_cells(files)
        var = _read_genes(files)
        has_cells_in_rows = files.layout.has_cells_in_rows
    else:
        return None
    if sorted(shape) != sorted((len(obs), len(var))):
        check_declared_shape(shape, path.stat().st_size)
        msg = (
            t"its shape is {shape[0]:,} x {shape[1]:,}, but its labels name {len(obs):,} cells and "
            t"{len(var):,} features."
        )
        raise ValueError(Message(msg))
    if shape[0] != shape[1]:
        has_cells_in_rows = shape[0] == len(obs)
    matrix = read_matrix(path, has_labels=True)
    adata = AnnData(sparse.csr_matrix(matrix if has_cells_in_rows else matrix.T), obs, var)
    return select_rna_features(_merge_splicing_states(adata))


def _read_labels(path: Path, *, has_header: bool = False) -> pd.DataFrame:
    """Read a label file. Without a header every field is text, so a gene may be named NA."""
    try:
        with open_text_input(path) as file:
            lines = [line.text for line in take_sample(iter_nonempty_lines(file))]
        # A single column of names may contain these characters, but not in every line.
        delimiter = next((x for x in "\t,;" if all(x in line for line in lines)), "\t")
        with open_text_input(path) as file:
            table = pd.read_csv(
                file,
                sep=delimiter,
                header=0 if has_header else None,
                index_col=False,
                dtype={0: str} if has_header else str,
                keep_default_na=False,
                skipinitialspace=True,
            )
    except ValueError as error:
        raise ValueError(Message(t"in {path.name}, {error}")) from error
    return table.rename(columns=lambda name: name.strip().lower()) if has_header else table


def _read_cells(files: MatrixFiles) -> pd.DataFrame:
    table = _read_labels(files.cells, has_header=files.layout.has_header)
    names = table.pop("bc_wells" if "bc_wells" in table else table.columns[0])
    annotations = table if files.layout.has_header else table[[]]
    return annotations.set_axis(names.astype(str).str.strip().to_numpy())


def _read_genes(files: MatrixFiles) -> pd.DataFrame:
    """Read the genes, indexed by symbol where there is one."""
    table = _read_labels(files.genes, has_header=files.layout.has_header)
    # kb writes the symbols to a file of their own.
    prefix, suffix, _ = files.genes.name.rpartition(".genes.txt")
    if suffix and (path := find_sibling(files.genes, prefix, (".genes.names.txt",))):
        table[1] = _read_labels(path)[0].to_numpy()
    if files.layout.has_header:
        table = table.drop(columns="unnamed: 0", errors="ignore")
        table = table.rename(columns={"gene_id": "gene_ids"})
    else:
        columns = {0: "gene_ids", 1: "gene_name", 2: "feature_types"}
        table = table.filter(columns).rename(columns=columns)
    ids = table.iloc[:, 0].astype(str)
    symbols = table.pop("gene_name").astype(str) if "gene_name" in table else ids
    return table.set_axis(symbols.where(symbols != "", ids).str.strip().to_numpy())


def _merge_splicing_states(adata: AnnData) -> AnnData:
    """Merge the three columns per gene of alevin-fry's USA mode, and keep them as layers."""
    gene_count, remainder = divmod(adata.n_vars, 3)
    genes = adata.var_names[:gene_count]
    if remainder or not adata.var_names[gene_count:].equals((genes + "-U").append(genes + "-A")):
        return adata
    layers = {
        name: adata.X[:, index * gene_count : (index + 1) * gene_count]
        for index, name in enumerate(("spliced", "unspliced", "ambiguous"))
    }
    logger.warning(Message("the counts are the sum of the layers 'spliced' and 'ambiguous'."))
    counts = layers["spliced"] + layers["ambiguous"]
    return AnnData(counts, adata.obs, adata.var[:gene_count], layers=layers)
