"""``tl.audit``."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef, LayerAcc

from scmend import _anndata
from scmend._anndata import Columns, GeneMask
from scmend._evaluation import compare_means
from scmend._kernels.csr import csr_to_dense
from scmend._matrix import CellGroups, GeneSelector
from scmend._utils.context import open_context
from scmend._utils.errors import Message, Parameter
from scmend._utils.indexing import iter_slices
from scmend._utils.types import FloatArray

_BLOCK_VALUE_COUNT = 2**23
#: The label or the sample of all cells, if there is no such annotation.
_DEFAULT_NAME = "all"


def audit(
    adata: AnnData,
    label_key: AdRef | str | None = None,
    *,
    sample_key: Columns | None = "auto",
    genes: GeneMask | None = None,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare each gene's observed and imputed mean in each cell type and sample.

    A gene that differs beyond sampling has lost an effect there, or gained one from other cells.
    Dropout correction raises the imputed means by design.

    Parameters
    ----------
    adata
        An object that :func:`scmend.pp.impute` has written to, on any scale. It is not modified.
    label_key
        The ``obs`` column of cell types. ``None`` pools them.
    sample_key
        One or more ``obs`` columns, such as donor and condition. ``"auto"`` selects them as
        ``batch_key="auto"`` does, and ``None`` pools the samples.
    genes
        The genes to compare, as names or a boolean mask. ``None`` is all imputed genes.
    key
        The ``key_added`` of the imputation.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    n_jobs
        The number of threads. ``None`` uses all available cores.

    Returns
    -------
    A table with a row for each label, sample and gene with a nonzero mean, sorted by p-value:

    ``label``, ``sample``, ``n_cells``, ``gene``
        The group, its size and the gene. A pooled label or sample is ``"all"``.
    ``observed_mean``, ``imputed_mean``, ``log2_ratio``
        The mean counts per cell, and log2 of imputed over observed.
    ``pvals``, ``pvals_adj``, ``differs``
        A quasi-Poisson test of the two means, its Benjamini-Hochberg adjustment, and whether that
        is below 0.05. Rows with under 10 observed plus imputed molecules get ``pvals_adj`` 1.

    Raises
    ------
    KeyError
        If ``adata`` has no imputation ``key``, or lacks a column or a gene.
    ValueError
        If ``genes`` has no imputed gene, or genes were removed after a log-scale imputation.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100, depth=500)
    >>> scmend.pp.impute(adata)
    >>> table = scmend.tl.audit(adata, "group")
    >>> list(table.columns[:6])
    ['label', 'sample', 'n_cells', 'gene', 'observed_mean', 'imputed_mean']
    """
    adata = _anndata.get_rna_modality(adata)
    _anndata.check_anndata(adata)
    key = _anndata.resolve_keyword(adata, "layers", default="imputed", use=use, key=key)
    _anndata.get_imputation_parameters(adata, key)
    groups = _get_groups(adata, label_key, sample_key)
    gene_indices = np.flatnonzero(_anndata.load_dataframe(adata.var)[f"{key}_filled"])
    if genes is not None:
        gene_indices = np.intersect1d(gene_indices, _anndata.get_gene_indices(adata, genes))
    if not len(gene_indices):
        raise ValueError(Message(t"{Parameter('genes')} must select at least one imputed gene."))
    select_genes = GeneSelector.from_indices(gene_indices, adata.n_vars)
    read_imputed = _anndata.create_block_reader(adata, key, n_jobs)

    with open_context("auditing", n_jobs=n_jobs) as context:
        parameters, validated = _anndata.read_imputation_input(adata, key, context)
        size_factors = None
        if parameters["scale"] != "counts":
            size_factors = _anndata.get_log_size_factors(adata, key, validated.library_size)

        def iter_blocks() -> Iterator[tuple[slice, FloatArray, FloatArray]]:
            for cells in iter_slices(adata.n_obs, _BLOCK_VALUE_COUNT // adata.n_vars):
                cell_indices = np.arange(cells.start, cells.stop)
                block = select_genes(validated.counts.read_rows(cell_indices, context))
                imputed = read_imputed(cell_indices, gene_indices)
                if size_factors is not None:
                    imputed = np.expm1(imputed) * size_factors[cells, None]
                yield cells, csr_to_dense(block, len(gene_indices)), imputed

        return compare_means(iter_blocks(), groups, adata.var_names[gene_indices])


def _get_groups(
    adata: AnnData, label_key: AdRef | str | None, sample_key: Columns | None
) -> pd.DataFrame:
    """Return the columns ``label`` and ``sample``. Several sample columns are joined by commas."""
    sample_labels = _anndata.get_batch_labels(adata, sample_key, parameter="sample_key")
    samples = CellGroups.from_labels(sample_labels, adata.n_obs)
    sample_names = np.array([", ".join(name) or _DEFAULT_NAME for name in samples.names], object)
    labels = (
        _DEFAULT_NAME
        if label_key is None
        else _anndata.get_obs_column(adata, label_key, "label_key").to_numpy()
    )
    return pd.DataFrame({"label": labels, "sample": sample_names[samples.codes]})
