"""The functions that R calls to fit and impute. An omitted option keeps the core's default."""

import io
import math
from ctypes import POINTER, c_double
from typing import Any

import numpy as np
import pandas as pd

from scmend._evaluation import check_correlation_size, compute_expression_correlation
from scmend._matrix import ImputedMatrix, OutputScale, Scale, estimate_sparse_bytes, resolve_scale
from scmend._models import (
    CompactResult,
    FitOptions,
    Imputation,
    Result,
    check_has_posterior,
    describe_fit,
    fit_or_apply,
    has_posterior,
    load,
    read_model,
    select_sample_columns,
    split_options,
    validate_options,
)
from scmend._r_bridge.inputs import to_count_matrix, to_gene_mask, to_group_labels, to_zero_based
from scmend._r_bridge.interface import R_INTERFACE
from scmend._utils.atomic import write_atomically
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.indexing import iter_slices
from scmend._utils.logging import logger
from scmend._utils.memory import check_memory
from scmend._utils.types import BoolArray, FloatArray

#: A dgCMatrix has 32-bit indices.
_MAX_SPARSE_NNZ = 2**31 - 1
_BLOCK_VALUE_COUNT = 2**25
_HDF5_CHUNK_VALUE_COUNT = 2**17


def fit_model(counts: Any, source: str, options: dict[str, Any], **metadata: Any) -> bytearray:
    """Fit a model, and return it serialized."""
    fit_options = _validate_r_options(options, has_output=False)
    result, group_columns = _fit_counts(counts, fit_options, **metadata)
    logger.info(Message(t"{describe_fit(result, fit_options, source, group_columns)}."))
    return bytearray(result.model.to_bytes())


def correlate_genes(
    counts: Any,
    source: str,  # noqa: ARG001
    options: dict[str, Any],
    genes: Any,
    *,
    log: bool,
    **metadata: Any,
) -> FloatArray:
    """Return the correlations of the expression of the one-based ``genes``."""
    genes = to_zero_based(genes)
    check_correlation_size(len(genes))
    fit_options = _validate_r_options(options, has_output=False)
    check_has_posterior(fit_options.model_class.method)
    result, _ = _fit_counts(counts, fit_options, **metadata)
    return compute_expression_correlation(result, genes, log=log, n_jobs=fit_options.n_jobs)


def _fit_counts(
    counts: Any,
    options: FitOptions,
    gene_names: list[str] | None = None,
    feature_types: Any = None,
    outer_cell_names: list[str] | None = None,
    groups: Any = None,
    annotations: Any = None,
) -> tuple[Result, list[str]]:
    """Fit or apply a model; return the result, and the names of the columns of the groups."""
    labels = _resolve_groups(groups, annotations, options)
    counts = to_count_matrix(counts, gene_names, outer_cell_names)
    result = fit_or_apply(counts, options, labels, to_gene_mask(counts, feature_types))
    return result, [] if labels is None else list(labels)


def impute_counts(
    counts: Any,
    source: str,
    options: dict[str, Any],
    form: str,
    scale: dict[str, Any],
    genes: Any = None,
    fit_genes: Any = None,
    assay_name: str | None = None,
    path: str | None = None,
    gene_names: list[str] | None = None,
    feature_types: Any = None,
    outer_cell_names: list[str] | None = None,
    groups: Any = None,
    annotations: Any = None,
) -> dict[str, Any]:
    """Fit or apply a model, and return the values in ``form`` with their annotations.

    ``"dense"`` returns a handle from which R fills a dense matrix of the one-based ``genes``.
    ``"sparse"``, ``"lazy"`` and ``"file"`` have all genes; those outside ``genes`` stay observed.
    The fit reads the one-based ``fit_genes``, or all genes if that is ``None``.
    """
    fit_options = _validate_r_options(options, has_output=True)
    counts = to_count_matrix(counts, gene_names, outer_cell_names)
    n_cells, n_genes = counts.shape
    genes = np.arange(n_genes) if genes is None else to_zero_based(genes)
    if form == "dense":
        check_memory((n_cells, len(genes)), 8 * n_cells * len(genes))
    elif form == "sparse":
        _check_sparse_size(counts.reader.n_stored, n_cells, len(genes))

    labels = _resolve_groups(groups, annotations, fit_options)
    is_gene = to_gene_mask(counts, feature_types)
    if fit_genes is not None:
        is_gene = is_gene & np.isin(np.arange(n_genes), to_zero_based(fit_genes))
    result = fit_or_apply(counts, fit_options, labels, is_gene)
    imputation = Imputation(
        result,
        fit_options,
        _resolve_r_scale(result.library_size, **scale),
        np.isin(np.arange(n_genes), genes),
        [] if labels is None else list(labels),
    )
    values: Any = None
    if form == "dense":
        values = imputation.matrix
    elif form == "sparse":
        _check_sparse_size(result.nnz, n_cells, len(genes))
        values = imputation.compute_values("sparse").astype(np.float64).T
    elif form == "file":
        assert path is not None
        _write_hdf5(imputation.matrix, path, fit_options.n_jobs)
    model_has_posterior = has_posterior(result.model.method)
    compact = None
    if form == "lazy" or model_has_posterior:
        fields = CompactResult.from_result(result)._asdict()
        compact = {name: bytearray(records) for name, records in fields.items()}
    target = "the returned matrix" if assay_name is None else f'the assay "{assay_name}"'
    imputation.log_summary(source, path or target, lazy=form == "lazy")
    return {
        "values": values,
        "compact": compact,
        "has_posterior": model_has_posterior,
        "latent": result.latent,
        "identifier": imputation.identifier,
        "gene_summary": imputation.summarize_genes(),
        "fit": result.model.findings(),
        "method": result.model.method,
        "estimate": fit_options.estimate,
        "group_columns": list(imputation.group_columns),
        "size_factors": imputation.scale.transform.size_factors,
    }


