"""``pl.compare``."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc, MultiAcc
from matplotlib.figure import Figure

from scmend import _anndata, get
from scmend._anndata import Columns, GeneMask
from scmend._evaluation import log_normalize_dense
from scmend._kernels.csr import csr_to_dense
from scmend._matrix import GeneSelector, as_dense_array, find_cell_indices
from scmend._utils.context import open_context
from scmend._utils.errors import Argument, Message, Parameter
from scmend._utils.types import FloatArray, IntArray
from scmend._utils.validation import check_choice
from scmend.pl._figures import (
    COUNTS_COLOR,
    IMPUTED_COLOR,
    PlotResult,
    escape_mathtext,
    render_figure,
)
from scmend.pl._violins import draw_violins

_MAX_GENES = 40
_MAX_GROUPS = 100
_PANEL_INCHES = 2.3
_TITLES = ("Counts", "Imputed")


def compare(
    adata: AnnData,
    genes: GeneMask,
    *,
    basis: MultiAcc | str | None = None,
    groupby: Columns | None = None,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    cmap: str = "viridis",
    show: bool | None = None,
    save: bool | str | None = None,
    return_fig: bool = False,
) -> PlotResult:
    """Plot log-normalized expression before and after imputation, on a common scale.

    Parameters
    ----------
    adata
        An object with the result of :func:`scmend.pp.impute` and the original counts.
    genes
        Up to 40 gene names, or a boolean mask of shape (n_genes,).
    basis
        An embedding in ``obsm``, with or without the prefix ``X_``. The default is ``"umap"``.
    groupby
        One or more ``obs`` columns, such as cell type and condition. If it is set, draw violin
        plots by group instead of an embedding.
    key
        The ``key_added`` of the imputation.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    cmap
        The color map of the embedding.
    show
        Whether to show the figure. ``None`` follows ``scanpy.settings.autoshow``.
    save
        ``True`` to save the figure in ``scanpy.settings.figdir``, or a string to append to its file
        name. The string may end in ``.png``, ``.pdf`` or ``.svg``.
    return_fig
        Whether to return the figure.

    Returns
    -------
    The figure if ``return_fig`` is true, ``None`` if it is shown, and otherwise its axes.

    Raises
    ------
    KeyError
        If a gene, ``basis``, ``groupby`` or ``key`` is not in ``adata``.
    TypeError
        If both ``basis`` and ``groupby`` are set.
    ValueError
        If there are more than 40 genes or 100 groups, or if genes were removed after an imputation
        with ``scale="log1p"``.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100, depth=500)
    >>> scmend.pp.impute(adata)
    >>> figure = scmend.pl.compare(adata, ["gene1", "gene2"], groupby="group", return_fig=True)
    >>> [ax.get_ylabel() for ax in figure.axes]
    ['gene1', 'gene2']
    """
    _anndata.check_anndata(adata)
    key = _anndata.resolve_keyword(adata, "layers", default="imputed", use=use, key=key)
    basis = _anndata.resolve_keyword(adata, "obsm", basis=basis)
    gene_indices = _anndata.get_gene_indices(adata, genes)
    if not 0 < len(gene_indices) <= _MAX_GENES:
        msg = Message(
            t"{Parameter('genes')} must select 1 to {_MAX_GENES} genes; got {len(gene_indices):,}."
        )
        raise ValueError(msg)
    if groupby is None:
        draw = partial(_draw_embeddings, _get_embedding(adata, basis or "umap"), cmap)
    elif basis is None:
        draw = partial(_draw_violin_plots, _get_groups(adata, groupby))
    else:
        msg = Message(
            t"Pass {Argument('basis', basis)} or {Argument('groupby', groupby)}, not both."
        )
        raise TypeError(msg)
    names = [escape_mathtext(name) for name in adata.var_names[gene_indices]]
    draw = partial(draw, names, _read_log_values(adata, gene_indices, key))
    return render_figure(draw, "compare", show=show, save=save, return_fig=return_fig)


def _get_embedding(adata: AnnData, basis: str) -> FloatArray:
    name = basis if basis in adata.obsm else f"X_{basis}"
    check_choice("basis", name, list(adata.obsm), KeyError)
    _anndata.check_embedding_is_uniform(adata, name)
    points = as_dense_array(adata.obsm[name])[:, :2]
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def _get_groups(adata: AnnData, groupby: Columns) -> pd.Categorical:
    """Return the observed combinations of the columns, as tuples of labels."""
    columns = _anndata.get_obs_columns(adata, groupby, "groupby")
    grouped = columns.groupby(list(columns), observed=True)
    labels = grouped.size().index.to_frame().itertuples(index=False, name=None)
    groups = pd.Categorical.from_codes(
        grouped.ngroup().fillna(-1).astype(int), pd.Index(list(labels), tupleize_cols=False)
    )
    if not 0 < len(groups.categories) <= _MAX_GROUPS:
        msg = Message(
            t"{Argument('groupby', groupby)} must have 1 to {_MAX_GROUPS} groups; "
            t"got {len(groups.categories):,}."
        )
        raise ValueError(msg)
    return groups


def _read_log_values(adata: AnnData, gene_indices: IntArray, key: str) -> FloatArray:
    """Return the log-normalized counts and imputed values, of shape (2, n_cells, n_genes)."""
    unique_indices, inverse_indices = np.unique(gene_indices, return_inverse=True)
    select_genes = GeneSelector.from_indices(unique_indices, adata.n_vars)
    with open_context("reading", n_jobs=None) as context:
        parameters, validated = _anndata.read_imputation_input(adata, key, context)
        blocks = validated.counts.map_blocks(
            lambda block: csr_to_dense(select_genes(block), select_genes.n_genes), context
        )
        counts = np.vstack(list(blocks))
    imputed = get.imputed(adata, np.isin(np.arange(adata.n_vars), gene_indices), key=key).to_numpy()
    library_size = validated.library_size
    if parameters["scale"] == "counts":
        target_sum = float(np.median(library_size[find_cell_indices(library_size)]))
        values = np.stack(
            [log_normalize_dense(matrix, library_size, target_sum) for matrix in (counts, imputed)]
        )
    else:
        size_factors = _anndata.get_log_size_factors(adata, key, library_size)
        values = np.stack([np.log1p(counts / size_factors[:, None]), imputed])
    return values[..., inverse_indices]


def _draw_embeddings(
    points: FloatArray, cmap: str, names: list[str], values: FloatArray, figure: Figure
) -> None:
    figure.set_size_inches(_PANEL_INCHES * len(names) + 0.4, 2 * _PANEL_INCHES + 0.5)
    axes = figure.subplots(2, len(names), squeeze=False)
    marker_size = float(np.clip(12_000 / len(points), 0.3, 25))
    for gene, name in enumerate(names):
        gene_values = values[..., gene]
        vmax = max(np.quantile(gene_values, 0.995), gene_values.max() / 4, 1e-6)
        for colors, ax in zip(gene_values, axes[:, gene], strict=True):
            scatter = ax.scatter(
                *points.T, marker_size, colors, cmap=cmap, vmin=0, vmax=vmax, lw=0, rasterized=True
            )
            ax.set(xticks=[], yticks=[])
            ax.grid(visible=False)
        axes[0, gene].set_title(name)
        figure.colorbar(scatter, ax=axes[:, gene], location="bottom", shrink=0.8, pad=0.02)
    for ax, title in zip(axes[:, 0], _TITLES, strict=True):
        ax.set_ylabel(title)


def _draw_violin_plots(
    groups: pd.Categorical, names: list[str], values: FloatArray, figure: Figure
) -> None:
    n_groups = len(groups.categories)
    figure.set_size_inches(max(2 + 0.7 * n_groups, 4), 1.3 * len(names) + 1.5)
    axes = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for gene, (name, ax) in enumerate(zip(names, axes, strict=True)):
        handles = [
            draw_violins(ax, values[0, :, gene], groups, -0.2, COUNTS_COLOR),
            draw_violins(ax, values[1, :, gene], groups, 0.2, IMPUTED_COLOR),
        ]
        ax.set_ylabel(name)
        ax.grid(visible=False)
    labels = [escape_mathtext(", ".join(map(str, category))) for category in groups.categories]
    axes[-1].set_xticks(range(n_groups), labels, rotation=35, ha="right", rotation_mode="anchor")
    figure.legend(handles, _TITLES, loc="outside upper right", ncols=2, frameon=False)
