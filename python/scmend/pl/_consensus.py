"""Plot the result of consensus clustering."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scmend import _anndata
from scmend._clustering import Labels
from scmend._utils.context import open_context
from scmend._utils.errors import Argument, Function, Message, Value
from scmend._utils.validation import check_number
from scmend.pl._figures import PlotResult, escape_mathtext, render_figure

_INCHES_PER_ROW = 0.2
#: A contingency table with more entries is drawn without its counts.
_MAX_ANNOTATED_ENTRIES = 900


def consensus(
    adata: AnnData,
    *,
    key: str = "consensus",
    n_genes: int = 3,
    show: bool | None = None,
    save: bool | str | None = None,
    return_fig: bool = False,
) -> PlotResult:
    """Plot the labelings' contingency table above a heatmap of the clusters' markers.

    Parameters
    ----------
    adata
        An object with a result of :func:`scmend.tl.consensus_clusters`.
    key
        The ``key_added`` of that result.
    n_genes
        The number of markers for each cluster. The heatmap shows their mean observed log-normalized
        expression, scaled from 0 in the lowest cluster to 1 in the highest.
    show, save, return_fig
        Whether to show, save or return the figure; see :func:`compare`.

    Returns
    -------
    The figure if ``return_fig`` is true, ``None`` if it is shown, and otherwise its axes.

    Raises
    ------
    KeyError
        If ``adata`` has no consensus clusters under ``key``.
    ValueError
        If ``n_genes`` is not from 1 to 50.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 300, de_location=1.0)
    >>> scmend.tl.consensus_clusters(adata, "group")
    >>> figure = scmend.pl.consensus(adata, return_fig=True)
    >>> figure.axes[0].get_ylabel()
    'group'
    """
    _anndata.check_anndata(adata)
    check_number("n_genes", n_genes, 1, 50, integer=True)
    if "table" not in adata.uns.get(key, ()) or key not in adata.obs:
        msg = Message(
            t"The object holds no consensus clusters for {Argument('key', key)}. Run "
            t"{Function('scmend.tl.consensus_clusters')} first."
        )
        raise KeyError(msg)
    axis_keys = [*adata.uns[key]["params"]["keys"], key]
    stored_table: dict[str, Any] = adata.uns[key]["table"]
    table = pd.DataFrame(
        stored_table["counts"],
        pd.Index(stored_table["rows"], name=axis_keys[0]),
        pd.Index(stored_table["columns"], name=axis_keys[1]),
    )
    draw = partial(_draw_panels, table, _compute_marker_means(adata, key, int(n_genes)))
    return render_figure(draw, "consensus", show=show, save=save, return_fig=return_fig)


def _compute_marker_means(adata: AnnData, key: str, n_genes: int) -> pd.DataFrame:
    """Return the clusters x markers table of mean expression, with each column scaled to [0, 1]."""
    entry = adata.uns[key]
    clusters = Labels.from_values(adata.obs[key], Message(t"The column {Value(key)}"))
    gene_indices = np.flatnonzero(adata.var_names.isin(entry["genes"]))
    with open_context("reading", n_jobs=None) as context:
        layer = entry["params"].get("layer")
        _, observed = _anndata.get_observed_expression(adata, layer, "auto", context)
        (totals,) = observed.sum_by_label([np.asarray], clusters.codes, gene_indices, context)
    means = totals / clusters.sizes[:, None]
    specificity = means - means.mean(0)
    # A gene ranks first in the cluster that expresses it most.
    specificity[means < means.max(0)] -= specificity.max(initial=0)
    markers = pd.unique(np.argsort(-specificity, axis=1, kind="stable")[:, :n_genes].ravel())
    scaled = (means - means.min(0)) / np.maximum(np.ptp(means, axis=0), 1e-12)
    return pd.DataFrame(scaled[:, markers], clusters.names, adata.var_names[gene_indices[markers]])


def _draw_panels(table: pd.DataFrame, marker_means: pd.DataFrame, figure: Figure) -> None:
    """Draw the contingency ``table``, and below it ``marker_means`` unless that is empty."""
    heights = [len(table) * 1.3]
    if not marker_means.empty:
        heights.append(len(marker_means))
    width = max(2.2 * table.shape[1], 0.8 * marker_means.shape[1])
    figure.set_size_inches(_INCHES_PER_ROW * width + 4, _INCHES_PER_ROW * sum(heights) + 3)
    axes = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    fractions = table.div(table.sum(axis=1).clip(lower=1), axis=0)
    _draw_heatmap(axes[0], fractions, "Blues", "Fraction of the row")
    axes[0].set(
        ylabel=escape_mathtext(table.index.name), xlabel=escape_mathtext(table.columns.name)
    )
    if table.size <= _MAX_ANNOTATED_ENTRIES:
        for row, column in np.argwhere(table.to_numpy()):
            color = "white" if fractions.iloc[row, column] > 0.6 else "black"
            count = table.iloc[row, column]
            axes[0].text(column, row, count, ha="center", va="center", color=color, size="x-small")
    if not marker_means.empty:
        _draw_heatmap(axes[1], marker_means, "magma_r", "Scaled mean")


def _draw_heatmap(ax: Axes, table: pd.DataFrame, cmap: str, colorbar_label: str) -> None:
    image = ax.imshow(table, cmap=cmap, vmin=0, vmax=1, aspect="auto")
    row_labels, column_labels = (list(map(escape_mathtext, names)) for names in table.axes)
    ax.set_yticks(range(len(row_labels)), row_labels, size="small")
    ax.set_xticks(range(len(column_labels)), column_labels, size="small", rotation=90)
    ax.grid(visible=False)
    ax.figure.colorbar(image, ax=ax, label=colorbar_label, pad=0.01, fraction=0.02)
