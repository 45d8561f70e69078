"""Time one method: ``run_method.py METHOD COUNTS.npz ESTIMATE.npy OPTIONS``, with JSON in and out.

This runs in the method's own environment, so it needs only NumPy and SciPy besides the method.
Imports and compilation are not timed, and ``cold`` skips the call that would do them.
Methods run on all cores.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

Imputer: TypeAlias = Callable[..., np.ndarray]


def _normalize_total(
    counts: sparse.csr_matrix, target_sum: float
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Return the counts scaled to ``target_sum`` per cell, and the size factors (n_cells, 1)."""
    size_factors = np.asarray(counts.sum(1)).clip(1) / target_sum
    return sparse.csr_matrix(counts.multiply(1 / size_factors)), size_factors


def _load_scmend() -> Imputer:
    import scmend

    return scmend.pp.impute


def _load_scmend_deepimpute() -> Imputer:
    return partial(_load_scmend(), method="deepimpute")


def _load_magic() -> Imputer:
    import magic

    def impute(counts: sparse.csr_matrix) -> np.ndarray:
        normalized, size_factors = _normalize_total(counts, np.median(np.asarray(counts.sum(1))))
        model = magic.MAGIC(solver="approximate", n_jobs=-1, random_state=0, verbose=0)
        return (
            np.square(np.asarray(model.fit_transform(normalized.sqrt(), genes="all_genes")))
            * size_factors
        )

    return impute


def _load_alra() -> Imputer:
    from halra import halra

    def impute(counts: sparse.csr_matrix) -> np.ndarray:
        normalized, size_factors = _normalize_total(counts, 1e4)
        log_values = halra(normalized.log1p(), *map(np.arange, counts.shape), verbose=False)[0]
        return (
            np.expm1(log_values.toarray() if sparse.issparse(log_values) else log_values)
            * size_factors
        )

    return impute


def _load_deepimpute() -> Imputer:
    import pandas as pd
    from deepimpute.multinet import MultiNet
    from tensorflow import keras

    # The current class silently drops the learning rate that DeepImpute passes.
    keras.optimizers.Adam = keras.optimizers.legacy.Adam

    def impute(counts: sparse.csr_matrix, **options: float) -> np.ndarray:
        table = pd.DataFrame(counts.toarray()).rename(
            index="cell{}".format, columns="gene{}".format
        )
        return MultiNet(verbose=0).fit(table, **options).predict(table)[table.columns].to_numpy()

    return impute


def _load_recode() -> Imputer:
    from screcode import RECODE

    return lambda counts: RECODE(verbose=False).fit_transform(counts.toarray())


def _load_bipca() -> Imputer:
    from bipca import BiPCA

    def impute(counts: sparse.csr_matrix) -> np.ndarray:
        # BiPCA's tutorial drops genes that are detected in fewer than 100 of its 2,700 cells.
        is_fitted = counts.getnnz(axis=0) >= min(100, counts.shape[0] / 10)
        # The default output is biwhitened, and unscale=True returns it to the count scale.
        denoised = BiPCA(n_components=-1, verbose=0).fit_transform(
            counts[:, is_fitted].toarray().astype(np.float64), unscale=True
        )
        # The dropped genes get the mean profile.
        estimate = np.outer(counts.sum(1), counts.sum(0) / counts.sum())
        fitted_totals = estimate[:, is_fitted].sum(1, keepdims=True)
        estimate[:, is_fitted] = denoised * fitted_totals / denoised.sum(1, keepdims=True)
        return estimate

    return impute


def _load_scvi() -> Imputer:
    import anndata
    import scvi

    def impute(counts: sparse.csr_matrix) -> np.ndarray:
        scvi.settings.seed = 0
        adata = anndata.AnnData(counts)
        scvi.model.SCVI.setup_anndata(adata)
        model = scvi.model.SCVI(adata)
        model.train(enable_progress_bar=False)
        # The default of one posterior sample would add sampling noise to the estimate.
        return model.get_normalized_expression(
            library_size="latent", n_samples=25, return_numpy=True
        )

    return impute


def _load_neighbor_averaging() -> Imputer:
    import scanpy as sc
    from sklearn.neighbors import kneighbors_graph

    def impute(counts: sparse.csr_matrix) -> np.ndarray:
        normalized, size_factors = _normalize_total(counts, 1e4)
        adata = sc.AnnData(normalized.log1p())
        sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
        sc.pp.pca(adata)
        graph = kneighbors_graph(adata.obsm["X_pca"], 15, include_self=True)
        return (graph @ normalized).toarray() / 15 * size_factors

    return impute


_LOADERS: dict[str, Callable[[], Imputer]] = {
    "scmend": _load_scmend,
    "scmend-deepimpute": _load_scmend_deepimpute,
    "magic": _load_magic,
    "alra": _load_alra,
    "deepimpute": _load_deepimpute,
    "recode": _load_recode,
    "bipca": _load_bipca,
    "scvi": _load_scvi,
    "neighbors": _load_neighbor_averaging,
}


def read_memory_bytes(field: str) -> int:
    """Read ``field`` of /proc/self/status. Unlike ``ru_maxrss``, it excludes the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def main(method: str, input_path: str, output_path: str, options_json: str) -> None:
    """Impute the counts in ``input_path`` and save the estimate to ``output_path``."""
    impute = _LOADERS[method]()
    counts = sparse.load_npz(input_path)
    options = json.loads(options_json)
    if not options.pop("cold", False) and method.startswith("scmend"):
        # Loads the compiled kernels, which happens on first use.
        impute(counts[:500], **({} if method == "scmend" else {"max_epochs": 1}))
    initial_memory = read_memory_bytes("VmRSS")
    start = time.perf_counter()
    estimate = impute(counts, **options)
    seconds = time.perf_counter() - start
    peak = read_memory_bytes("VmHWM")
    np.save(output_path, np.asarray(estimate, np.float32))
    print(json.dumps({"seconds": seconds, "peak": peak, "added": peak - initial_memory}))


if __name__ == "__main__":
    main(*sys.argv[1:])
