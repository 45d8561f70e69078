"""Simulate an atlas of any size: 20,000 genes, about 1,000 detected per cell, and 30 types.

A cell is a random mixture of its type's profile and three of 12 expression programs. The mixture is
additive, so scmend's log-linear model is misspecified. Molecules arrive in bursts of one to three.
A smaller atlas is a prefix of a larger one.
"""

from pathlib import Path
from typing import NamedTuple

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from scmend._kernels.jit import jit_kernel

N_GENES = 20_000
N_TYPES = 30
N_RARE = 4
RARE_FRACTION = 0.001
BATCH_SIZE = 10_000
_N_LINEAGES = 6
_N_PROGRAMS = 12
_N_MARKERS = 20
_POOL_SIZE = 2**21
_MEDIAN_BURSTS = 1500
_BURST_GROWTH_PROBABILITY = 0.15
_HELD_OUT_FRACTION = 0.1


class Batch(NamedTuple):
    """The training counts, held-out counts and types of ``BATCH_SIZE`` cells."""

    counts: sparse.csr_matrix
    held_out: sparse.csr_matrix
    types: np.ndarray


class Atlas:
    """The generative model. The first ``N_RARE`` types are rare."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        rng = np.random.default_rng(seed)

        def sample_fold_changes(count: int, fraction: float, std: float) -> np.ndarray:
            shape = (count, N_GENES)
            return np.exp(rng.normal(0, std, shape) * (rng.random(shape) < fraction))

        base = rng.lognormal(0, 1.9, N_GENES)
        base /= base.sum()
        lineage = np.arange(N_TYPES) % _N_LINEAGES
        types = (
            base
            * sample_fold_changes(_N_LINEAGES, 0.15, 0.8)[lineage]
            * sample_fold_changes(N_TYPES, 0.04, 0.6)
        )
        low_expression_genes = np.argsort(base)[N_GENES // 4 : N_GENES // 2]
        #: Types x markers. A marker has 0.5 to 3 counts in its type, and few counts elsewhere.
        self.markers = rng.choice(low_expression_genes, (N_TYPES, _N_MARKERS), replace=False)
        marker_proportions = rng.uniform(0.5, 3, self.markers.shape) / _MEDIAN_BURSTS
        np.put_along_axis(types, self.markers, marker_proportions, 1)
        profiles = np.vstack([types, base * sample_fold_changes(_N_PROGRAMS, 0.05, 1.5)])
        # Indexing a pool of molecules is much faster than sampling from the probabilities.
        pools = [
            np.repeat(np.arange(N_GENES), rng.multinomial(_POOL_SIZE, p / p.sum()))
            for p in profiles
        ]
        self._pools = np.array(pools, np.uint16)
        self._programs = N_TYPES + np.argsort(rng.random((N_TYPES, _N_PROGRAMS)))[:, :3]
        common_probabilities = np.geomspace(1, 30, N_TYPES - N_RARE)
        common_probabilities *= (1 - N_RARE * RARE_FRACTION) / common_probabilities.sum()
        self._type_probabilities = np.append(np.full(N_RARE, RARE_FRACTION), common_probabilities)

    def sample_batch(self, index: int) -> Batch:
        """Sample the batch that starts at cell ``index * BATCH_SIZE``."""
        rng = np.random.default_rng([self.seed, index])
        types = rng.choice(N_TYPES, BATCH_SIZE, p=self._type_probabilities)
        sources = np.column_stack([types, self._programs[types]])
        expected_bursts = _MEDIAN_BURSTS * rng.lognormal(0, 0.4, (BATCH_SIZE, 1))
        bursts = rng.poisson(expected_bursts * rng.dirichlet([6, 0.6, 0.6, 0.6], BATCH_SIZE))
        indptr, indices, data = _sample_bursts(self._pools, sources, bursts, rng)
        all_counts = sparse.csr_matrix((data, indices, indptr), (BATCH_SIZE, N_GENES))
        held_out = all_counts.copy()
        held_out.data[:] = rng.binomial(data.astype(np.int64), _HELD_OUT_FRACTION)
        held_out.eliminate_zeros()
        return Batch(all_counts - held_out, held_out, types)

    def sample_counts(self, n_cells: int) -> sparse.csr_matrix:
        """Sample the counts of the first ``n_cells`` cells."""
        return sparse.vstack(
            [self.sample_batch(k).counts for k in range(-(-n_cells // BATCH_SIZE))]
        )[:n_cells]

    def write(self, path: Path, n_cells: int) -> None:
        """Write whole batches to an uncompressed h5ad file, with the types in ``obs["type"]``."""
        first_batch = self.sample_batch(0)
        temporary_path = path.with_suffix(".partial")
        first_batch.counts.indptr = first_batch.counts.indptr.astype(np.int64)
        anndata.AnnData(first_batch.counts).write_h5ad(temporary_path)
        with h5py.File(temporary_path, "r+") as file:
            counts = anndata.io.sparse_dataset(file["X"])
            types = [first_batch.types]
            for batch in map(self.sample_batch, range(1, n_cells // BATCH_SIZE)):
                counts.append(batch.counts)
                types.append(batch.types)
            obs = pd.DataFrame({"type": np.concatenate(types)}).rename(index="cell{}".format)
            anndata.io.write_elem(file, "obs", obs)
        temporary_path.rename(path)


@jit_kernel
def _sample_bursts(
    pools: np.ndarray, sources: np.ndarray, bursts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indptr = np.zeros(len(sources) + 1, np.int64)
    nnz = 0
    indices = np.empty(bursts.sum() + 1, np.int32)
    data = np.empty(bursts.sum() + 1, np.float32)
    row = np.zeros(N_GENES, np.float32)
    for i in range(len(sources)):
        for k, source in enumerate(sources[i]):
            for draw in rng.random(bursts[i, k]) * _POOL_SIZE:
                # The fractional part is an independent uniform, which sets the burst size.
                fractional_part = draw - int(draw)
                size = (
                    1
                    + (fractional_part < _BURST_GROWTH_PROBABILITY)
                    + (fractional_part < _BURST_GROWTH_PROBABILITY**2)
                )
                row[pools[source, int(draw)]] += size
        for gene in range(N_GENES):
            indices[nnz] = gene
            data[nnz] = row[gene]
            nnz += row[gene] > 0
        row[:] = 0
        indptr[i + 1] = nnz
    return indptr, indices[:nnz], data[:nnz]


def get_atlas_path(n_cells: int) -> Path:
    """Return the path of an h5ad file with ``n_cells`` cells, and write it if it does not exist."""
    path = Path(__file__).parents[1] / "build" / "atlas" / f"{n_cells}.h5ad"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        Atlas().write(path, n_cells)
    return path
