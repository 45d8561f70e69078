"""Fit a million cells from disk, and compare methods on 50,000: ``make bench-atlas``.

The generated files, 9 GB in all, are kept in ``build/atlas``.
"""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import psutil
from scipy import sparse

import scmend
from benchmarks import datasets, peers, scores
from benchmarks.atlas_data import N_GENES, N_RARE, Atlas, get_atlas_path
from benchmarks.measuring import measure_seconds, run_in_new_process
from benchmarks.run_method import read_memory_bytes
from benchmarks.tables import print_table
from scmend._utils.indexing import iter_slices
from scmend._utils.parallel import resolve_n_jobs

_SIZES = (100_000, 1_000_000)
_N_PEER_CELLS = 50_000
_TEN_GENES = [str(gene) for gene in range(1000, N_GENES, 2000)]


def _evict_from_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _scan_file(path: Path) -> None:
    with h5py.File(path) as file:
        for entries in iter_slices(len(file["X/data"]), 2**21):
            for name in ("X/data", "X/indices"):
                file[name][entries]


def _measure_from_disk(path: Path) -> dict[str, str]:
    adata = anndata.read_h5ad(path, backed="r")
    scmend.pp.impute(adata.X[:500], lazy=True)
    _evict_from_page_cache(path)
    cold_seconds = measure_seconds(lambda: scmend.pp.impute(adata, lazy=True))
    peak = read_memory_bytes("VmHWM")
    seconds = measure_seconds(lambda: scmend.pp.impute(adata, lazy=True))
    initial_bytes_read = psutil.Process().io_counters().read_chars
    ten_genes_seconds = measure_seconds(lambda: scmend.get.imputed(adata, _TEN_GENES), 3)
    bytes_read = (psutil.Process().io_counters().read_chars - initial_bytes_read) / 3
    scan_seconds = measure_seconds(lambda: _scan_file(path), 3)

    atlas = Atlas()
    first_batch = atlas.sample_batch(0)
    values = adata.layers["imputed"][: len(first_batch.types)].compute()
    is_expressed = first_batch.counts.getnnz(0) > 0
    split = scores.CountSplit(
        first_batch.counts[:, is_expressed],
        first_batch.held_out[:, is_expressed],
        adata.var_names[is_expressed],
    )
    gain = scores.compute_held_out_gain(values[:, is_expressed], split)
    retention = []
    for cell_type, markers in enumerate(atlas.markers[:N_RARE]):
        cells = np.flatnonzero(adata.obs["type"] == cell_type)
        imputed = scmend.get.imputed(adata, adata.var_names[markers]).to_numpy()[cells]
        retention.append(imputed.sum() / adata.X[cells][:, markers].sum())
    return {
        "Fit, seconds": f"{seconds:.1f}",
        "A bare scan of the file, seconds": f"{scan_seconds:.2f}",
        "Fit, in bare scans": f"{seconds / scan_seconds:.1f}",
        "Fit of a file that is not in the page cache, seconds": f"{cold_seconds:.1f}",
        "Peak memory, GB": f"{peak / 1e9:.2f}",
        "Genes with structure": f"{adata.var['imputed_structured'].sum():,}",
        "Held-out gain": f"{gain:.4f}",
        "Marker counts kept by the 0.1% types, least of four": f"{min(retention):.1%}",
        "10 genes, seconds": f"{ten_genes_seconds:.2f}",
        "10 genes, bytes read over the file's size": f"{bytes_read / path.stat().st_size:.2f}",
        "10 genes from gene-major counts, seconds": f"{_measure_gene_major_read(adata, path):.2f}",
    }


