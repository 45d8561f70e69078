"""Find and validate the raw counts of an AnnData."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from string.templatelib import Template
from typing import Any

import numpy as np
from anndata import AnnData

from scmend._anndata.accessors import (
    as_lazy_array,
    check_layer_is_none,
    format_layer_name,
    get_gene_mask,
    get_layer_names,
    get_layer_or_none,
)
from scmend._anndata.keywords import LayerKey, get_layer_name
from scmend._anndata.ownership import is_imputation
from scmend._matrix import (
    CountMatrix,
    NotCountsError,
    ValidatedCounts,
    as_count_matrix,
    as_dense_array,
    check_cell_names,
    recover_size_factors,
    resolve_gene_mask,
    validate_counts,
)
from scmend._utils.context import ExecutionContext, open_context
from scmend._utils.errors import Argument, Message, PerInterface
from scmend._utils.types import BoolArray
from scmend._utils.validation import check_choice

_COMPARED_CELL_COUNT = 100
_SAMPLED_CELL_COUNT = 300


def get_validated_counts(
    data: Any, layer: LayerKey, context: ExecutionContext, *, check_counts: bool = True
) -> ValidatedCounts:
    """Validate the counts of an AnnData or of a matrix."""
    validate = partial(validate_counts, context=context, check_counts=check_counts)
    if isinstance(data, AnnData):
        is_gene = get_gene_mask(data.var)
        return resolve_counts_layer(data, layer, partial(validate, is_gene=is_gene))[1]
    check_layer_is_none(layer)
    counts = as_count_matrix(data)
    return validate(counts, resolve_gene_mask(None, counts.n_genes, counts.gene_names))


def resolve_counts_layer(
    adata: AnnData, layer: LayerKey, validate: Callable[[CountMatrix], ValidatedCounts]
) -> tuple[str | None, ValidatedCounts]:
    """Return the name and the counts of the first candidate layer that passes ``validate``.

    If none passes, raise a ``NotCountsError`` that names the matrices that do hold counts.
    """
    check_cell_names(adata.obs_names)
    candidates = _list_candidate_layers(adata, layer)
    errors = []
    for name in candidates:
        try:
            return name, validate(as_count_matrix(get_layer_or_none(adata, name), adata.var_names))
        except NotCountsError as error:
            note = ", which holds imputed values," if is_imputation(adata, name) else ""
            errors.append(replace(error, subject=format_layer_name(name) + note))
    has_raw_genes = adata.raw is not None and adata.raw.var_names.equals(adata.var_names)
    if layer is None and has_raw_genes and are_counts_only_in_raw(adata):
        return "raw", validate(as_count_matrix(adata.raw.X, adata.var_names))
    if not errors:
        raise ValueError(Message(t"X is empty. {_describe_count_locations(adata, [])}"))
    first_error, *other_errors = errors
    # An error about a single feature has its own remedy.
    if first_error.advice != NotCountsError.advice:
        raise first_error
    other_findings = sum((t"{error.subject} {error.finding}. " for error in other_errors), t"")
    advice = _describe_count_locations(adata, candidates)
    raise replace(first_error, advice=Message(t"{other_findings}{advice}"))


def are_counts_only_in_raw(adata: AnnData) -> bool:
    """Return whether ``raw`` holds counts and X and the layers do not, by their first cells."""

    def starts_with_counts(matrix: Any, var: Any) -> bool:
        first_rows = as_lazy_array(matrix)[:_SAMPLED_CELL_COUNT]
        return _holds_counts(first_rows, get_gene_mask(var))

    if adata.raw is None or "raw" in adata.layers:
        return False
    matrices = [get_layer_or_none(adata, name) for name in (None, *get_layer_names(adata))]
    if any(matrix is not None and starts_with_counts(matrix, adata.var) for matrix in matrices):
        return False
    return starts_with_counts(adata.raw.X, adata.raw.var)


def _list_candidate_layers(adata: AnnData, layer: LayerKey) -> list[str | None]:
    """Return the layers that may hold the counts, the most likely first. ``None`` is X."""
    if (name := get_layer_name(layer)) is not None:
        check_choice("layer", name, get_layer_names(adata), KeyError)
        return [name]
    candidates: list[str | None] = [] if adata.X is None else [None]
    if layer is None and "counts" in adata.layers:
        candidates.insert(0 if _is_x_normalized(adata) else 1, "counts")
    return candidates


def _is_x_normalized(adata: AnnData) -> bool:
    """Return whether the first cells of X are ``layers["counts"]`` over size factors.

    The values of a few highly expressed genes can pass for counts when they are checked alone.
    """

    def read_first_rows(layer: str | None) -> Any:
        return as_dense_array(as_lazy_array(get_layer_or_none(adata, layer))[:_COMPARED_CELL_COUNT])

    if (matrix := get_layer_or_none(adata, None)) is None or matrix.dtype.kind != "f":
        return False
    values = read_first_rows(None)
    if np.array_equal(values, np.rint(values)):
        return False
    counts = read_first_rows("counts")
    return recover_size_factors(counts, values, get_gene_mask(adata.var)) is not None


def _describe_count_locations(adata: AnnData, rejected_layers: list[str | None]) -> Template:
    """Return advice that names the other matrices of ``adata`` that hold counts."""
    is_gene = get_gene_mask(adata.var)
    locations = [
        t"{format_layer_name(name)} (pass {Argument('layer', name)})"
        for name in get_layer_names(adata)
        if name not in rejected_layers and _holds_counts(adata.layers[name], is_gene)
    ]
    if None not in rejected_layers and _holds_counts(adata.X, is_gene):
        locations.insert(0, t"X (the default)")
    if adata.raw is not None and _holds_counts(adata.raw.X, get_gene_mask(adata.raw.var)):
        remedy = PerInterface("impute adata.raw.to_adata()", cli=t"pass {Argument('layer', 'raw')}")
        locations.append(t"raw ({remedy})")
    if not locations:
        example = PerInterface(", with adata.layers['counts'] = adata.X.copy()", cli="")
        return (
            t"No counts were seen in X, the layers or raw. Keep them before normalizing{example}."
        )
    joined = sum((t" and {location}" for location in locations[1:]), locations[0])
    return t"Counts were seen in {joined}."


def _holds_counts(matrix: Any, is_gene: BoolArray) -> bool:
    try:
        with open_context("searching for counts", n_jobs=1) as context:
            validate_counts(as_count_matrix(matrix), is_gene, context, check_counts=True)
    except NotCountsError, TypeError:
        return False
    return True
