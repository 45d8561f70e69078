"""``pl.evaluation``."""

import math
from collections.abc import Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from scmend._evaluation import BASELINE_NAME, METRICS, get_display_names
from scmend._utils.errors import Function, Message, Parameter
from scmend._utils.validation import check_choice
from scmend.pl._figures import (
    COUNTS_COLOR,
    IMPUTED_COLOR,
    PlotResult,
    escape_mathtext,
    render_figure,
)

_DEFAULT_METRICS = (
    "held_out_gain",
    "masked_mse",
    "false_markers",
    "false_correlations",
    "lineage_markers",
    "effect_retained",
    "leakage",
    "ari",
    "seconds",
)
_MAX_COLUMNS = 3
#: The space for the bars' labels, as a fraction of the data range.
_LABEL_MARGIN = 0.35


def evaluation(
    table: pd.DataFrame,
    scores: str | Sequence[str] | None = None,
    *,
    show: bool | None = None,
    save: bool | str | None = None,
    return_fig: bool = False,
) -> PlotResult:
    """Plot a bar chart of each metric by method, with the baseline in gray.

    Parameters
    ----------
    table
        The result of :func:`scmend.tl.evaluate`.
    scores
        The columns to plot. ``None`` selects the main metrics.
    show, save, return_fig
        Whether to show, save or return the figure; see :func:`compare`.

    Returns
    -------
    The figure if ``return_fig`` is true, ``None`` if it is shown, and otherwise its axes.

    Raises
    ------
    TypeError
        If ``table`` has no metric columns.
    KeyError
        If a name in ``scores`` is not a metric in ``table``.

    Examples
    --------
    >>> import scmend
    >>> table = scmend.tl.evaluate(scmend.simulate(200, 100, depth=500))
    >>> figure = scmend.pl.evaluation(table, ["held_out_gain", "seconds"], return_fig=True)
    >>> len(figure.axes)
    2
    """
    available = [name for name in getattr(table, "columns", ()) if name in METRICS]
    if not available:
        msg = Message(
            t"{Parameter('table')} must be the DataFrame that {Function('scmend.tl.evaluate')} "
            t"returns; got {type(table).__name__} without metric columns."
        )
        raise TypeError(msg)
    selected = [scores] if isinstance(scores, str) else list(() if scores is None else scores)
    selected = selected or [name for name in _DEFAULT_METRICS if name in available] or available
    for name in selected:
        check_choice("scores", name, available, KeyError)
    draw = partial(_draw_bar_charts, table[selected])
    return render_figure(draw, "evaluation", show=show, save=save, return_fig=return_fig)


def _draw_bar_charts(table: pd.DataFrame, figure: Figure) -> None:
    n_methods, n_metrics = table.shape
    n_columns = min(n_metrics, _MAX_COLUMNS)
    n_rows = math.ceil(n_metrics / n_columns)
    figure.set_size_inches(2.8 * n_columns + 1, n_rows * (0.32 * n_methods + 0.8))
    axes = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    colors = [COUNTS_COLOR if name == BASELINE_NAME else IMPUTED_COLOR for name in table.index]
    for (name, values), ax in zip(table.items(), axes, strict=False):
        metric = METRICS[name]
        bars = ax.barh(range(n_methods), values.fillna(0), color=colors)
        ax.bar_label(bars, list(map(metric.format_value, values)), padding=3, fontsize="small")
        ax.set_title(f"{metric.title}\n{metric.direction} is better", fontsize="medium")
        if values.notna().any():
            lower = min(values.min(), 0)
            upper = max(values.max(), metric.min_axis_limit)
            margin = _LABEL_MARGIN * (upper - lower)
            ax.set_xlim(lower - margin if lower < 0 else 0, upper + margin)
        ax.set_xticks([])
        ax.spines[["top", "right", "bottom"]].set_visible(False)
        ax.grid(visible=False)
    for ax in axes[n_metrics:]:
        ax.remove()
    axes[0].set_yticks(range(n_methods), list(map(escape_mathtext, get_display_names(table.index))))
    axes[0].invert_yaxis()
