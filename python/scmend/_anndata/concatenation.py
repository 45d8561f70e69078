"""Detect an object whose parts were imputed separately and then concatenated.

``anndata.concat`` keeps ``obs``, so each cell records its imputation in a column of it.
"""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData

from scmend._anndata.accessors import load_dataframe
from scmend._models import check_same_model, check_same_output
from scmend._utils.errors import Function, Message, Value


def check_imputation_is_uniform(adata: AnnData, key: str) -> None:
    """Raise an error unless ``uns[key]`` can describe all cells of the imputation ``key``."""
    identifiers = _get_identifiers(adata, key)
    check_same_output(key, identifiers)
    if identifiers and not (key in adata.uns and f"{key}_filled" in adata.var):
        msg = (
            t"The object has lost the record of the imputation {Value(key)} in uns or var. Pass "
            t"merge='first', uns_merge='first' to anndata.concat, or run "
            t"{Function('scmend.pp.impute')} again."
        )
        raise KeyError(Message(msg))


def check_embedding_is_uniform(adata: AnnData, name: str) -> None:
    """Raise ``ValueError`` if ``obsm[name]`` holds the latent representations of several models."""
    if name.startswith("X_") and name.endswith("_latent"):
        key = name.removeprefix("X_").removesuffix("_latent")
        check_same_model(key, _get_identifiers(adata, key))


def check_graph_is_uniform(adata: AnnData, graph_key: str) -> None:
    """Apply ``check_embedding_is_uniform`` to the input that scanpy recorded for a graph."""
    for entry in adata.uns.values():
        if isinstance(entry, Mapping) and entry.get("connectivities_key") == graph_key:
            check_embedding_is_uniform(adata, entry.get("params", {}).get("use_rep") or "")


def _get_identifiers(adata: AnnData, key: str) -> list[str | None]:
    """Return the distinct identifiers, of which a result from version 0.1.0 has none."""
    if (column := f"{key}_model_id") not in adata.obs:
        return []
    values = load_dataframe(adata.obs, [column])[column].unique()
    return [None if pd.isna(value) else str(value) for value in values]
