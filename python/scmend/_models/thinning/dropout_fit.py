"""Test whether counts have dropout, and fit the dropout model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from scmend._kernels.csr import CSRBlock, csr_to_dense, take_rows, vstack_blocks
from scmend._kernels.dropout import compute_log_likelihoods
from scmend._kernels.negative_binomial import DISPERSION_GRID
from scmend._matrix import CountMatrix, validate_counts
from scmend._models.thinning.cell_encoder import CellStructure, fit_cell_structure
from scmend._models.thinning.dropout import (
    DropoutCorrection,
    DropoutModel,
    ZeroImputer,
    build_dropout_tables,
    compute_dropout_log_odds,
    compute_log_binomial_coefficient,
)
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._models.thinning.prediction import Predictor
from scmend._models.thinning.raking import RakingResult
from scmend._models.thinning.shrinkage import shrink_dispersions
from scmend._models.thinning.statistics import GeneStatistics, compute_gene_statistics
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import get_evenly_spaced_indices, iter_slices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray

_GENE_CHUNK_SIZE = 64
#: Bounds the memory of the zero-imputed sample, which is dense.
_MAX_IMPUTED_SAMPLE_SIZE = 40_000_000
#: The coefficients of a curve under which nothing is dropped.
_NULL_COEFFICIENTS = np.array([-12.0, 0.0])


class _DenseSample(NamedTuple):
    """The winsorized counts of some cells and genes, and their expected values."""

    counts: FloatArray
    means: FloatArray

    def compute_constant_terms(self) -> FloatArray:
        """Return (n_genes, n_dispersions): the log likelihood that does not depend on the curve."""
        values, indices = np.unique(self.counts, return_inverse=True)
        size = 1 / DISPERSION_GRID[:, None]
        terms = compute_log_binomial_coefficient(values.astype(np.float64), size)
        return np.column_stack([row[indices.reshape(self.counts.shape)].sum(0) for row in terms])

    def compute_curve_terms(
        self, coefficients: FloatArray, context: ExecutionContext
    ) -> FloatArray:
        """Return (n_genes, n_dispersions): the log likelihood that depends on the curve."""
        tables = build_dropout_tables(coefficients)

        def compute_chunk(genes: slice) -> FloatArray:
            counts, means = (np.ascontiguousarray(array[:, genes]) for array in self)
            return compute_log_likelihoods(
                counts, means, tables.mean_ratio, tables.log_zero_probability
            )

        chunks = iter_slices(self.counts.shape[1], _GENE_CHUNK_SIZE)
        return np.vstack(list(context.pool.map(compute_chunk, chunks)))


def _get_dense_sample(
    statistics: GeneStatistics, fit: RakingResult | None, genes: IntArray, n_cells: int
) -> _DenseSample:
    """Return the counts of ``genes``, and their means under ``fit`` or else a constant rate."""
    indices = get_evenly_spaced_indices(len(statistics.sample_indices), n_cells)
    cells = statistics.sample_indices[indices]
    columns = statistics.columns[genes]
    rows = statistics.create_selector(genes)(take_rows(statistics.sample, indices))
    means = np.outer(statistics.library_size[cells], statistics.rate[columns]).astype(np.float32)
    if fit is not None:
        predict = Predictor(fit.parameters, columns, "smooth", 0)
        predict(rows, (tree_take(fit.cells, cells), cells), np.ones(len(cells)), means)
    return _DenseSample(csr_to_dense(rows, len(genes)), means)


def fit_dropout_coefficients(
    statistics: GeneStatistics, fit: RakingResult, context: ExecutionContext, *, force: bool
) -> FloatArray | None:
    """Return the dropout curve; without ``force``, ``None`` unless the counts clearly have one."""
    n_cells, n_genes = HP.dropout_test_shape
    typical_count = fit.parameters.typical_count[statistics.columns]
    genes = np.flatnonzero(typical_count >= min(1, float(np.quantile(typical_count, 0.9))))
    genes = genes[get_evenly_spaced_indices(len(genes), n_genes)]
    sample = _get_dense_sample(statistics, fit, genes, n_cells)
    dispersion = fit.parameters.dispersion[statistics.columns[genes]]
    if not force and not _has_excess_zeros(sample, dispersion):
        return None
    # This import takes a third of a second, and UMI counts do not need it.
    from scipy.optimize import minimize

    constant_terms = sample.compute_constant_terms()
    positive_counts = sample.counts[sample.counts > 0]

    def compute_loss(coefficients: FloatArray) -> float:
        terms = constant_terms + sample.compute_curve_terms(coefficients, context)
        log_odds = compute_dropout_log_odds(coefficients, positive_counts)
        return -special.logsumexp(terms, axis=1).sum() - special.log_expit(-log_odds).sum()

    simplex = np.array([[0, -0.3], [1, -0.3], [0, -1]])
    optimum = minimize(
        compute_loss,
        simplex[0],
        method="Nelder-Mead",
        bounds=[(_NULL_COEFFICIENTS[0], 5), (-8, 0)],
        options={"initial_simplex": simplex, "xatol": 0.02, "fatol": 1, "maxfev": 120},
    )
    min_gain = max(HP.min_dropout_gain * sample.counts.size, 50)
    return optimum.x if force or compute_loss(_NULL_COEFFICIENTS) - optimum.fun > min_gain else None


def _has_excess_zeros(sample: _DenseSample, dispersion: FloatArray) -> bool:
    """Return whether most genes have more zeros, and far fewer ones, than the fit expects.

    Sampling that gives zeros also gives ones. Excess zeros alone may be genes that are off.
    """
    counts = sample.counts
    means = sample.means.astype(np.float64)
    odds = dispersion * means
    p_zero = np.exp(-np.log1p(odds) / dispersion)
    is_one = (counts > 0) & (counts < 1.5)
    zeros, expected_zeros, ones, expected_ones = (
        np.sum(values, 0, where=means > 1.5)
        for values in (counts == 0, p_zero, is_one, p_zero * means / (1 + odds))
    )
    is_inflated = (zeros > expected_zeros) & (ones < expected_ones)
    return bool(
        ones.sum() < HP.max_ones_ratio * expected_ones.sum()
        and expected_ones[is_inflated].sum() > expected_ones.sum() / 2
        and is_inflated.sum() > np.sum(expected_ones >= 1) / 2
    )


def _fit_dropout_model(
    statistics: GeneStatistics,
    fit: RakingResult | None,
    coefficients: FloatArray,
    context: ExecutionContext,
) -> tuple[DropoutModel, _DenseSample]:
    """Return the model with each gene's dispersion before dropout, and the sample behind it."""
    genes = np.arange(len(statistics.columns))
    sample = _get_dense_sample(statistics, fit, genes, HP.n_dropout_cells)
    terms = sample.compute_constant_terms() + sample.compute_curve_terms(coefficients, context)
    dispersion = np.ones(len(statistics.count_cap))
    dispersion[statistics.columns] = shrink_dispersions(terms, statistics.total)
    return DropoutModel(coefficients, dispersion), sample


