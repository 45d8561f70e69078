"""Read the observed and imputed values of an AnnData as log-normalized expression."""

from collections.abc import Callable
from typing import Any

import numpy as np
from anndata import AnnData

from scmend._anndata.accessors import (
    check_anndata,
    format_layer_name,
    get_gene_mask,
    get_layer,
)
from scmend._anndata.compact import apply_to_compact_matrix, get_lazy_matrix
from scmend._anndata.concatenation import check_imputation_is_uniform
from scmend._anndata.counts import get_validated_counts
from scmend._anndata.keywords import LayerKey, get_layer_name
from scmend._anndata.ownership import is_imputation
from scmend._anndata.size_factors import read_size_factors
from scmend._matrix import (
    ImputedExpression,
    ImputedMatrix,
    NormalizedExpression,
    NotCountsError,
    ObservedExpression,
    ValidatedCounts,
    as_count_matrix,
    as_dense_array,
)
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Argument, Function, Message, Parameter, Value
from scmend._utils.types import FloatArray, IntArray

_COMPARED_CELL_COUNT = 20


def get_observed_expression(
    adata: AnnData, layer: LayerKey, values: str, context: ExecutionContext
) -> tuple[str | None, ObservedExpression]:
    """Return the name of the layer that was read, and its validated values.

    ``layer=None`` reads ``layers["counts"]`` if it exists and ``values`` allows counts, or else X.
    """
    if layer is None and values in {"auto", "counts"} and "counts" in adata.layers:
        layer = "counts"
    layer = get_layer_name(layer)
    _check_not_imputed(adata, layer)
    counts = as_count_matrix(get_layer(adata, layer), adata.var_names)
    try:
        observed = ObservedExpression.from_counts(counts, get_gene_mask(adata.var), values, context)
    except NotCountsError as error:
        error.subject = format_layer_name(layer)
        raise
    return layer, observed


def _check_not_imputed(adata: AnnData, layer: str | None) -> None:
    """Raise ``ValueError`` if ``layer`` is an imputation or a copy of one."""
    if is_imputation(adata, layer):
        msg = Message(
            t"{format_layer_name(layer)} holds imputed values, not observed ones. Pass "
            t"{Argument('imputed', layer)} instead."
        )
        raise ValueError(msg)
    matrix = get_layer(adata, layer)
    for key in adata.layers:
        if is_imputation(adata, key) and _is_copy_of_imputation(matrix, adata, key):
            msg = Message(
                t"{format_layer_name(layer)} is a copy of the imputed layer {Value(key)}. Set "
                t"{Parameter('layer')} to the observed values."
            )
            raise ValueError(msg)


def _is_copy_of_imputation(matrix: Any, adata: AnnData, key: str) -> bool:
    """Compare the first cells of two dense in-memory matrices, which is what assignment gives."""
    imputed = adata.layers[key]
    if not isinstance(matrix, np.ndarray) or not isinstance(imputed, np.ndarray):
        return False
    block = np.s_[:_COMPARED_CELL_COUNT, adata.var[f"{key}_filled"].to_numpy()]
    return bool(matrix[block].any()) and np.array_equal(matrix[block], imputed[block])


def get_imputation_parameters(adata: AnnData, key: str) -> dict[str, Any]:
    """Return ``uns[key]["params"]``; raise ``KeyError`` unless ``key`` is an imputation."""
    check_imputation_is_uniform(adata, key)
    if "params" not in adata.uns.get(key, ()) or not is_imputation(adata, key):
        msg = Message(
            t"The object holds no imputation {Value(key)}. Run {Function('scmend.pp.impute')} "
            t"first."
        )
        raise KeyError(msg)
    return adata.uns[key]["params"]


def read_imputation_input(
    adata: AnnData, key: str, context: ExecutionContext
) -> tuple[dict[str, Any], ValidatedCounts]:
    """Return the parameters of the imputation ``key`` and the counts that it was computed from."""
    check_anndata(adata)
    parameters = get_imputation_parameters(adata, key)
    validated = get_validated_counts(
        adata, parameters.get("layer"), context, check_counts=parameters.get("check_counts", True)
    )
    return parameters, validated


def get_log_size_factors(adata: AnnData, key: str, library_size: FloatArray) -> FloatArray:
    """Return the divisors (n_obs,) of the counts in the log-scale imputation ``key``."""
    if (size_factors := read_size_factors(adata, key)) is not None:
        return size_factors
    if (n_imputed_genes := adata.uns[key]["n_vars"]) != adata.n_vars:
        msg = Message(
            t"The imputation {Value(key)} was normalized over {n_imputed_genes:,} genes, and adata "
            t"now has {adata.n_vars:,}, so the library sizes differ. Call this before removing "
            t"genes."
        )
        raise ValueError(msg)
    return np.maximum(library_size, 1e-20) / adata.uns[key]["params"]["target_sum"]


def get_expression(
    adata: AnnData, key: str | None, observed: ObservedExpression, n_jobs: int | None
) -> NormalizedExpression:
    """Return the values of the imputation ``key``, or ``observed`` if ``key`` is ``None``."""
    if key is None:
        return observed
    scale = get_imputation_parameters(adata, key)["scale"]
    return ImputedExpression.from_observed(observed, create_block_reader(adata, key, n_jobs), scale)


def create_block_reader(
    adata: AnnData, key: str, n_jobs: int | None
) -> Callable[[IntArray, IntArray], Any]:
    """Return a function from cell and gene indices to the dense values of the imputation."""
    layer = adata.layers.get(key)
    lazy_matrix: ImputedMatrix | None
    if layer is None:
        # Verifying now finds counts that were moved to another layer.
        lazy_matrix = apply_to_compact_matrix(
            adata, key, lambda matrix: matrix.verify_counts(n_jobs), n_jobs
        )
    else:
        lazy_matrix = get_lazy_matrix(layer)

    def read_block(cell_indices: IntArray, gene_indices: IntArray) -> Any:
        if lazy_matrix is not None:
            return lazy_matrix.compute_block(cell_indices, gene_indices, n_jobs=1)
        return as_dense_array(layer[cell_indices][:, gene_indices])

    return read_block
