"""``tl.gene_correlation``."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc

from scmend import _anndata
from scmend._anndata import Columns, GeneMask
from scmend._evaluation import check_correlation_size, compute_expression_correlation
from scmend._matrix import check_scale
from scmend._models import Model, check_has_posterior, validate_options
from scmend._utils.types import SeedLike


def gene_correlation(
    adata: AnnData,
    genes: GeneMask,
    *,
    scale: str = "log1p",
    layer: str | None = None,
    batch_key: str | Sequence[str] | None = "auto",
    use: LayerAcc | str | None = None,
    batch: Columns | None = "auto",
    model: Model | str | PathLike[str] | None = None,
    check_counts: bool = True,
    n_jobs: int | None = None,
    rng: SeedLike = 0,
) -> pd.DataFrame:
    """Estimate the correlations between genes' underlying expression.

    Sampling noise attenuates the correlations of counts, and smoothing inflates those of imputed
    values. This function estimates the covariance from the counts, whose noise is independent
    between genes, and shrinks it toward the model's. The matrix need not be positive semidefinite.

    Parameters
    ----------
    adata
        Raw counts of shape (n_cells, n_genes). It need not be imputed, and is not modified.
    genes
        Gene names, or a boolean mask of shape (n_genes,).
    scale
        ``"log1p"``, or ``"counts"`` for no logarithm. Both normalize to the median library size.
    layer
        The layer with the counts. ``None`` selects them as :func:`scmend.pp.impute` does.
    batch_key
        The ``obs`` columns that define batches. ``"auto"`` selects them by name.
    use
        scanpy's spelling of ``layer``: ``"layers.counts"``, ``"X"``, or such an accessor.
    batch
        scanpy's spelling of ``batch_key``: one or more accessors, such as ``"obs.donor"``.
    model
        A fitted model of the default method, or its path. ``None`` fits one to the counts.
    check_counts
        Whether to reject values that appear to be normalized.
    n_jobs
        The number of threads. ``None`` uses all available cores.
    rng
        A seed or a random generator.

    Returns
    -------
    Pearson's r, of shape (n_selected, n_selected). A gene without counts has NaN.

    Raises
    ------
    ValueError
        If ``genes`` is empty, or ``model`` has no posterior.
    KeyError
        If a gene is not in ``adata.var_names``.
    MemoryError
        If the correlation matrix does not fit in memory.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(2000, 30, depth=300)
    >>> scmend.tl.gene_correlation(adata, ["gene1", "gene2", "gene3"]).shape
    (3, 3)
    """
    _anndata.check_anndata(adata)
    layer = _anndata.resolve_keyword(adata, "layers", use=use, layer=layer)
    batch_key = _anndata.resolve_keyword(
        adata, "obs", default="auto", batch=batch, batch_key=batch_key
    )
    check_scale(scale, None)
    gene_indices = _anndata.get_gene_indices(adata, genes)
    check_correlation_size(len(gene_indices))
    options = validate_options(model=model, check_counts=check_counts, n_jobs=n_jobs, rng=rng)
    check_has_posterior(options.model_class.method)
    groups = _anndata.get_batch_labels(adata, batch_key, options)
    _, result = _anndata.fit_layer(adata, options, layer, groups)
    values = compute_expression_correlation(
        result, gene_indices, log=scale == "log1p", n_jobs=n_jobs
    )
    names = adata.var_names[gene_indices]
    return pd.DataFrame(values, index=names, columns=names)
