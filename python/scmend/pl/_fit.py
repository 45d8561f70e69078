"""``pl.fit``: per-gene diagnostics of the fitted model."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import LayerAcc
from matplotlib.figure import Figure

from scmend import _anndata
from scmend._kernels.csr import CSRBlock, sum_columns
from scmend._utils.context import open_context
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.types import FloatArray
from scmend.pl._figures import (
    COUNTS_COLOR,
    IMPUTED_COLOR,
    PlotResult,
    render_figure,
)

#: The number of library size quantiles over which the Poisson curve is averaged.
_N_QUANTILES = 1000


def fit(
    adata: AnnData,
    *,
    key: str = "imputed",
    use: LayerAcc | str | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    return_fig: bool = False,
) -> PlotResult:
    """Plot each gene's zero fraction, and the weight of its observed counts, against its mean.

    The curve is the Poisson zero fraction of a gene that depends only on library size. Marker genes
    lie above it. With dropout, all highly expressed genes do.

    Parameters
    ----------
    adata
        An object with the result of :func:`scmend.pp.impute` and the original counts.
    key
        The ``key_added`` of the imputation.
    use
        scanpy's spelling of ``key``: the accessor of the layer, such as ``"layers.imputed"``.
    show, save, return_fig
        Whether to show, save or return the figure; see :func:`compare`.

    Returns
    -------
    The figure if ``return_fig`` is true, ``None`` if it is shown, and otherwise its axes.

    Raises
    ------
    KeyError
        If ``adata`` has no imputation ``key``.

    Examples
    --------
    >>> import scmend
    >>> adata = scmend.simulate(200, 100, depth=500)
    >>> scmend.pp.impute(adata)
    >>> len(scmend.pl.fit(adata, return_fig=True).axes)
    2
    """
    key = _anndata.resolve_keyword(adata, "layers", default="imputed", use=use, key=key)
    with open_context("reading", n_jobs=None) as context:
        _, validated = _anndata.read_imputation_input(adata, key, context)
        n_genes = len(validated.is_gene)
        block_sums = validated.counts.map_blocks(partial(_sum_block, n_genes=n_genes), context)
        totals, n_detected = sum(block_sums, np.zeros((2, n_genes)))
    library_size = validated.library_size[validated.library_size > 0]
    var = _anndata.load_dataframe(adata.var, [f"{key}_structured", f"{key}_own_weight"])
    genes = pd.DataFrame(
        {
            "mean": totals / len(library_size),
            "zero_fraction": 1 - n_detected / len(library_size),
            "is_structured": var[f"{key}_structured"].to_numpy(),
            "weight": var[f"{key}_own_weight"].to_numpy(),
        }
    )
    draw = partial(
        _draw_diagnostics,
        genes[validated.is_gene & (totals > 0)],
        library_size,
        has_dropout=adata.uns[key]["fit"].get("dropout", False),
    )
    return render_figure(draw, "fit", show=show, save=save, return_fig=return_fig)


def _sum_block(block: CSRBlock, n_genes: int) -> FloatArray:
    """Return each gene's total count and number of positive entries, of shape (2, n_genes)."""
    terms = block.data, (block.data > 0).astype(np.float32)
    return np.array([sum_columns(block._replace(data=data), n_genes) for data in terms])


def _draw_diagnostics(
    genes: pd.DataFrame, library_size: FloatArray, figure: Figure, *, has_dropout: bool
) -> None:
    figure.set_size_inches(9.4, 3.6)
    zeros_ax, weights_ax = figure.subplots(1, 2, sharex=True)
    for subset, color, label in (
        (genes[~genes["is_structured"]], COUNTS_COLOR, "Not smoothed"),
        (genes[genes["is_structured"]], IMPUTED_COLOR, "Smoothed"),
    ):
        style = {"s": 7, "color": color, "alpha": 0.5, "lw": 0, "rasterized": True}
        zeros_ax.scatter(
            subset["mean"], subset["zero_fraction"], label=f"{label} ({len(subset):,})", **style
        )
        weights_ax.scatter(subset["mean"], subset["weight"], **style)
    means = np.geomspace(genes["mean"].min(), genes["mean"].max(), 100)
    quantiles = np.sort(library_size)[get_evenly_spaced_indices(len(library_size), _N_QUANTILES)]
    poisson_zero_fraction = np.exp(-np.outer(means, quantiles / library_size.mean())).mean(1)
    zeros_ax.plot(means, poisson_zero_fraction, "k", lw=1, label="Poisson sampling")
    title = "Zeros (dropout detected)" if has_dropout else "Zeros"
    zeros_ax.set(title=title, ylabel="Fraction of cells")
    weights_ax.set(title="Weight of the observed count", ylabel="Weight")
    for ax in (zeros_ax, weights_ax):
        ax.set(xscale="log", xlabel="Mean count", ylim=(-0.03, 1.03))
        ax.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, markerscale=2.5)