def open_compact_result(
    counts: Any,
    compact: dict[str, bytearray],
    estimate: str | None = None,
    filled: BoolArray | None = None,
    size_factors: FloatArray | None = None,
    log_base: float | None = None,
    n_jobs: int | None = None,
) -> ImputedMatrix:
    """Return a handle on the values of a compact result, or of a subset of its cells or genes."""
    counts = to_count_matrix(counts)
    n_cells, n_genes = counts.shape
    compact_result = CompactResult(
        np.frombuffer(compact["model"], np.uint8),
        np.frombuffer(compact["cells"], np.uint8).reshape(n_cells, -1),
        np.frombuffer(compact["genes"], np.uint8).reshape(n_genes, -1),
    )
    return compact_result.to_result(counts, n_jobs).to_imputed_matrix(
        estimate=estimate,
        scale=Scale(size_factors, log_base),
        filled=None if filled is None else np.array(filled, bool),
    )


def write_block(
    values: ImputedMatrix, cells: Any, genes: Any, out: FloatArray, n_jobs: int | None = None
) -> None:
    """Write the one-based ``cells`` and ``genes`` to ``out``, which shares an R matrix's memory."""
    cells = to_zero_based(cells)
    genes = to_zero_based(genes)
    if out.shape != (len(genes), len(cells)) or out.dtype != float or not out.flags.f_contiguous:
        msg = f"out must be a column-major float64 matrix; got {out.dtype} of shape {out.shape}."
        raise TypeError(msg)
    # reticulate marks the array read-only, and converting a result would take longer than the fit.
    target = np.ctypeslib.as_array(out.ctypes.data_as(POINTER(c_double)), out.shape[::-1])
    block_height = max(1, _BLOCK_VALUE_COUNT // len(genes))
    buffer = np.empty((min(block_height, len(cells)), len(genes)), np.float32)
    for span in iter_slices(len(cells), block_height):
        block = buffer[: span.stop - span.start]
        target[span] = values.compute_block(cells[span], genes, out=block, n_jobs=n_jobs)


def save_model(model: bytearray, path: str) -> None:
    """Validate a serialized model, and write it to ``path``."""
    read_model(io.BytesIO(model)).save(path)


def load_model(path: str) -> bytearray:
    """Validate the model in ``path``, and return it serialized."""
    return bytearray(load(path).to_bytes())


def _validate_r_options(options: dict[str, Any], *, has_output: bool) -> FitOptions:
    # R passes these from named arguments, so they are not suggested for a misspelled option.
    named_arguments = {name: options.pop(name) for name in ("n_jobs", "rng") if name in options}
    model = read_model(io.BytesIO(options.pop("model"))) if "model" in options else None
    parameter_names = ["method", "check_counts", "device"]
    if has_output:
        parameter_names.append("estimate")
    arguments = split_options(options, parameter_names)
    # The error for a misspelled option suggests these names.
    arguments["parameter_names"] = [Parameter(name).render(R_INTERFACE) for name in parameter_names]
    return validate_options(
        **arguments,
        **named_arguments,
        model=model,
        has_output=has_output,
    )


def _resolve_groups(groups: Any, annotations: Any, options: FitOptions) -> pd.DataFrame | None:
    """Return the columns ``groups``, or else those that "auto" selects from ``annotations``."""
    if groups is not None or not annotations:
        return to_group_labels(groups)
    table = to_group_labels(annotations)
    return None if table is None else select_sample_columns(table, options)


def _check_sparse_size(nnz: int, n_cells: int, n_selected: int) -> None:
    if (max_nnz := nnz + n_cells * n_selected) > _MAX_SPARSE_NNZ:
        msg = (
            t"The result has up to {max_nnz:,} values, and a dgCMatrix holds {_MAX_SPARSE_NNZ:,}. "
            t"Pass {Argument('lazy', value=True)} or {Parameter('path')}, or select fewer genes."
        )
        raise ValueError(Message(msg))
    # The values exist in float32 and in float64 here, and then in R.
    check_memory((n_cells, n_selected), 4 * estimate_sparse_bytes(nnz, n_cells, n_selected))


def _resolve_r_scale(
    library_size: FloatArray,
    *,
    log_base: float | None = None,
    size_factors: FloatArray | None = None,
    target_sum: float | None = None,
    center: bool = False,
) -> OutputScale:
    """Resolve R's scale arguments. ``center`` rescales the size factors to a mean of 1."""
    if center:
        size_factors = np.asarray(library_size if size_factors is None else size_factors)
        if size_factors.any():
            size_factors = size_factors / size_factors.mean()
    return resolve_scale(
        library_size,
        log_base,
        target_sum=target_sum,
        size_factors=None if size_factors is None else np.asarray(size_factors),
        size_factor_source="the cells",
    )


def _write_hdf5(matrix: ImputedMatrix, path: str, n_jobs: int | None) -> None:
    """Write ``matrix`` to the dataset "imputed" of a new HDF5 file, one row of chunks at a time."""
    import h5py

    n_cells, n_genes = shape = matrix.counts.shape
    chunk_height = min(n_cells, 2 ** int(math.log2(max(_BLOCK_VALUE_COUNT // n_genes, 1))))
    chunk_width = min(n_genes, max(1, _HDF5_CHUNK_VALUE_COUNT // chunk_height))
    with write_atomically(path) as temporary_path, h5py.File(temporary_path, "w") as file:
        dataset = file.create_dataset(
            "imputed", shape, np.float32, chunks=(chunk_height, chunk_width)
        )
        for span in iter_slices(n_cells, chunk_height):
            dataset[span] = matrix.compute_block(span, None, n_jobs=n_jobs)
