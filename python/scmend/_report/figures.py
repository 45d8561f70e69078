"""Select the genes for the report, and render its figures as base64-encoded PNG images."""

import base64
import io
import warnings
from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from scmend import _anndata, pl
from scmend._evaluation import (
    compute_principal_components,
    log_normalize_dense,
    select_variable_genes,
)
from scmend._utils.parallel import limit_blas_threads
from scmend._utils.types import FloatArray

_N_DEFAULT_GENES = 4
_MAX_GROUPS = 30
#: Added to a gene's standard deviation, so that nearly constant genes rank low.
_STD_OFFSET = 0.3
#: Added to the means, so that a mean of zero appears on a logarithmic axis.
_MEAN_OFFSET = 0.01
_N_BINS = 100
#: The sampling noise of smaller groups would hide everything else.
_MIN_PLOTTED_GROUP_SIZE = 20
_MAX_HIGHLIGHTED_MEANS = 2000
_DPI = 130


@limit_blas_threads()
def compute_default_view(sample: AnnData) -> tuple[FloatArray, pd.Index]:
    """Return the principal components of the counts, and a gene for each leading component."""
    is_gene = _anndata.get_gene_mask(sample.var)
    counts = sample.X[:, is_gene]
    variable_indices = select_variable_genes(counts)
    log_values = log_normalize_dense(counts[:, variable_indices].toarray(), counts.sum(1))
    components = compute_principal_components(log_values)
    covariances = np.abs(components[:, :_N_DEFAULT_GENES].T @ log_values)
    selected: list[int] = []
    for association in covariances / (log_values.std(0) + _STD_OFFSET):
        association[selected] = -1
        selected.append(int(association.argmax()))
    return components, sample.var_names[is_gene][variable_indices[selected]]


def render_images(
    table: pd.DataFrame,
    audit: pd.DataFrame,
    sample: AnnData,
    genes: pd.Index,
    basis: str,
    label_key: str | None,
) -> dict[str, str]:
    """Return the images of the scores ``table``, the ``audit`` and ``sample``, by template name."""
    gene_mask = sample.var_names.isin(genes)
    figures = {
        "scores": pl.evaluation(table, return_fig=True),
        "audit": _plot_audit(audit),
        "genes": pl.compare(sample, gene_mask, basis=basis, return_fig=True),
        "fit": pl.fit(sample, return_fig=True),
    }
    if label_key is not None and sample.obs[label_key].nunique() <= _MAX_GROUPS:
        figures["groups"] = pl.compare(sample, gene_mask, groupby=label_key, return_fig=True)
    return {name: _encode_png(cast("Figure", figure)) for name, figure in figures.items()}


def _plot_audit(audit: pd.DataFrame) -> Figure:
    """Plot the density of imputed against observed means, with the differing ones as points."""
    min_size = min(_MIN_PLOTTED_GROUP_SIZE, audit["n_cells"].max())
    audit = audit[(audit["n_cells"] >= min_size) | audit["differs"]]
    means = audit[["observed_mean", "imputed_mean"]].to_numpy() + _MEAN_OFFSET
    edges = np.geomspace(0.8 * _MEAN_OFFSET, 1.25 * means.max(), _N_BINS + 1)
    figure = Figure((4.6, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.hist2d(means[:, 0], means[:, 1], bins=edges, cmap="Greys", norm=LogNorm(0.1))
    differing = means[audit["differs"]][:_MAX_HIGHLIGHTED_MEANS]
    ax.scatter(
        differing[:, 0], differing[:, 1], 9, "#c2571a", lw=0, label="differs beyond sampling"
    )
    ax.set(xscale="log", yscale="log")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
    ax.set(xlabel=f"observed mean + {_MEAN_OFFSET}", ylabel=f"imputed mean + {_MEAN_OFFSET}")
    ax.legend(loc="upper left", frameon=False)
    return figure


def _encode_png(figure: Figure) -> str:
    for ax in figure.axes:
        # The minor ticks of a logarithmic axis would take most of the layout's time.
        ax.minorticks_off()
    figure.set_dpi(_DPI)
    canvas: Any = FigureCanvasAgg(figure)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The page also lists the gene names as text, which the browser can render.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        # savefig would draw the figure twice.
        canvas.print_png(buffer, pil_kwargs={"compress_level": 3})
    return base64.b64encode(buffer.getvalue()).decode()
