"""``get.posterior_sd``, ``get.posterior_interval`` and ``get.expression_probability``."""

import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc

from scmend._anndata import (
    GeneMask,
    apply_to_compact_matrix,
    check_anndata,
    get_gene_indices,
    get_imputation_parameters,
    resolve_keyword,
)
from scmend._models import PosteriorSummary, check_has_posterior


def posterior_sd(
    adata: AnnData,
    genes: GeneMask,
    *,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return the posterior standard deviation of expression, on the scale of the stored result.

    Parameters
    ----------
    adata
        An object that :func:`scmend.pp.impute` has written to with the default method, or a subset
        of one. It must still have the counts.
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
    A float32 DataFrame of shape (n_obs, n_selected_genes).
    A feature that the model does not cover, such as an antibody, has NaN.

    Raises
    ------
    KeyError
        If a gene is unknown, or ``adata`` has no compact form under ``key``.
    ValueError
        If the method has no posterior.
    ChangedCountsError
        If the counts have changed since they were imputed.

    Examples
    --------
    >>> import anndata, numpy as np, scmend
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> scmend.pp.impute(adata)
    >>> scmend.get.posterior_sd(adata, ["3", "7"]).shape
    (50, 2)
    """
    return _compute_tables(adata, genes, key, use, PosteriorSummary.for_sd(), n_jobs)[0]


def posterior_interval(
    adata: AnnData,
    genes: GeneMask,
    level: float = 0.9,
    *,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    n_jobs: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return equal-tailed credible intervals of expression, on the scale of the stored result.

    Parameters
    ----------
    adata
        An object that :func:`scmend.pp.impute` has written to with the default method, or a subset
        of one. It must still have the counts.
    genes
        One or more of its ``var_names``, or a boolean mask of shape (n_vars,).
    level
        The posterior probability of each interval.
    key
        The ``key_added`` of that call.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    n_jobs
        The number of threads. ``None`` is all the cores that the process may use.

    Returns
    -------
    The lower and the upper bounds, as float32 DataFrames of shape (n_obs, n_selected_genes).
    A feature that the model does not cover, such as an antibody, has NaN.

    Raises
    ------
    KeyError
        If a gene is unknown, or ``adata`` has no compact form under ``key``.
    ValueError
        If ``level`` is not between 0 and 1, or the method has no posterior.
    ChangedCountsError
        If the counts have changed since they were imputed.

    Examples
    --------
    >>> import anndata, numpy as np, scmend
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> scmend.pp.impute(adata)
    >>> lower, upper = scmend.get.posterior_interval(adata, ["3", "7"])
    >>> bool((lower < upper).all(axis=None))
    True
    """
    lower, upper = _compute_tables(
        adata, genes, key, use, PosteriorSummary.for_interval(level), n_jobs
    )
    return lower, upper


def expression_probability(
    adata: AnnData,
    genes: GeneMask,
    threshold: float,
    *,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return the posterior probability that expression exceeds ``threshold``.

    Parameters
    ----------
    adata
        An object that :func:`scmend.pp.impute` has written to with the default method, or a subset
        of one. It must still have the counts.
    genes
        One or more of its ``var_names``, or a boolean mask of shape (n_vars,).
    threshold
        A value on the scale of the stored result. Every expressed gene exceeds 0 in every cell.
    key
        The ``key_added`` of that call.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    n_jobs
        The number of threads. ``None`` is all the cores that the process may use.

    Returns
    -------
    A float32 DataFrame of shape (n_obs, n_selected_genes).
    A feature that the model does not cover, such as an antibody, has NaN.

    Raises
    ------
    KeyError
        If a gene is unknown, or ``adata`` has no compact form under ``key``.
    ValueError
        If ``threshold`` is negative, or the method has no posterior.
    ChangedCountsError
        If the counts have changed since they were imputed.

    Examples
    --------
    >>> import anndata, numpy as np, scmend
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (50, 40)))
    >>> scmend.pp.impute(adata)
    >>> scmend.get.expression_probability(adata, ["3", "7"], 1).shape
    (50, 2)
    """
    summary = PosteriorSummary.for_tail_probability(threshold)
    return _compute_tables(adata, genes, key, use, summary, n_jobs)[0]


def _compute_tables(
    adata: AnnData,
    genes: GeneMask,
    key: str,
    use: LayerAcc | str | None,
    summary: PosteriorSummary,
    n_jobs: int | None,
) -> list[pd.DataFrame]:
    """Return a DataFrame for each statistic of ``summary``."""
    check_anndata(adata)
    key = resolve_keyword(adata, "layers", default="imputed", use=use, key=key)
    columns = get_gene_indices(adata, genes)
    check_has_posterior(get_imputation_parameters(adata, key)["method"])
    tables = apply_to_compact_matrix(
        adata, key, lambda matrix: summary.compute(matrix, columns, n_jobs), n_jobs
    )
    names = adata.var_names[columns]
    return [pd.DataFrame(values, adata.obs_names, names, copy=False) for values in tables]