def _measure_gene_major_read(adata: anndata.AnnData, path: Path) -> float:
    """Return the seconds to read ten genes from a newly opened compact file with CSC counts."""
    expected = scmend.get.imputed(adata, _TEN_GENES)
    path = path.with_suffix(".genes.h5ad")
    counts = adata.X
    del adata.layers["imputed"]
    fields = {name: getattr(adata, name) for name in ("obs", "var", "obsm", "varm", "uns")}
    anndata.AnnData(**fields).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for genes in iter_slices(N_GENES, N_GENES // 4):
            row_blocks = [counts[rows][:, genes] for rows in iter_slices(adata.n_obs, 50_000)]
            gene_block = sparse.vstack(row_blocks).tocsc()
            if genes.start > 0:
                anndata.io.sparse_dataset(file["X"]).append(gene_block)
            else:
                anndata.io.write_elem(file, "X", gene_block)
    stored = anndata.read_h5ad(path, backed="r")
    results = []
    _evict_from_page_cache(path)
    seconds = measure_seconds(lambda: results.append(scmend.get.imputed(stored, _TEN_GENES)))
    pd.testing.assert_frame_equal(results[0], expected, check_exact=True)
    path.unlink()
    return seconds


def benchmark_scaling() -> None:
    """Fit each atlas from disk, in a separate process."""
    runs = [run_in_new_process(_measure_from_disk, get_atlas_path(size)) for size in _SIZES]
    rows = ([name, *(run[name] for run in runs)] for name in runs[0])
    print_table("From disk", ["", *(f"{size:,} cells" for size in _SIZES)], rows)


def _generate_peer_rows() -> Iterator[list[str]]:
    counts = anndata.read_h5ad(get_atlas_path(_SIZES[0]), backed="r").X[:_N_PEER_CELLS]
    scmend_seconds = None
    counts = counts[:, counts.getnnz(0) > 0]
    for method in ("scmend", "magic"):
        seconds, peak = peers.run_method(method, counts)[1:3]
        scmend_seconds = scmend_seconds or seconds
        ratio = seconds / scmend_seconds
        yield [peers.TITLES[method], f"{seconds:.1f}", f"{ratio:.1f}", f"{peak / 1e9:.1f}"]


def benchmark_peers() -> None:
    """Compare the time and memory for the full dense result."""
    header = ["Method", "Seconds", "x scmend", "Peak GB"]
    print_table(f"{_N_PEER_CELLS:,} cells", header, _generate_peer_rows())


def benchmark_block_output() -> None:
    """Compare ``Result.block`` with a matmul and an exp of the same shape in NumPy and torch."""
    # At the top of the module, it would count toward the peak memory of a fit.
    import torch

    counts = anndata.read_h5ad(get_atlas_path(_SIZES[0]), backed="r").X
    result = scmend.fit(counts).apply(counts[:10_000])
    out = result.block()
    latent = result.latent
    loadings = np.random.default_rng(0).normal(0, 0.1, (latent.shape[1], N_GENES)).astype("f")
    tensors = [torch.from_numpy(array) for array in (latent, loadings, out)]
    functions = {
        "`Result.block`": lambda: result.block(out=out),
        "NumPy": lambda: np.exp(np.matmul(latent, loadings, out=out), out=out),
        "torch": lambda: torch.mm(*tensors[:2], out=tensors[2]).exp_(),
    }
    rows = (
        [name, f"{measure_seconds(function, 7) / out.size * 1e9:.2f}"]
        for name, function in functions.items()
    )
    print_table("Block output", ["", "Nanoseconds a value"], rows)


def _generate_gpu_rows() -> Iterator[list[str]]:
    import torch

    counts = anndata.read_h5ad(get_atlas_path(_SIZES[-1])).X
    kang = datasets.load("kang_ifnb").X
    fit_deepimpute = partial(scmend.fit, kang, method="deepimpute")
    for device in ("cpu", "cuda"):
        scmend.pp.impute(counts[:5000], device=device)
        fit_deepimpute(max_epochs=1, device=device)
    functions = {
        "Fit a million cells": (partial(scmend.fit, counts), 1),
        "`pp.impute` on kang_ifnb": (partial(scmend.pp.impute, kang), 3),
        "Five epochs of DeepImpute on kang_ifnb": (partial(fit_deepimpute, max_epochs=5), 1),
    }
    for (name, (function, repeats)), n_jobs in product(
        functions.items(), (2, resolve_n_jobs(None))
    ):
        torch.cuda.reset_peak_memory_stats()
        times = [
            f"{measure_seconds(partial(function, device=device, n_jobs=n_jobs), repeats):.2f}"
            for device in ("cpu", "cuda")
        ]
        yield [name, str(n_jobs), *times, f"{torch.cuda.max_memory_allocated() / 1e9:.1f}"]


def benchmark_gpu() -> None:
    """Time in-memory counts on each device, with two threads and with all cores."""
    import torch

    if not torch.cuda.is_available():
        print("\nNo GPU was found.")
        return
    header = ["", "Threads", "CPU, seconds", "GPU, seconds", "GPU memory, GB"]
    print_table(torch.cuda.get_device_name(), header, _generate_gpu_rows())


if __name__ == "__main__":
    benchmarks = {
        "scaling": benchmark_scaling,
        "beside_peers": benchmark_peers,
        "floor": benchmark_block_output,
        "gpu": benchmark_gpu,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=benchmarks)
    for name in [only] if (only := parser.parse_args().only) else benchmarks:
        benchmarks[name]()
