"""The volcano plot of ``tl.compare_groups``."""

import math
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scmend._utils.errors import Argument, Function, Message, Parameter
from scmend._utils.validation import check_number
from scmend.pl._figures import (
    COUNTS_COLOR,
    IMPUTED_COLOR,
    PlotResult,
    escape_mathtext,
    render_figure,
)

_COLUMNS = {"group", "names", "logfoldchanges", "pvals_adj"}
_MAX_PANEL_COLUMNS = 4
_PANEL_INCHES = 3.4
#: The height of a row of labels, as a fraction of the panel.
_LABEL_HEIGHT = 0.055
#: A p-value can underflow to 0.
_MIN_P_VALUE = 1e-300


def volcano(
    data: pd.DataFrame | AnnData,
    *,
    key: str = "compare_groups",
    fdr: float = 0.05,
    n_genes: int = 5,
    show: bool | None = None,
    save: bool | str | None = None,
    return_fig: bool = False,
) -> PlotResult:
    """Plot adjusted p-values against fold changes, with one panel for each comparison.

    Parameters
    ----------
    data
        The table that :func:`scmend.tl.compare_groups` returns, a subset of its rows, or the
        AnnData in which it stored the result.
    key
        For an AnnData, the ``key_added`` of that call.
    fdr
        The threshold for adjusted p-values, drawn as a line. Genes that pass it are colored.
    n_genes
        The number of significant genes to label in each direction. They have the largest product
        of the two coordinates, since p-values alone favor small changes in abundant genes.
    show, save, return_fig
        Whether to show, save or return the figure; see :func:`compare`.

    Returns
    -------
    The figure if ``return_fig`` is true, ``None`` if it is shown, and otherwise its axes.

    Raises
    ------
    KeyError
        If the AnnData has no result under ``key``.
    TypeError
        If ``data`` is not such a result.
    ValueError
        If ``data`` has no rows, or ``fdr`` or ``n_genes`` is out of range.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100)
    >>> adata.obs["arm"] = ["control", "treated"] * 100
    >>> table = scmend.tl.compare_groups(adata, "arm", reference="control")
    >>> scmend.pl.volcano(table, return_fig=True).axes[0].get_title()
    'treated'
    """
    table = _read_table(data, key) if isinstance(data, AnnData) else data
    if not isinstance(table, pd.DataFrame) or not _COLUMNS.issubset(table.columns):
        msg = (
            t"{Parameter('data')} must be an AnnData, or the DataFrame that "
            t"{Function('scmend.tl.compare_groups')} returns; got {type(table).__name__}."
        )
        raise TypeError(Message(msg))
    if table.empty:
        raise ValueError(Message(t"{Parameter('data')} has no rows."))
    check_number("fdr", fdr, 0, 1)
    check_number("n_genes", n_genes, 0, integer=True)
    draw = partial(_draw_panels, table=table, fdr=fdr, n_genes=int(n_genes))
    return render_figure(draw, "volcano", show=show, save=save, return_fig=return_fig)


def _read_table(adata: AnnData, key: str) -> pd.DataFrame:
    """Convert the record arrays in ``uns[key]``, which have a field for each comparison."""
    entry = adata.uns.get(key, {})
    columns = sorted(_COLUMNS - {"group"})
    if not all(column in entry for column in columns):
        msg = (
            t"The object holds no comparison for {Argument('key', key)}. Run "
            t"{Function('scmend.tl.compare_groups')} first."
        )
        raise KeyError(Message(msg))
    groups = entry["names"].dtype.names
    table = pd.concat(
        pd.DataFrame({"group": group, **{column: entry[column][group] for column in columns}})
        for group in groups
    )
    return table.assign(group=pd.Categorical(table["group"], groups))


def _draw_panels(figure: Figure, table: pd.DataFrame, fdr: float, n_genes: int) -> None:
    comparisons = table.groupby([key for key in ("within", "group") if key in table], observed=True)
    n_columns = min(len(comparisons), _MAX_PANEL_COLUMNS)
    n_rows = math.ceil(len(comparisons) / n_columns)
    figure.set_size_inches(_PANEL_INCHES * n_columns + 0.5, _PANEL_INCHES * n_rows)
    # The panels share their x limits, which leave space for the gene labels.
    limit = 1.7 * np.nanmax(table["logfoldchanges"].abs().to_numpy(), initial=0.5)
    for index, (labels, rows) in enumerate(comparisons, 1):
        axes = figure.add_subplot(n_rows, n_columns, index, xlim=(-limit, limit))
        axes.set_title(escape_mathtext(": ".join(map(str, labels))))
        _draw_comparison(axes, rows.dropna(subset="logfoldchanges"), fdr, n_genes)


def _draw_comparison(axes: Axes, table: pd.DataFrame, fdr: float, n_genes: int) -> None:
    table = table.assign(height=-np.log10(np.maximum(table["pvals_adj"], _MIN_P_VALUE)))
    changes = table["logfoldchanges"]
    table["priority"] = changes.abs() * table["height"]
    is_significant = table["pvals_adj"] <= fdr
    colors = np.where(is_significant, IMPUTED_COLOR, COUNTS_COLOR)
    axes.scatter(changes, table["height"], s=6, c=colors, linewidths=0, rasterized=True)
    axes.axhline(-np.log10(max(fdr, _MIN_P_VALUE)), color=COUNTS_COLOR, linestyle="--", lw=0.8)
    axes.set(xlabel="log2 fold change", ylabel="-log10 adjusted p-value")
    axes.grid(visible=False)
    for has_sign, x, alignment in ((changes < 0, 0.02, "left"), (changes > 0, 0.98, "right")):
        top = table[is_significant & has_sign].nlargest(n_genes, "priority")
        # Labels in the order of their points have fewer crossing lines.
        top = top.sort_values("height", ascending=False)
        for rank, gene in enumerate(top.itertuples(), 1):
            axes.annotate(
                escape_mathtext(gene.names),
                (gene.logfoldchanges, gene.height),
                (x, 1 - _LABEL_HEIGHT * rank),
                textcoords="axes fraction",
                horizontalalignment=alignment,
                fontsize=7,
                arrowprops={"arrowstyle": "-", "color": COUNTS_COLOR, "linewidth": 0.4},
            )
