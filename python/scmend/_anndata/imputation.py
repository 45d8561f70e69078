"""Impute the counts of an AnnData, and store the result in it."""

import json
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from scmend._anndata.accessors import get_batch_labels, get_gene_mask
from scmend._anndata.counts import resolve_counts_layer
from scmend._anndata.fields import drop_none_values, write_fields
from scmend._anndata.keywords import LayerKey
from scmend._anndata.size_factors import find_size_factors
from scmend._matrix import estimate_sparse_bytes, resolve_scale
from scmend._models import (
    CompactResult,
    FitOptions,
    Imputation,
    Result,
    fit_or_apply,
    validate_input,
)
from scmend._utils.memory import check_memory
from scmend._utils.types import BoolArray, FloatArray
from scmend._utils.version import VERSION


def fit_layer(
    adata: AnnData,
    options: FitOptions,
    layer: LayerKey,
    groups: Any,
    is_gene: BoolArray | None = None,
    *,
    n_sparse_genes: int = 0,
) -> tuple[str | None, Result]:
    """Find the counts of ``adata``, and return their layer and the result of ``fit_or_apply``.

    Raise ``MemoryError`` before the fit if a sparse layer with ``n_sparse_genes`` cannot fit.
    """
    is_gene = get_gene_mask(adata.var) if is_gene is None else is_gene
    # Invalid groups raise before the pass over the counts.
    options.model_class.validate_groups(groups, adata.n_obs)
    validate = partial(validate_input, options=options, is_gene=is_gene)
    layer, counts = resolve_counts_layer(adata, layer, validate)
    if n_sparse_genes:
        shape = adata.n_obs, n_sparse_genes
        check_memory(shape, estimate_sparse_bytes(counts.nnz, *shape))
    return layer, fit_or_apply(counts, options, groups, is_gene)


def impute_layer(
    adata: AnnData,
    options: FitOptions,
    *,
    layer: LayerKey = None,
    batch_key: str | Sequence[str] | None = "auto",
    mask: BoolArray | None = None,
    is_sparse: bool = False,
    scale: str = "counts",
    target_sum: float | None = None,
    size_factors: FloatArray | None = None,
) -> tuple[str | None, Imputation]:
    """Fit the counts of ``adata`` without changing it; return their layer and the imputation.

    ``size_factors`` replace those of X, for an object that was converted from R.
    """
    groups = get_batch_labels(adata, batch_key, options)
    n_sparse_genes = int(mask.sum()) if is_sparse and mask is not None else 0
    layer, result = fit_layer(adata, options, layer, groups, n_sparse_genes=n_sparse_genes)
    size_factor_source = "X" if size_factors is None else "the R object"
    if scale == "log1p" and target_sum is None and size_factors is None:
        size_factors = find_size_factors(adata, layer, result.counts)
    output_scale = resolve_scale(
        result.library_size,
        math.e if scale == "log1p" else None,
        target_sum=target_sum,
        size_factors=size_factors,
        size_factor_source=size_factor_source,
    )
    group_columns = [] if groups is None else list(groups)
    return layer, Imputation(result, options, output_scale, mask, group_columns)


def store_imputation(
    adata: AnnData,
    imputation: Imputation,
    values: Any,
    *,
    key: str,
    layer: str | None,
    compact: bool,
    copy: bool = False,
) -> AnnData | None:
    """Write ``values`` and the fields that ``pp.impute`` documents to ``adata``, or to a copy.

    ``layer`` is the layer of the counts. With ``compact``, the compact form is stored too.
    """
    result = imputation.result
    entry = {
        "params": _serialize_parameters(imputation, layer),
        "fit": result.model.findings(),
        "n_vars": adata.n_vars,
        "version": VERSION,
    }
    gene_columns = imputation.summarize_genes()
    fields: dict[str, dict[str, Any]] = {
        "layers": {key: values},
        "obs": {f"{key}_model_id": pd.Categorical([imputation.identifier]).repeat(adata.n_obs)},
        "obsm": {f"X_{key}_latent": result.latent},
        "var": {f"{key}_{name}": column for name, column in gene_columns.items()},
        "varm": {},
        "uns": {key: entry},
    }
    if "size_factors" in imputation.scale.parameters:
        fields["obs"][f"{key}_size_factor"] = imputation.scale.transform.size_factors
    if compact:
        compact_result = CompactResult.from_result(result)
        entry["model"] = compact_result.model
        fields["obsm"][f"{key}_cells"] = compact_result.cells
        fields["varm"][f"{key}_genes"] = compact_result.genes
    return write_fields(adata, fields, copy=copy)


def _serialize_parameters(imputation: Imputation, layer: str | None) -> dict[str, Any]:
    """Return the entries of ``uns[key]["params"]``."""
    options = imputation.options
    is_storable_seed = isinstance(options.rng, int | np.integer) and options.rng < 2**63
    return drop_none_values(
        {
            "method": options.model_class.method,
            "layer": layer,
            "batch_key": list(imputation.group_columns) or None,
            "estimate": options.estimate,
            **imputation.scale.parameters,
            "check_counts": options.check_counts,
            "rng": options.rng if is_storable_seed else None,
            **{name: _serialize_option(value) for name, value in options.method_options.items()},
        }
    )


def _serialize_option(option: Any) -> Any:
    """Convert a method-specific option to a value that anndata can write."""
    if callable(option):
        return getattr(option, "__name__", type(option).__name__)
    if not pd.api.types.is_list_like(option):
        return option
    return [json.dumps(x, default=str) if isinstance(x, dict) else str(x) for x in option]
