"""Read matrices and annotations from an AnnData, which may be backed or lazy."""

from difflib import get_close_matches
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from anndata.acc import AdRef
from anndata.experimental import read_elem_lazy

from scmend._anndata.keywords import Columns, GeneMask, LayerKey, get_layer_name, resolve_keyword
from scmend._anndata.modalities import is_mudata
from scmend._compat import get_view_parent
from scmend._matrix import find_genes
from scmend._models import (
    FitOptions,
    filter_sample_names,
    is_auto,
    select_sample_columns,
    validate_options,
)
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.types import BoolArray, IntArray
from scmend._utils.validation import check_choice, format_names, validate_columns

#: The number of rows, or columns in CSC format, per dask chunk.
_LAZY_CHUNK_SIZE = 1000


def load_dataframe(table: Any, columns: list[str] | None = None) -> pd.DataFrame:
    """Return ``obs`` or ``var``, or its ``columns``, as a DataFrame, even if it is lazy."""
    table = table if columns is None else table[columns]
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def as_lazy_array(matrix: Any) -> Any:
    """Wrap an on-disk matrix in a dask array, and return any other unchanged."""
    is_sparse = isinstance(matrix, CSRDataset | CSCDataset)
    if not (is_sparse or isinstance(matrix, h5py.Dataset | zarr.Array)):
        return matrix
    element = matrix.group if is_sparse else matrix
    if "encoding-type" in element.attrs:
        return read_elem_lazy(element)
    # anndata's lazy reader needs the encoding attributes, which old files lack.
    import dask.array as da

    is_csc = isinstance(matrix, CSCDataset)
    chunks = (-1, _LAZY_CHUNK_SIZE) if is_csc else (_LAZY_CHUNK_SIZE, -1)
    return da.from_array(matrix, chunks, name=False, asarray=False, meta=matrix[:1, :1][:0, :0])


def check_anndata(adata: object) -> None:
    """Raise ``TypeError`` unless ``adata`` is an AnnData."""
    if is_mudata(adata):
        raise TypeError(Message("adata must be an AnnData; got MuData. Pass its RNA modality."))
    if not isinstance(adata, AnnData):
        msg = t"adata must be an AnnData; got {type(adata).__name__}. Use anndata.AnnData(matrix)."
        raise TypeError(Message(msg))


def check_layer_is_none(layer: LayerKey) -> None:
    """Raise ``TypeError`` if ``layer`` is set for input that is not an AnnData."""
    if layer is not None:
        msg = t"{Argument('layer', layer)} requires an AnnData. Omit it for a matrix."
        raise TypeError(Message(msg))


def get_layer_names(adata: AnnData) -> list[str]:
    """Return the names of the layers, without the ``None`` under which anndata lists X."""
    return [name for name in adata.layers if name is not None]


def get_layer_or_none(adata: AnnData, layer: str | None) -> Any:
    """Return a layer, or X if ``layer`` is ``None``. Return ``None`` if it does not exist.

    "raw" denotes ``adata.raw``, unless a layer has that name.
    """
    if layer is None and adata.isbacked and adata.is_view:
        # The view's X would read all its rows into memory.
        parent, *indexers = get_view_parent(adata)
        cells, genes = (x if isinstance(x, slice) else np.asarray(x) for x in indexers)
        return as_lazy_array(parent.X)[cells][:, genes]
    if layer == "raw" and layer not in adata.layers:
        return _get_raw_matrix(adata)
    return adata.X if layer is None else adata.layers.get(layer)


def _get_raw_matrix(adata: AnnData) -> Any:
    """Return the columns of ``raw.X`` for the genes of ``adata``, or ``None`` if it lacks any."""
    if (raw := adata.raw) is None:
        return None
    if raw.var_names.equals(adata.var_names):
        return raw.X
    if not (raw.var_names.is_unique and adata.var_names.isin(raw.var_names).all()):
        return None
    return as_lazy_array(raw.X)[:, raw.var_names.get_indexer(adata.var_names)]


def get_layer(adata: AnnData, layer: LayerKey) -> Any:
    """Return a layer, or X if ``layer`` names none. Raise ``KeyError`` for an unknown layer."""
    if (layer := get_layer_name(layer)) is not None:
        check_choice("layer", layer, get_layer_names(adata), KeyError)
    return get_layer_or_none(adata, layer)


def format_layer_name(layer: str | None) -> str:
    """Return the name of a layer, or of X, for a message."""
    return "X" if layer is None else f"layers[{layer!r}]"


def get_obs_columns(adata: AnnData, keys: Columns | None, parameter: str) -> pd.DataFrame:
    """Return the columns ``keys`` of ``obs``, or raise a ``KeyError`` that names ``parameter``."""
    keys = resolve_keyword(adata, "obs", **{parameter: keys})
    return load_dataframe(adata.obs, validate_columns(parameter, keys, adata.obs.columns))