def fit_structure_with_dropout(
    statistics: GeneStatistics,
    coefficients: FloatArray,
    rng: np.random.Generator,
    context: ExecutionContext,
) -> CellStructure:
    """Run ``fit_cell_structure`` on sampled cells whose zeros are imputed."""
    model, _ = _fit_dropout_model(statistics, None, coefficients, context)
    imputer = ZeroImputer(model, statistics.rate)
    max_cell_count = _MAX_IMPUTED_SAMPLE_SIZE // len(statistics.columns)
    indices = get_evenly_spaced_indices(len(statistics.sample_indices), max_cell_count)
    library_size = statistics.library_size[statistics.sample_indices[indices]]
    blocks: list[CSRBlock] = list(
        statistics.sample_matrix.map_blocks(imputer.impute, context, library_size, cells=indices)
    )
    imputed = CountMatrix.from_block(vstack_blocks(blocks), len(statistics.count_cap))
    validated = validate_counts(imputed, statistics.count_cap > 0, context, check_counts=False)
    structure = fit_cell_structure(compute_gene_statistics(validated, rng, context), rng, context)
    return structure._replace(cell_encoder=replace(structure.cell_encoder, zero_imputer=imputer))


def fit_dropout_correction(
    statistics: GeneStatistics,
    fit: RakingResult,
    coefficients: FloatArray,
    context: ExecutionContext,
) -> DropoutCorrection:
    """Return the correction of the output of ``fit``."""
    model, (counts, means) = _fit_dropout_model(statistics, fit, coefficients, context)
    corrected = model.correct_counts(means, counts, statistics.columns)
    increase = corrected.sum(dtype=np.float64) / counts.sum(dtype=np.float64) - 1
    return DropoutCorrection(model, bool(counts.mean() >= HP.deep_mean_count), float(increase))
