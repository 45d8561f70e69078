"""``get.imputed`` and ``get.lazy_layer``."""

from typing import TYPE_CHECKING

import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc

from scmend._anndata import (
    GeneMask,
    apply_to_compact_matrix,
    get_gene_indices,
    get_lazy_matrix,
    resolve_keyword,
)
from scmend._matrix import ImputedMatrix, as_dense_array
from scmend._utils.memory import check_memory
from scmend._utils.types import FloatArray

if TYPE_CHECKING:
    import dask.array as da


def imputed(
    adata: AnnData,
    genes: GeneMask,
    *,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return the imputed values of selected genes in all cells.

    The values come from the layer or, if there is none, from the compact form. Only the selected
    genes are computed.

    Parameters
    ----------
    adata
        An object that :func:`scmend.pp.impute` has written to, or a subset of one.
    genes
        One or more of its ``var_names``, or a boolean mask of shape (n_vars,).
    key
        The ``key_added`` of that call.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    n_jobs
        The number of threads. ``None`` is all the cores that the process may use.

    Returns
    -------
    A float32 DataFrame of shape (n_obs, n_selected_genes), with columns in the order of ``genes``.

    Raises
    ------
    KeyError
        If a gene is unknown, or ``adata`` has no result under ``key``.
    ChangedCountsError
        If the values must be computed, and the counts have changed since they were imputed.

    Examples
    --------
    >>> import anndata, numpy as np, scmend
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> scmend.pp.impute(adata)
    >>> scmend.get.imputed(adata, ["3", "7"]).shape
    (50, 2)
    """
    key = resolve_keyword(adata, "layers", default="imputed", use=use, key=key)
    columns = get_gene_indices(adata, genes)
    check_memory((adata.n_obs, len(columns)))

    def compute_columns(matrix: ImputedMatrix) -> FloatArray:
        return matrix.compute_block(None, columns, n_jobs=n_jobs)

    if (layer := adata.layers.get(key)) is None:
        values = apply_to_compact_matrix(adata, key, compute_columns, n_jobs)
    elif (lazy_matrix := get_lazy_matrix(layer)) is not None:
        values = compute_columns(lazy_matrix)
    else:
        values = as_dense_array(layer[:, columns])
    return pd.DataFrame(values, adata.obs_names, adata.var_names[columns], copy=False)


def lazy_layer(
    adata: AnnData,
    *,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    n_jobs: int | None = None,
) -> da.Array:
    """Restore the dask layer of an object in the compact form, such as one read from a file.

    The counts are verified now, which takes one pass over them.

    Parameters
    ----------
    adata
        An object with the compact form of :func:`scmend.pp.impute`, or a subset of one.
    key
        The ``key_added`` of that call.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    n_jobs
        The number of threads. ``None`` is all the cores that the process may use.

    Returns
    -------
    A float32 dask array of shape (n_obs, n_vars), to assign to ``adata.layers[key]``.

    Raises
    ------
    KeyError
        If ``adata`` has no compact form under ``key``.
    ChangedCountsError
        If the counts have changed since they were imputed.

    Examples
    --------
    >>> import anndata, numpy as np, scmend
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> scmend.pp.impute(adata, lazy=True)
    >>> del adata.layers["imputed"]
    >>> scmend.get.lazy_layer(adata).shape
    (50, 40)
    """
    from scmend._matrix.imputed_dask import to_dask_array

    key = resolve_keyword(adata, "layers", default="imputed", use=use, key=key)
    return apply_to_compact_matrix(
        adata, key, lambda matrix: to_dask_array(matrix.verify_counts(n_jobs)), n_jobs
    )
