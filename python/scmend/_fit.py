"""``scmend.fit``."""

from collections.abc import Sequence
from typing import Any

from anndata import AnnData
from anndata.acc import LayerAcc

from scmend._anndata import (
    Columns,
    check_layer_is_none,
    fit_layer,
    get_batch_labels,
    get_rna_modality,
    resolve_keyword,
)
from scmend._matrix import as_count_matrix
from scmend._models import Model, fit_or_apply, is_auto, validate_options
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.types import BoolArray, SeedLike


def fit(
    counts: Any,
    *,
    method: str | None = None,
    layer: str | None = None,
    batch_key: str | Sequence[str] | None = "auto",
    use: LayerAcc | str | None = None,
    batch: Columns | None = "auto",
    groups: Any = None,
    is_gene: BoolArray | None = None,
    gene_names: Sequence[str] | None = None,
    check_counts: bool = True,
    device: str = "auto",
    n_jobs: int | None = None,
    rng: SeedLike = 0,
    **method_options: Any,
) -> Model:
    """Fit a model of the genes, to save or to apply to other cells.

    Parameters
    ----------
    counts
        An AnnData, or raw counts of shape (n_cells, n_genes): a NumPy, SciPy sparse, dask, h5py or
        zarr array, a DataFrame or an :func:`anndata.io.sparse_dataset`.
    method
        ``"thinning"``, the default, or ``"deepimpute"``.
    layer
        The layer of an AnnData that holds the counts. ``None`` is ``X`` if that holds counts, and
        else ``layers["counts"]``.
    batch_key
        One or more ``obs`` columns of an AnnData that define the groups. ``"auto"`` uses those with
        conventional sample names, unless ``groups`` is given. ``None`` uses no groups.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    batch
        scanpy's spelling of ``batch_key``: one or more accessors, such as ``"obs.donor"``.
    groups
        One label for each cell, or a table of labels, such as donor and condition. Differences
        between the groups are preserved.
    is_gene
        Which columns are genes, of shape (n_genes,). The others pass through, and do not count
        toward library sizes. ``None`` decides by the names and the feature types.
    gene_names
        The column names of a matrix, by which the genes of other cells are matched. An AnnData or
        a DataFrame has its own.
    check_counts
        ``False`` accepts values that look normalized or log-transformed.
    device
        ``"cpu"``, ``"cuda"`` or ``"auto"``, which is the CPU.
    n_jobs
        The number of threads. ``None`` is all the cores that the process may use.
    rng
        A seed or a :class:`numpy.random.Generator`.
    **method_options
        Method-specific options; see :func:`scmend.pp.impute`.

    Returns
    -------
    A :class:`scmend.Model`, for ``pp.impute(adata, model=model)`` or ``model.apply(counts)``.

    Raises
    ------
    NotCountsError
        If the values are not counts.
    TypeError
        If an option is unknown, or does not apply to the type of ``counts``.

    Examples
    --------
    >>> import numpy as np, scmend
    >>> counts = np.random.default_rng(0).poisson(2, (60, 40))
    >>> model = scmend.fit(counts[:50])
    >>> model.apply(counts[50:]).block().shape
    (10, 40)
    """
    options = validate_options(
        method=method,
        check_counts=check_counts,
        device=device,
        n_jobs=n_jobs,
        rng=rng,
        method_options=method_options,
        parameter_names=tuple(fit.__kwdefaults__ or ()),
        has_output=False,
    )
    counts = get_rna_modality(counts)
    layer = resolve_keyword(counts, "layers", use=use, layer=layer)
    batch_key = resolve_keyword(counts, "obs", default="auto", batch=batch, batch_key=batch_key)
    names_columns = batch_key is not None and not is_auto(batch_key)
    if not isinstance(counts, AnnData):
        check_layer_is_none(layer)
        if names_columns:
            msg = t"{Argument('batch_key', batch_key)} requires an AnnData. For a matrix, pass "
            raise TypeError(Message(msg + t"the labels as {Parameter('groups')}."))
        return fit_or_apply(as_count_matrix(counts, gene_names), options, groups, is_gene).model
    if gene_names is not None:
        msg = t"{Parameter('gene_names')} applies only to a matrix; an AnnData has var_names."
        raise TypeError(Message(msg))
    if groups is None:
        groups = get_batch_labels(counts, batch_key, options)
    elif names_columns:
        msg = t"Pass either {Parameter('batch_key')} or {Parameter('groups')}, not both."
        raise TypeError(Message(msg))
    _, result = fit_layer(counts, options, layer, groups, is_gene)
    return result.model
