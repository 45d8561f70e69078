"""Impute simulated counts, print the error before and after, and plot both with the truth."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import scmend

#: The fraction of each cell's molecules that the simulated experiment captures.
CAPTURE_EFFICIENCY = 0.05


def main(figure_path: Path) -> None:
    """Run the demonstration and save its figure."""
    adata = scmend.simulate(de_location=0.8)
    adata.X.data[:] = np.random.default_rng(0).binomial(
        adata.X.data.astype(int), CAPTURE_EFFICIENCY
    )
    scmend.pp.impute(adata)

    truth = adata.layers["true_rate"] * CAPTURE_EFFICIENCY
    panels = {"Counts": adata.X.toarray(), "Imputed": adata.layers["imputed"]}
    print("Mean squared error of log1p values, against the true expression:")
    for title, values in panels.items():
        print(f"  {title}: {np.mean((np.log1p(values) - np.log1p(truth)) ** 2):.4f}")

    de_factors = adata.varm["de_factors"].to_numpy()
    mean_expression = truth.mean(0)
    contrast = de_factors / np.median(de_factors, 1, keepdims=True)
    # Each group's 12 strongest markers, among the genes that are mostly zero.
    is_sparse = (mean_expression > 0.1) & (mean_expression < 0.6)
    genes = np.argsort(-np.where(is_sparse[:, None], contrast, 0), 0)[:12].T.ravel()
    cells = np.argsort(adata.obs["group"].cat.codes.to_numpy(), kind="stable")[::5]
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    images = {**panels, "Truth": truth}
    for axes, (title, values) in zip(figure.subplots(1, 3), images.items(), strict=True):
        log_values = np.log1p(values[np.ix_(cells, genes)]).T
        image = axes.imshow(
            log_values, aspect="auto", interpolation="nearest", cmap="magma", vmin=0, vmax=1.2
        )
        axes.set(title=title, xlabel="Cells, by type", xticks=[], yticks=[])
    figure.axes[0].set_ylabel("Marker genes")
    figure.colorbar(image, label="log1p of counts")
    figure_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(figure_path, dpi=110)
    print(f"Saved {figure_path}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