def get_obs_column(adata: AnnData, key: AdRef | str, parameter: str) -> pd.Series:
    """Apply ``get_obs_columns`` to a single column."""
    return get_obs_columns(adata, [key], parameter).iloc[:, 0]


def get_batch_labels(
    adata: AnnData,
    batch_key: Columns | None,
    options: FitOptions | None = None,
    parameter: str = "batch_key",
) -> pd.DataFrame | None:
    """Return the columns of ``obs`` that define the groups of a fit, or ``None``.

    ``"auto"`` depends on the method and the model in ``options``, by default the default method.
    """
    if is_auto(batch_key):
        # A lazy table is loaded only as far as it is needed.
        candidates = load_dataframe(adata.obs, filter_sample_names(adata.obs.columns))
        return select_sample_columns(candidates, options or validate_options())
    labels = get_obs_columns(adata, batch_key, parameter)
    return labels if len(labels.columns) else None


def get_gene_mask(var: pd.DataFrame) -> BoolArray:
    """Return which features are genes, by their names and any column of feature types."""
    for key in ("feature_types", "feature_type"):
        if key in var:
            types = load_dataframe(var, [key])[key]
            # In CELLxGENE's files, "feature_type" holds biotypes.
            if key == "feature_types" or types.isin(["Gene Expression"]).any():
                return find_genes(var.index, types)
    return find_genes(var.index)


def get_gene_indices(adata: AnnData, genes: GeneMask) -> IntArray:
    """Return the column indices of gene names, in the given order, or of a boolean mask."""
    column = resolve_keyword(adata, "var", genes=genes)
    if column is not genes or np.asarray(genes).dtype == bool:
        return np.flatnonzero(np.asarray(resolve_mask_var(adata.var, column, "genes")))
    return _find_gene_indices(adata.var_names, [genes] if isinstance(genes, str) else list(genes))


def _find_gene_indices(gene_names: pd.Index, requested: list[str]) -> IntArray:
    """Return the indices of ``requested``, or raise a ``KeyError`` that suggests a spelling."""
    indices, unknown_indices = gene_names.get_indexer_non_unique(pd.Index(requested, dtype=object))
    if not len(unknown_indices):
        return indices
    unknown = [requested[index] for index in unknown_indices]
    # Mouse and human symbols differ in case.
    names_by_text = {str(name).upper(): name for name in gene_names}
    advice = t"Valid: {format_names(gene_names)}."
    if matches := get_close_matches(str(unknown[0]).upper(), names_by_text, n=3, cutoff=0.75):
        advice = t"Similar names: {format_names([names_by_text[text] for text in matches])}."
    raise KeyError(Message(t"Unknown genes: {format_names(unknown)}. {advice}"))


def resolve_mask_var(
    var: pd.DataFrame, mask_var: Any, parameter: str = "mask_var"
) -> BoolArray | None:
    """Convert a mask, the name of a boolean ``var`` column or gene names to a mask (n_genes,)."""
    if mask_var is None:
        return None
    subject = Parameter(parameter)
    var = load_dataframe(var)
    if isinstance(mask_var, str) and mask_var not in var and mask_var in var.index:
        mask_var = [mask_var]
    if isinstance(mask_var, str):
        columns = [name for name, dtype in var.dtypes.items() if dtype.kind == "b"]
        check_choice(Message(t"boolean var column for {subject}"), mask_var, columns, KeyError)
        mask_var = var[mask_var]
    if isinstance(mask_var, pd.Series) and mask_var.dtype.kind == "b":
        mask_var = _align_mask(mask_var, var.index)
    values = np.asarray(list(mask_var) if isinstance(mask_var, set) else mask_var)
    if values.size and values.ndim == 1 and all(isinstance(value, str) for value in values):
        values = np.isin(np.arange(len(var)), _find_gene_indices(var.index, values.tolist()))
    if values.dtype != bool or values.shape != (len(var),):
        msg = (
            t"{subject} must be gene names, a boolean var column or {len(var):,} booleans; "
            t"got {values.dtype} values of shape {values.shape}."
        )
        raise ValueError(Message(msg))
    if not values.any():
        raise ValueError(Message(t"{subject} selects no gene."))
    return values


def _align_mask(mask: pd.Series, gene_names: pd.Index) -> BoolArray:
    """Order ``mask`` by its index if that holds ``gene_names``, and convert it to an array."""
    if gene_names.is_unique and len(mask) == len(gene_names) and gene_names.isin(mask.index).all():
        mask = mask[gene_names]
    return mask.to_numpy(bool, na_value=False)
