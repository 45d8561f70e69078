"""The consensus and label spreading on 100,000 generated cells: part of ``make bench-labels``."""

import logging
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.cluster import KMeans

import scmend
from benchmarks.atlas_data import BATCH_SIZE, Atlas, get_atlas_path
from benchmarks.labels import create_propagation_methods, subsample_labels
from benchmarks.measuring import measure_seconds, run_in_new_process
from benchmarks.run_method import read_memory_bytes
from benchmarks.tables import print_table

_N_CELLS = 100_000


def _time_consensus(obs: pd.DataFrame, method: str) -> list[str]:
    adata = sc.io.read_h5ad(get_atlas_path(_N_CELLS))
    adata.obs = obs
    seconds = measure_seconds(
        lambda: scmend.tl.consensus_clusters(adata, ["k_means", "noisy"], method=method)
    )
    sizes = adata.obs["consensus_group"].nunique(), len(adata.uns["consensus"]["genes"])
    return [method, *map(str, sizes), f"{seconds:.1f}", f"{read_memory_bytes('VmHWM') / 1e9:.2f}"]


def _time_propagation(adata: sc.AnnData) -> Iterator[list[str]]:
    seconds = measure_seconds(
        lambda: sc.pp.neighbors(adata, use="obsm.X_pca", transformer="sklearn")
    )
    yield ["`sc.pp.neighbors`, exact", f"{seconds:.2f}", ""]
    adata.obs["few"] = subsample_labels(adata.obs["type"], 0)
    for title, run in create_propagation_methods(adata).items():
        predictions = []
        seconds = measure_seconds(lambda: predictions.append(run()), 1 if "kNN" in title else 3)  # noqa: B023
        is_correct = (predictions[0] == adata.obs["type"].cat.codes)[adata.obs["few"].isna()]
        yield [title, f"{seconds:.2f}", f"{is_correct.mean():.4f}"]


if __name__ == "__main__":
    logging.getLogger("scmend").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    adata, atlas, rng = (
        sc.io.read_h5ad(get_atlas_path(_N_CELLS), backed="r"),
        Atlas(),
        np.random.default_rng(0),
    )
    types = np.concatenate([atlas.sample_batch(k).types for k in range(_N_CELLS // BATCH_SIZE)])
    scmend.pp.impute(adata, lazy=True)
    adata = sc.AnnData(obs=adata.obs, obsm={"X_pca": adata.obsm["X_imputed_latent"]})
    adata.obs["type"] = pd.Categorical(types)
    adata.obs["noisy"] = np.where(rng.random(_N_CELLS) < 0.1, rng.permutation(types), types)
    adata.obs["k_means"] = KMeans(25, n_init=1, random_state=0).fit_predict(adata.obsm["X_pca"])
    rows = (run_in_new_process(_time_consensus, adata.obs, method) for method in ("refine", "tree"))
    print_table("Consensus", ["Method", "Groups", "Genes", "Seconds", "Peak GB"], rows)
    print_table("Spreading", ["Step", "Seconds", "Accuracy"], _time_propagation(adata))
