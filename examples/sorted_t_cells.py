"""Draw the README's figure: CD4 and FOXP3 in sorted T cells, before and after imputation.

Usage: ``python examples/sorted_t_cells.py zheng_sorted.h5ad docs/sorted-t-cells.png``
"""

import sys
from pathlib import Path

import numpy as np
import scanpy as sc
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

import scmend

GENES = ("CD4", "FOXP3")
COLOR_MAP = LinearSegmentedColormap.from_list("expression", ["#dcdcdc", "#4f9bd9", "#08306b"])
#: The legend's name and color for each sorted T-cell population.
POPULATIONS = {
    "CD4+/CD45RA+/CD25- Naive T": ("CD4 naive", "#56b4e9"),
    "CD4+ T Helper2": ("CD4 helper", "#0072b2"),
    "CD4+/CD45RO+ Memory": ("CD4 memory", "#009e73"),
    "CD4+/CD25 T Reg": ("CD4 regulatory", "#d55e00"),
    "CD8+/CD45RA+ Naive Cytotoxic": ("CD8 naive", "#b8b8b8"),
    "CD8+ Cytotoxic T": ("CD8 cytotoxic", "#5c5c5c"),
}


def embed_t_cells(data_path: Path) -> AnnData:
    """Impute all cells without their labels, and return the T cells with a UMAP."""
    adata = sc.io.read_h5ad(data_path)
    adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    scmend.pp.impute(adata, scale="log1p")
    t_cells = adata[adata.obs["label"].isin(POPULATIONS)].copy()
    sc.pp.neighbors(t_cells, use="obsm.X_imputed_latent", rng=0)
    sc.tl.umap(t_cells, rng=0)
    return t_cells


def draw_populations(ax: Axes, t_cells: AnnData) -> None:
    """Color the UMAP by sorted population."""
    colors = [POPULATIONS[label][1] for label in t_cells.obs["label"]]
    ax.scatter(*t_cells.obsm["X_umap"].T, s=11, c=colors, lw=0)
    for name, color in POPULATIONS.values():
        ax.scatter([], [], c=color, label=name)
    ax.figure.legend(loc="outside left center", frameon=False, handletextpad=0)
    ax.set_title("Sorted populations")


def draw_gene(axes: dict[str, Axes], t_cells: AnnData, gene: str) -> None:
    """Color two UMAPs by the observed and the imputed expression of ``gene``."""
    for title, layer in (("observed", None), ("imputed", "imputed")):
        values = t_cells[:, gene].to_df(layer)[gene].to_numpy()
        ax = axes[f"{gene} {title}"]
        # The highest values are drawn last, so that no detected cell is hidden.
        order = np.argsort(values, kind="stable")
        vmax = np.quantile(values[values > 0], 0.97)
        points = ax.scatter(
            *t_cells.obsm["X_umap"][order].T,
            7,
            values[order],
            cmap=COLOR_MAP,
            vmin=0,
            vmax=vmax,
            lw=0,
        )
        ax.figure.colorbar(points, ax=ax, shrink=0.8, aspect=15, extend="max")
        ax.set_title(f"{gene}, {title}")


def draw_figure(t_cells: AnnData) -> Figure:
    """Return the populations beside a row of panels for each gene."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    mosaic = [["populations", f"{gene} observed", f"{gene} imputed"] for gene in GENES]
    axes = figure.subplot_mosaic(mosaic, width_ratios=[1.6, 1, 1])
    draw_populations(axes["populations"], t_cells)
    for gene in GENES:
        draw_gene(axes, t_cells, gene)
    for ax in axes.values():
        ax.set_axis_off()
    return figure


if __name__ == "__main__":
    draw_figure(embed_t_cells(Path(sys.argv[1]))).savefig(sys.argv[2], dpi=110)
