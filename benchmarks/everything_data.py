"""The inputs of the ``everything`` benchmark. No default was tuned on them."""

from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy import io

import scmend
from benchmarks.missing_data import simulate_factor_table

N_CELLS = 1500
_N_UNITS = 8


class Inputs(NamedTuple):
    """A compact AnnData with labels and a neighbor graph, some of its genes, and tables."""

    directory: Path
    adata: anndata.AnnData
    genes: list[str]
    tables: dict[str, pd.DataFrame]

    @classmethod
    def from_directory(cls, directory: Path) -> Inputs:
        """Read the files that ``write_inputs`` wrote."""
        adata = anndata.read_h5ad(directory / "compact.h5ad")
        names = "bulk", "table", "series", "records"
        tables = {name: pd.read_csv(directory / f"{name}.csv") for name in names}
        return cls(directory, adata, (directory / "genes.txt").read_text().split(), tables)


def write_inputs(directory: Path, size: int) -> None:
    """Write the input files for Python, R and the command line; ``size`` scales the row counts."""
    import scanpy as sc

    directory.mkdir()
    rng = np.random.default_rng(41)
    truth = scmend.simulate(N_CELLS * size, 3000, depth=2500, de_location=0.6, rng=rng)
    adata = anndata.AnnData(truth.X, truth.obs[["group"]], truth.var[[]])
    adata.obs["rough"] = (adata.obs["group"].cat.codes // 2).astype(str).astype("category")
    adata.obs["few"] = adata.obs["group"].iloc[::20]
    # batch_key="auto" does not select these names, so that the fits do not depend on them.
    units = np.arange(adata.n_obs) % _N_UNITS
    adata.obs["unit"] = pd.Categorical(units.astype(str))
    adata.obs["arm"] = pd.Categorical(np.where(units % 2, "treated", "control"))
    adata.write_h5ad(directory / "counts.h5ad")
    adata.obs.to_csv(directory / "cells.csv")
    scmend.fit(adata).save(directory / "model.npz")
    scmend.pp.impute(adata, lazy=True)
    sc.pp.neighbors(adata, use="obsm.X_imputed_latent", transformer="sklearn", method="gauss")
    scmend.tl.consensus_clusters(adata, ["group", "rough"])
    scmend.write(directory / "compact.h5ad", adata, compact=True)
    io.mmwrite(directory / "counts.mtx", adata.X.T.astype(int))
    np.savetxt(directory / "all_genes.txt", adata.var_names, "%s")
    np.savetxt(directory / "genes.txt", adata.var_names[adata.var["imputed_structured"]][:50], "%s")
    np.savetxt(directory / "latent.txt", adata.obsm["X_imputed_latent"])
    for name, table in _simulate_tables(size, rng).items():
        table.to_csv(directory / f"{name}.csv", index=False)


def _simulate_tables(size: int, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    values, mask = simulate_factor_table(2000 * size, 20, 41)
    hours = np.arange(2400 * size)
    level = np.sin(hours * np.pi / 12) + rng.normal(0, 0.1, len(hours)).cumsum()
    times = pd.date_range("2020", periods=len(hours), freq="h")
    counts = rng.poisson(np.repeat(rng.gamma(0.5, 200, (200 * size, 6)), 24, 1))
    offsets = np.arange(144) - rng.integers(138, size=(len(counts), 1))
    return {
        "bulk": pd.DataFrame(values).add_prefix("s"),
        "table": pd.DataFrame(values).mask(mask).add_prefix("v"),
        "series": pd.DataFrame(
            {"time": times, "level": np.where(hours % 500 < 490, level, np.nan)}
        ),
        "records": pd.DataFrame(counts).mask((offsets >= 0) & (offsets < 6)).add_prefix("m"),
    }
