"""``pp.impute``."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc
from numpy.typing import NDArray
from scipy import sparse

from scmend import _anndata
from scmend._anndata import Columns, GeneMask
from scmend._matrix import as_count_matrix, check_scale, is_text_column, resolve_scale
from scmend._models import (
    FitOptions,
    Imputation,
    Model,
    OutputForm,
    fit_or_apply,
    has_posterior,
    is_auto,
    validate_options,
)
from scmend._utils.errors import Argument, Message
from scmend._utils.memory import preallocate_output
from scmend._utils.types import BoolArray, FloatArray, SeedLike
from scmend.r._objects import convert_to_anndata, get_r_size_factors, is_r_object, store_in_r_object

if TYPE_CHECKING:
    import dask.array as da

type _Matrix = NDArray[Any] | sparse.spmatrix | sparse.sparray


@overload
def impute(data: pd.DataFrame, *, lazy: Literal[False] = False, **options: Any) -> pd.DataFrame: ...
@overload
def impute(  # type: ignore[overload-cannot-match]  # pandas is untyped here
    data: _Matrix, *, lazy: Literal[False] = False, **options: Any
) -> NDArray[np.float32]: ...
@overload
def impute(data: _Matrix | pd.DataFrame, *, lazy: Literal[True], **options: Any) -> da.Array: ...
@overload
def impute(data: AnnData, *, out: Literal[True], **options: Any) -> Any: ...
@overload
def impute(data: AnnData, *, copy: Literal[False] = False, **options: Any) -> None: ...
@overload
def impute(data: AnnData, *, copy: Literal[True], **options: Any) -> AnnData: ...
@overload
def impute(data: object, **options: Any) -> Any: ...
def impute(
    data: Any,
    *,
    method: str | None = None,
    layer: str | None = None,
    key_added: str = "imputed",
    batch_key: str | Sequence[str] | None = "auto",
    mask_var: BoolArray | str | Sequence[str] | None = None,
    use: LayerAcc | str | None = None,
    out: LayerAcc | str | bool = False,
    batch: Columns | None = "auto",
    mask: GeneMask | None = None,
    estimate: str | None = None,
    scale: str = "counts",
    target_sum: float | None = None,
    check_counts: bool = True,
    model: Model | str | PathLike[str] | None = None,
    lazy: bool = False,
    device: str = "auto",
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    copy: bool = False,
    **method_options: Any,
) -> Any:
    """Estimate the expression behind raw counts.

    Use the result for plots, embeddings and trajectories. Test for differences with
    :func:`scmend.tl.compare_groups`: smoothing makes p-values too small.

    Parameters
    ----------
    data
        An :class:`~anndata.AnnData`, or an array, sparse matrix or DataFrame of shape
        (n_cells, n_genes). An rpy2 SummarizedExperiment or Seurat object is returned with a new
        assay; ``layer`` then names the assay to read. Counts that are backed, in zarr or in dask
        are read in blocks. A MuData is imputed through its RNA modality. Features that are not
        genes by their name or by ``var["feature_types"]``, such as antibodies and control probes,
        pass through: they do not count toward library sizes, and only ``scale`` applies.
    method
        ``"thinning"``, which tunes itself, or ``"deepimpute"``. ``None`` is the method of
        ``model``, or ``"thinning"`` without one.
    layer
        The layer of the counts. ``None`` is ``X`` if that holds counts, else ``layers["counts"]``,
        else ``raw`` if that has the same genes and no layer holds counts.
    key_added
        The key of all fields that are written. An earlier scmend result under this key is
        replaced, with all its fields.
    batch_key
        One or more ``obs`` columns, such as donor and condition. Differences between their
        groups are preserved; nothing is batch-corrected. ``"auto"`` uses the columns with
        conventional sample names, such as ``sample``, ``donor_id`` or ``orig.ident``, and is
        ignored for a matrix and by a method without groups. ``None`` uses no groups.
    mask_var
        The genes to output: a boolean array, a boolean ``var`` column or gene names. All genes
        inform the fit. The layer is then sparse, and the other genes keep their observed values.
        For a matrix, only the selected columns are returned.
    use, out, batch, mask
        scanpy's spellings of the four options above. They take :mod:`anndata.acc` accessors or
        their strings: ``use="layers.counts"`` or ``use="X"``, ``out="layers.imputed"``,
        ``batch="obs.donor"`` or a list, and ``mask="var.highly_variable"`` or a boolean array.
        ``out=True`` stores nothing, and returns the values of the layer.
    estimate
        ``"posterior"``, the default, combines the model with the cell's own counts. ``"smooth"``
        is the model alone. ``"draw"`` is one sample from the posterior.
    scale
        ``"counts"``: expected counts at each cell's library size. ``"log1p"``: their natural
        log1p, after normalization.
    target_sum
        The library size that ``scale="log1p"`` normalizes to. ``None`` uses the size factors of
        ``X``, if that holds the normalized counts of a layer, and else the median library size
        of the cells, without empty droplets. An R object's own size factors are used likewise.
    check_counts
        ``False`` accepts values that look normalized or log-transformed.
    model
        A model from :func:`scmend.fit`, or the path of a saved one, to use instead of fitting.
        Genes are matched by name.
    lazy
        Return a dask array, which computes only the values that are read. Use it if the dense
        result does not fit in memory.
    device
        ``"cpu"``, ``"cuda"`` or ``"auto"``, which is the CPU.
    n_jobs
        The number of threads. ``None`` is all the cores that the process may use. The result does
        not depend on it.
    rng
        A seed or a :class:`numpy.random.Generator`.
    copy
        Return a modified copy of the AnnData, and leave ``data`` unchanged.
    **method_options
        Method-specific options. ``"thinning"`` has ``dropout``: ``"auto"`` corrects for zero
        inflation if a test detects it, and ``True`` or ``False`` overrides the test.
        ``"deepimpute"`` has the published ones, which docs/deepimpute.md lists.

    Returns
    -------
    For a matrix, a float32 array, a DataFrame for a DataFrame, or with ``lazy`` a dask array.
    For an AnnData, ``None`` or the copy, with these fields, in which ``imputed`` stands for
    ``key_added``:

    ``layers["imputed"]``
        float32 of shape (n_obs, n_vars): dense; CSR with ``mask_var``; a dask array with ``lazy``.
    ``obsm["X_imputed_latent"]``
        The latent representation, for ``sc.pp.neighbors(adata, use="obsm.X_imputed_latent")``.
    ``obs["imputed_model_id"]``
        Identifies the model and the scale, to detect cells that were imputed separately.
    ``obs["imputed_size_factor"]``
        The size factors of ``X``, if they were used.
    ``var["imputed_structured"]``
        Whether the gene varies beyond library size and sampling noise.
    ``var["imputed_differs_by_group"]``
        Whether it differs between the ``batch_key`` groups.
    ``var["imputed_own_weight"]``
        The weight of a typical cell's own count in its posterior; the rest is the model's.
    ``var["imputed_filled"]``
        Whether its column of the layer is imputed, not observed.
    ``uns["imputed"]``
        The parameters, under ``"params"``; the results of the fit, under ``"fit"``; and scmend's
        ``"version"``.
    ``uns["imputed"]["model"]``, ``obsm["imputed_cells"]``, ``varm["imputed_genes"]``
        The compact form, which :func:`scmend.get.posterior_sd` and the other functions of ``get``
        read. ``"deepimpute"`` stores it only with ``lazy``.

    Raises
    ------
    NotCountsError
        If the values are not counts.
    MemoryError
        Before the fit, if the result cannot fit in memory.
    ValueError
        If an option is invalid, or ``key_added`` would overwrite data that scmend did not write.
    TypeError
        If both spellings of an option are passed, or an accessor is of the wrong kind.
    KeyError
        If ``layer``, ``batch_key`` or ``mask_var`` names something that does not exist.

    Examples
    --------
    >>> import anndata, numpy as np, scmend
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> scmend.pp.impute(adata, scale="log1p")
    >>> adata.layers["imputed"].shape
    (50, 40)
    """
    options = validate_options(
        method=method,
        model=model,
        estimate=estimate,
        check_counts=check_counts,
        device=device,
        n_jobs=n_jobs,
        rng=rng,
        method_options=method_options,
        parameter_names=tuple(impute.__kwdefaults__ or ()),
    )
    check_scale(scale, target_sum)
    mdata = None
    if _anndata.is_mudata(data):
        mdata = data.copy() if copy and out is not True else None
        data = _anndata.get_rna_modality(data if mdata is None else mdata)
        copy = False
    layer = _anndata.resolve_keyword(data, "layers", use=use, layer=layer)
    key_added = _anndata.resolve_keyword(
        data, "layers", default="imputed", out=out, key_added=key_added
    )
    batch_key = _anndata.resolve_keyword(
        data, "obs", default="auto", batch=batch, batch_key=batch_key
    )
    mask_var = _anndata.resolve_keyword(data, "var", mask=mask, mask_var=mask_var)
    size_factors = None
    if is_r_object(data):
        if lazy:
            msg = t"An R object cannot hold a dask array. Use the R package's lazy = TRUE."
            raise ValueError(Message(msg))
        # R checks the key's ownership in its own object.
        _anndata.check_key_name(key_added)
        adata, assay = convert_to_anndata(
            data, _anndata.get_layer_name(layer), None if out is True else key_added
        )
        if scale == "log1p" and target_sum is None:
            size_factors = get_r_size_factors(data, assay)
        layer = None
        copy = False
    elif isinstance(data, AnnData):
        adata = data
        if out is not True:
            _anndata.check_key(adata, "impute", key_added, layer)
            _anndata.check_writable(adata, copy=copy)
    else:
        _anndata.check_layer_is_none(layer)
        if batch_key is not None and not is_auto(batch_key):
            msg = t"{Argument('batch_key', batch_key)} requires an AnnData. For a matrix, use "
            msg += t"scmend.fit(counts, groups=labels).apply(counts, groups=labels).block()."
            raise TypeError(Message(msg))
        return _impute_matrix(data, options, mask_var, scale, target_sum, lazy=lazy)

    gene_mask = _anndata.resolve_mask_var(adata.var, mask_var)
    form: OutputForm = "lazy" if lazy else "dense" if gene_mask is None else "sparse"
    with _reserve_output(form, adata.shape, n_jobs) as buffer:
        layer, imputation = _anndata.impute_layer(
            adata,
            options,
            layer=layer,
            batch_key=batch_key,
            mask=gene_mask,
            is_sparse=form == "sparse",
            scale=scale,
            target_sum=target_sum,
            size_factors=size_factors,
        )
    values = imputation.compute_values(form, buffer)
    source = _anndata.format_layer_name(layer)
    if out is True:
        imputation.log_summary(source, "the returned value", lazy=lazy)
        return values
    compact = lazy or has_posterior(options.model_class.method)
    adata_copy = _anndata.store_imputation(
        adata, imputation, values, key=key_added, layer=layer, compact=compact, copy=copy
    )
    imputation.log_summary(source, _anndata.format_layer_name(key_added), lazy=lazy)
    if is_r_object(data):
        return store_in_r_object(data, adata, assay, key_added)
    return adata_copy if mdata is None else mdata


def _impute_matrix(
    matrix: Any,
    options: FitOptions,
    mask_var: Any,
    scale: str,
    target_sum: float | None,
    *,
    lazy: bool,
) -> Any:
    """Return the imputed columns ``mask_var`` of a matrix or a DataFrame."""
    counts = as_count_matrix(matrix)
    is_dataframe = isinstance(matrix, pd.DataFrame)
    is_text = is_text_column(matrix) if is_dataframe else np.zeros(counts.n_genes, bool)
    columns = matrix.columns[~is_text] if is_dataframe else pd.RangeIndex(counts.n_genes)
    mask = _anndata.resolve_mask_var(pd.DataFrame(index=columns), mask_var)
    columns = columns if mask is None else columns[mask]
    form: OutputForm = "lazy" if lazy else "dense"
    with _reserve_output(form, (counts.shape[0], len(columns)), options.n_jobs) as out:
        result = fit_or_apply(counts, options)
    log_base = math.e if scale == "log1p" else None
    output_scale = resolve_scale(result.library_size, log_base, target_sum=target_sum)
    imputation = Imputation(result, options, output_scale, mask)
    values = imputation.compute_values(form, out)
    imputation.log_summary("the matrix", "the returned value", lazy=lazy)
    if lazy:
        return values if mask is None else values[:, mask]
    if not is_dataframe:
        return values
    frame = pd.DataFrame(values, matrix.index, columns, copy=False)
    if mask is None:
        for index in np.flatnonzero(is_text):
            frame.insert(
                index, matrix.columns[index], matrix.iloc[:, index].array, allow_duplicates=True
            )
    return frame


def _reserve_output(
    form: OutputForm, shape: tuple[int, int], n_jobs: int | None
) -> AbstractContextManager[FloatArray | None]:
    """Allocate a dense output while the model is fitted; yield ``None`` for any other form."""
    return preallocate_output(shape, n_jobs) if form == "dense" else nullcontext()
