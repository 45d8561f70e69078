"""Compute library sizes, winsorization thresholds and per-gene moments, and sample the cells."""

from dataclasses import dataclass

import numpy as np

from scmend._kernels.csr import CSRBlock, cap_values, copy_rows, sum_rows, vstack_blocks
from scmend._kernels.moments import compute_count_moments, compute_log_moments
from scmend._matrix import CountMatrix, GeneSelector, ValidatedCounts
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._utils.context import ExecutionContext
from scmend._utils.errors import Message
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: Bounds the memory of the sample, which has fewer cells if they are deeply sequenced.
_MAX_SAMPLE_NNZ = 8e7


@dataclass(frozen=True)
class GeneStatistics:
    """Summary statistics of the winsorized counts.

    Per-gene arrays cover the expressed genes, in the order of ``columns``.
    """

    #: The columns of the expressed genes.
    columns: IntArray
    #: The winsorization threshold of every column; 0 outside ``columns``. Counts above it bypass
    #: the model and are added to the output.
    count_cap: FloatArray
    library_size: FloatArray
    #: The count-weighted median, which shallow barcodes do not affect.
    median_library_size: float
    total: FloatArray
    #: The sum of squared residuals from a constant rate, less its Poisson expectation.
    excess_variance: FloatArray
    #: The inverse of a quasi-Poisson dispersion: below 1 for bursts and for read counts.
    quasi_likelihood_weight: FloatArray
    #: In the sample: the fraction of nonzero counts, the variance of the log-normalized counts,
    #: and the part of that variance that is due to Poisson sampling.
    detection_rate: FloatArray
    log_variance: FloatArray
    sampling_variance: FloatArray
    #: The winsorized counts of the cells at ``sample_indices``, in all columns.
    sample: CSRBlock
    sample_indices: IntArray

    @property
    def rate(self) -> FloatArray:
        """The fraction of all counts in each column, including the unexpressed ones."""
        return np.bincount(self.columns, self.total, len(self.count_cap)) / self.total.sum()

    @property
    def sample_matrix(self) -> CountMatrix:
        """The sample, for passes over its blocks."""
        return CountMatrix.from_block(self.sample, len(self.count_cap))

    def create_selector(self, genes: IntArray) -> GeneSelector:
        """Return the selector of the expressed genes at the indices ``genes``."""
        return GeneSelector.from_indices_and_caps(self.columns[genes], self.count_cap)


def compute_gene_statistics(
    validated: ValidatedCounts, rng: np.random.Generator, context: ExecutionContext
) -> GeneStatistics:
    """Compute the statistics and draw the sample in one pass over the counts."""
    count_cap, median_library_size = _estimate_count_caps(validated)
    n_columns = len(count_cap)
    sample_indices = _draw_sample(validated, median_library_size, rng)
    is_sampled = np.zeros(len(validated.library_size), bool)
    is_sampled[sample_indices] = True

    def summarize_block(
        rows: CSRBlock, is_sampled: BoolArray
    ) -> tuple[FloatArray, FloatArray, CSRBlock]:
        rows = cap_values(rows, count_cap)
        library_size = sum_rows(rows)
        sample = rows if is_sampled.all() else copy_rows(rows, np.flatnonzero(is_sampled))
        scale = median_library_size / np.maximum(library_size[is_sampled], 1)
        moments = (
            compute_count_moments(rows, library_size, n_columns),
            compute_log_moments(sample, scale, n_columns)[:, :4],
        )
        return library_size, np.hstack(moments), sample

    library_sizes = []
    samples = []
    moments = np.zeros((n_columns, 8))
    for library_size, block_moments, sample in validated.counts.map_blocks(
        summarize_block, context, is_sampled
    ):
        library_sizes.append(library_size)
        samples.append(sample)
        moments += block_moments

    library_size = np.concatenate(library_sizes)
    columns = np.flatnonzero(count_cap)
    n_detected, total, squares, cross_products = moments[columns, :4].T
    detection_rate, log_mean, log_square, sampling = moments[columns, 4:].T / len(sample_indices)
    rate = total / library_size.sum()
    residual_squares = squares - 2 * rate * cross_products + rate**2 * (library_size @ library_size)
    excess_variance = np.maximum(residual_squares - total, 0)
    # The second bound stops the differences between cell types from counting as noise.
    dispersion = np.minimum(1 + excess_variance / total, total / n_detected / 2)
    return GeneStatistics(
        columns=columns,
        count_cap=count_cap,
        library_size=library_size,
        median_library_size=median_library_size,
        total=total,
        excess_variance=excess_variance,
        quasi_likelihood_weight=1 / np.maximum(dispersion, 1),
        detection_rate=detection_rate,
        log_variance=log_square - log_mean**2,
        sampling_variance=sampling,
        sample=vstack_blocks(samples),
        sample_indices=sample_indices,
    )


def _draw_sample(
    validated: ValidatedCounts, median_library_size: float, rng: np.random.Generator
) -> IntArray:
    """Return the ascending indices of a random sample of the cells that are not too shallow."""
    min_library_size = HP.min_relative_library_size * median_library_size
    eligible = np.flatnonzero(validated.library_size > min_library_size)
    size = min(HP.sample_size, 1 + int(_MAX_SAMPLE_NNZ * len(eligible) / validated.nnz))
    return np.sort(rng.permutation(eligible)[:size])


def _estimate_count_caps(validated: ValidatedCounts) -> tuple[FloatArray, float]:
    """Return the winsorization thresholds (n_columns,) and the median library size."""
    library_size = np.sort(validated.library_size[validated.library_size > 0])
    if not len(library_size):
        n_cells = len(validated.library_size)
        raise ValueError(
            Message(t"The genes have no counts: all {n_cells:,} cells have library size 0.")
        )
    # Clipping the weights stops one extreme count from making its cell the median.
    max_weight = np.quantile(library_size, 0.99, method="lower")
    cumulative_weight = np.minimum(library_size, max_weight).cumsum()
    median = float(library_size[np.searchsorted(cumulative_weight, cumulative_weight[-1] / 2)])
    largest = validated.largest_values
    count_cap = np.floor(HP.winsorization_factor * largest[:, 0] + max(50, median / 10))
    is_expressed = validated.is_gene & (largest[:, -1] > 0)
    return np.where(is_expressed, count_cap, 0).astype(np.float32), median
