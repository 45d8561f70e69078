"""Predict each gene's change from the other genes, independently of its own test statistic.

Three things would make a prediction depend on the gene's own noise, and each is removed. The
latent representation comes from other genes. The loadings omit the contrast under test. And the
latent shift is regressed on the gene's own difference, with which it shares the sampling of cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scmend._differential.cell_test import CellTestResult
from scmend._kernels.csr import CSRBlock, matmul, matmul_transposed, sum_columns, take_rows
from scmend._kernels.pca import compute_principal_axes
from scmend._matrix import GeneSelector, ValidatedCounts
from scmend._utils.context import ExecutionContext
from scmend._utils.types import FloatArray, IntArray

_MAX_CELL_COUNT = 10_000
_FEATURE_COUNT = 3000
_FOLD_COUNT = 4
_AXIS_COUNT = 32
#: The prior precision of a loading, for a latent representation with a mean variance of 1.
_RIDGE = 60.0
#: Added to a feature's mean in its Poisson scaling, so that rare genes do not dominate.
_MEAN_OFFSET = 0.1


class _Fold(NamedTuple):
    """A subset of the genes, and a latent representation of the cells from all other genes."""

    gene_indices: IntArray
    counts: CSRBlock
    #: Of shape (n_cells, n_axes), with a mean of 0 when weighted by library size.
    latent: FloatArray
    #: ``counts.T @ latent``, and the sums of the columns of ``counts``.
    products: FloatArray
    totals: FloatArray


@dataclass(frozen=True, eq=False)
class ChangePredictor:
    """Principal components of a sample of the cells, cross-fitted over genes."""

    folds: list[_Fold]
    #: The set and the library size of each sampled cell.
    set_codes: IntArray
    sizes: FloatArray
    n_columns: int

    @classmethod
    def from_counts(
        cls,
        validated: ValidatedCounts,
        set_codes: IntArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> ChangePredictor:
        """Read a sample of the cells whose ``set_codes`` are not negative, and fit the folds."""
        cells = _sample_cells(set_codes, rng)
        block = validated.counts.read_rows(cells, context)
        sizes = validated.library_size[cells]
        n_columns = validated.counts.n_genes
        size_factors = np.repeat(
            (sizes / np.median(sizes)).astype(np.float32), np.diff(block.indptr)
        )
        logs = block._replace(data=np.log1p(block.data / size_factors))
        means = sum_columns(logs, n_columns) / len(cells)
        variances = sum_columns(logs._replace(data=logs.data**2), n_columns) / len(cells) - means**2
        genes = np.flatnonzero(validated.is_gene & (means > 0))
        genes = genes[np.argsort(-(variances / (means + _MEAN_OFFSET))[genes], kind="stable")]
        fold_codes = np.arange(len(genes)) % _FOLD_COUNT
        generators = rng.spawn(_FOLD_COUNT)

        def fit_fold(code: int) -> _Fold | None:
            features = genes[fold_codes != code][:_FEATURE_COUNT]
            inputs = GeneSelector.from_indices(features, n_columns)(logs)
            weights = 1 / np.sqrt(means[features] + _MEAN_OFFSET)
            axes = compute_principal_axes(inputs, weights, _AXIS_COUNT, generators[code])
            targets = genes[fold_codes == code]
            if not (len(axes.variances) and len(targets)):
                return None
            latent = matmul(inputs, axes.vectors * weights[:, None]).astype(np.float64)
            latent = (latent - np.average(latent, 0, sizes)) / np.sqrt(axes.variances.mean())
            counts = GeneSelector.from_indices(targets, n_columns)(block)
            products = matmul_transposed(counts, latent, len(targets))
            return _Fold(targets, counts, latent, products, sum_columns(counts, len(targets)))

        folds = [fold for fold in context.map_tasks(fit_fold, range(_FOLD_COUNT)) if fold]
        return cls(folds, set_codes[cells], sizes, n_columns)

    def predict_changes(
        self, arm_sets: list[IntArray], gene_indices: IntArray, result: CellTestResult
    ) -> FloatArray:
        """Predict the log changes of ``gene_indices``, as an array of shape (n_genes, 2).

        The columns use loadings from the compared cells, and from all cells. ``arm_sets`` lists
        the sets in each arm.
        """
        arm_rows = [np.flatnonzero(np.isin(self.set_codes, sets)) for sets in arm_sets]
        scaled_differences = np.zeros(self.n_columns)
        scaled_differences[gene_indices] = result.scaled_differences
        predictions = np.zeros((self.n_columns, 2))
        if all(map(len, arm_rows)):
            for fold in self.folds:
                predictions[fold.gene_indices] = self._predict_fold(
                    fold, arm_rows, result.sizes, scaled_differences[fold.gene_indices]
                )
        return predictions[gene_indices]

    def _predict_fold(
        self,
        fold: _Fold,
        arm_rows: Sequence[IntArray],
        tested_sizes: FloatArray,
        scaled_differences: FloatArray,
    ) -> FloatArray:
        first, second = (_summarize_arm(fold, rows, self.sizes[rows]) for rows in arm_rows)
        shift = first.center - second.center
        covariances = first.covariances / tested_sizes[0] + second.covariances / tested_sizes[1]
        shifts = shift - covariances * scaled_differences[:, None]
        local_loadings = _estimate_loadings(
            first.products + second.products,
            (first.gram + second.gram) / (first.size + second.size),
            first.totals + second.totals,
        )
        contrast = shift / (1 / first.size + 1 / second.size)
        differences = first.totals / first.size - second.totals / second.size
        gram = (fold.latent.T * self.sizes) @ fold.latent - np.outer(shift, contrast)
        global_loadings = _estimate_loadings(
            fold.products - np.outer(differences, contrast), gram / self.sizes.sum(), fold.totals
        )
        return (np.array([local_loadings, global_loadings]) * shifts).sum(2).T


class _ArmMoments(NamedTuple):
    """Moments of the sampled cells in one arm, weighted by library size."""

    size: float
    totals: FloatArray
    center: FloatArray
    gram: FloatArray
    products: FloatArray
    #: The sampling covariance of ``totals`` with ``center``, of shape (n_genes, n_axes).
    covariances: FloatArray


def _summarize_arm(fold: _Fold, rows: IntArray, sizes: FloatArray) -> _ArmMoments:
    counts = take_rows(fold.counts, rows)
    n_genes = len(fold.gene_indices)
    size = float(sizes.sum())
    totals = sum_columns(counts, n_genes)
    center = sizes @ fold.latent[rows] / size
    centered = fold.latent[rows] - center
    weighted = centered * sizes[:, None]
    products = matmul_transposed(counts, centered, n_genes)
    covariances = matmul_transposed(counts, weighted, n_genes) - np.outer(
        totals / size, sizes @ weighted
    )
    return _ArmMoments(size, totals, center, weighted.T @ centered, products, covariances / size)


def _estimate_loadings(
    products: FloatArray, covariance: FloatArray, totals: FloatArray
) -> FloatArray:
    """Take one Newton step of a ridge Poisson regression on the latent representation."""
    variances, axes = np.linalg.eigh(covariance)
    return (products @ axes / (np.outer(totals, np.maximum(variances, 0)) + _RIDGE)) @ axes.T


def _sample_cells(set_codes: IntArray, rng: np.random.Generator) -> IntArray:
    """Return ascending cell indices, with equally many from each set, or all of a small set."""
    cells = np.flatnonzero(set_codes >= 0)
    if len(cells) <= _MAX_CELL_COUNT:
        return cells
    codes = set_codes[cells]
    expected_ranks = rng.random(len(cells)) * np.bincount(codes)[codes]
    return np.sort(cells[np.argpartition(expected_ranks, _MAX_CELL_COUNT)[:_MAX_CELL_COUNT]])
